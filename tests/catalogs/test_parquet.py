"""Folders of Parquet, pieces for workers, and HATS in and out."""

import os
import pickle
import subprocess
import sys

import astropy.table
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lupi_catalogs import CatalogError, Roles, open_table
from lupi_catalogs.formats.hats.writer import finish_catalog, require_replaceable, write_partition
from tests.catalogs.reading import columns_of, written

BIG = 587727178986356823


def part(path, group_rows=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=group_rows)


def by_pieces(table, rows):
    pieces = pickle.loads(pickle.dumps(table.pieces(rows)))
    assert [p.first_row for p in pieces] == np.cumsum([0, *(p.rows for p in pieces)])[:-1].tolist()
    batches = [batch for piece in pieces for batch in piece.batches(table.columns, 2)]
    return pa.Table.from_batches(batches).to_pydict()


def test_folder_names_become_columns(tmp_path):
    rows = {"x": [1, 2, 3], "kind": [None, "NA", "a/b c"], "field": [7, 7, 10]}
    pq.write_to_dataset(pa.table(rows), tmp_path, partition_cols=["kind", "field"])
    found = columns_of(tmp_path)
    assert pa.table(found).sort_by("x").to_pydict() == rows
    assert by_pieces(open_table(tmp_path), 1) == found
    assert len(columns_of(tmp_path.as_uri())["kind"]) == 3
    assert sum(map(len, open_table(tmp_path).batches(["KIND"]))) == 3


def test_no_part_vanishes_or_doubles(tmp_path, caplog):
    for number, name in enumerate(["t/a.parquet", "t/b.parquet.gzip", "t/c", "elsewhere/d.pq"]):
        part(tmp_path / name, x=[number])
    written(tmp_path, "x\n9\n", "t/e.csv")
    (tmp_path / "t/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "t/loop").symlink_to(tmp_path / "t")
    (tmp_path / "t/z.parquet").symlink_to(tmp_path / "t/a.parquet")
    assert columns_of(tmp_path / "t") == {"x": [0, 1, 2, 3]}
    assert "are read once" in caplog.text and "not Parquet: 1" in caplog.text
    (tmp_path / "t/gone").symlink_to(tmp_path / "unmounted")
    with pytest.raises(CatalogError, match="link to something that does not exist"):
        open_table(tmp_path / "t")


def test_a_part_with_no_values_does_not_decide_a_type(tmp_path):
    part(tmp_path / "0.parquet", kind=[np.nan], id=[np.nan], x=[1])
    part(tmp_path / "1.parquet", kind=["E"], id=[BIG], x=[0.5])
    expected = {"kind": [None, "E"], "id": [None, BIG], "x": [1, 0.5]}
    assert columns_of(tmp_path) == by_pieces(open_table(tmp_path), 9) == expected
    part(tmp_path / "2.parquet", kind=[1.5], id=[1], x=[1])
    with pytest.raises(CatalogError, match=r"kind holds string in .*1.parquet and double in"):
        open_table(tmp_path)


def test_a_left_join_by_astropy_invents_nothing(tmp_path):
    spectra = astropy.table.Table({"id": [2], "kind": [b"E"], "lines": [[1.5, 2.5]]})
    astropy.table.join(astropy.table.Table({"id": [1, 2]}), spectra, join_type="left").write(
        tmp_path / "0.parquet"
    )
    spectra.write(tmp_path / "1.parquet")  # With no masks.
    assert (
        columns_of(tmp_path)
        == by_pieces(open_table(tmp_path), 1)
        == {
            "id": [1, 2, 2],
            "kind": [None, "E", "E"],
            "lines[0]": [None, 1.5, 1.5],
            "lines[1]": [None, 2.5, 2.5],
        }
    )


def test_lists_of_one_length_are_arrays(tmp_path):
    part(tmp_path / "0.parquet", mag=[[1, None], None, [], [3, 4]], epochs=[[1], [], [2, 3], None])
    found = columns_of(tmp_path)
    assert found.pop("epochs") == [[1], [], [2, 3], None]
    assert found == {"mag[0]": [1, None, None, 3], "mag[1]": [None, None, None, 4]}
    part(tmp_path / "1.parquet", mag=[[1], [2, 3, 4]], epochs=[[1], [2]])
    with pytest.raises(CatalogError, match="begins with arrays of 2 values, but later ones differ"):
        columns_of(tmp_path)


def test_a_pieces_key_follows_its_file(tmp_path):
    def keys():
        return [piece.key for piece in open_table(tmp_path).pieces(4)]

    for name in "ab":
        part(tmp_path / f"{name}.parquet", 2, x=range(9))
    before = keys()
    assert [piece.rows for piece in open_table(tmp_path).pieces(4)] == [4, 4, 1] * 2
    assert len(set(before)) == 6 and keys() == before
    part(tmp_path / "b.parquet", 2, x=range(100, 109))
    os.utime(tmp_path / "b.parquet", (0, 0))
    assert keys()[:3] == before[:3] and not set(keys()[3:]) & set(before)


@pytest.fixture(params=[".parquet", "/"])
def collection(tmp_path, request):
    """A catalogue of three rows, among a margin, an index, a thumbnail and statistics."""
    root, suffix = tmp_path / "sky", request.param
    for pixel, ids in [("0/Dir=0/Npix=4", [1, 2]), ("6/Dir=20000/Npix=20481", [3])]:
        for objid in ids if suffix == "/" else [None]:
            rows = [objid] if objid else ids
            name = f"/{objid}.parquet" if objid else suffix
            columns = {"id": rows, "a": [1.0] * len(rows), "d": [2.0] * len(rows), "h": rows}
            part(root / f"main/dataset/Norder={pixel}{name}", **columns)
    for other in ["margin/dataset/Norder=0/Dir=0/Npix=4", "main/dataset/data_thumbnail", "main/s"]:
        part(root / f"{other}.parquet", id=[9])
    written(root, "hats_primary_table_url=main\n", "collection.properties")
    properties = "obs_collection=main\nhats_col_ra=a\nhats_col_dec=d\nhats_col_healpix=h\n"
    written(root, f"{properties}hats_nrows=3\nhats_npix_suffix={suffix}\n", "main/hats.properties")
    return root


def test_hats_is_read_as_its_properties_say(collection, caplog):
    for name in (collection, collection / "main", collection / "main/dataset"):
        table = open_table(name)
        assert table.columns == ["id", "a", "d", "h"]
        assert columns_of(name)["id"] == by_pieces(table, 1)["id"] == [1, 2, 3]
    assert table.position == ("a", "d") and table.hats.carried == ["h", "a", "d"]
    assert [piece.rows for piece in table.pieces(10**6)] == [2, 1] and not caplog.text
    with pytest.raises(CatalogError, match="holds a HATS catalogue"):
        open_table(collection.parent)
    written(collection, "Norder,Npix\n0,4\n", "main/partition_info.csv")
    assert columns_of(collection)["id"] == [1, 2] and "its properties say 3" in caplog.text
    written(collection, "Norder,Npix\n0,4\n0,5\n", "main/partition_info.csv")
    with pytest.raises(CatalogError, match="Npix=5"):
        open_table(collection)


@pytest.mark.parametrize(
    ("sorted_by", "is_id"),
    [("MY_OBJECT_ID", True), ("tile_id", False), ("float_objid", False), ("", False)],
)
def test_the_id_of_hats_is_a_sort_column_that_is_named_like_one(tmp_path, sorted_by, is_id):
    columns = {"MY_OBJECT_ID": [BIG], "tile_id": [1], "float_objid": [1.0]}
    part(tmp_path / "dataset/Norder=0/Dir=0/Npix=4.parquet", **columns)
    written(tmp_path, f"hats_cols_sort={sorted_by}\n", "hats.properties")
    assert open_table(tmp_path).roles == (Roles(id=sorted_by) if is_id else None)


def copy_hats(source, columns, out):
    table, draft = open_table(source), out.with_name("draft")
    names = [*table.hats.carried, *columns]
    schema = pa.schema([table.schema.field(name) for name in names])
    part(draft / "dataset/Norder=9/Dir=0/Npix=1.parquet", stale=[1])
    for piece in table.pieces(1) * 2:
        write_partition(draft, piece.partition, schema, piece.batches(names))
    finish_catalog(draft, table, schema, {"input": "Łódź\n\\x", "lupi_version": "1"}, "labels")
    return draft.rename(out)


def test_hats_is_written_by_partition(collection, tmp_path):
    out = copy_hats(collection, ["id"], tmp_path / "labels")
    assert columns_of(out) == columns_of(collection)
    ours = open_table(out).hats
    assert ours.pixels == [(0, 4), (6, 20481)] and ours.carried == ["h", "a", "d"]
    assert (ours.properties["lupi_input"], ours.properties["lupi_version"]) == ("Łódź\n\\x", "1")
    assert pq.read_metadata(out / "dataset/_metadata").num_rows == 3


@pytest.mark.parametrize("released", [False, True])
def test_only_a_catalogue_as_lupi_wrote_it_may_be_replaced(collection, tmp_path, released):
    out = copy_hats(collection, ["id"], tmp_path / "labels")
    if released:
        for name in (".lupi-files.json", "skymap.fits", "point_map.fits"):
            (out / name).unlink()
        written(out, "hats_builder=lupi v0.2.0\n", "hats.properties")
    require_replaceable(out)
    written(out, "mine", "dataset/notes.txt")
    for folder in (out, collection / "main"):
        with pytest.raises(CatalogError, match="is in the way"):
            require_replaceable(folder)


def test_an_empty_partition_is_still_in_the_summary(collection, tmp_path):
    table, out = open_table(collection), tmp_path / "labels"
    for piece in table.pieces(1):
        write_partition(out, piece.partition, table.schema, [])
    finish_catalog(out, table, table.schema, {}, "labels")
    assert pq.read_metadata(out / "dataset/_metadata").num_row_groups == 2
    assert columns_of(out)["id"] == [] and [p.rows for p in open_table(out).pieces(1)] == [0, 0]


def test_a_margin_stays_a_margin(collection, tmp_path):
    margin = {
        "dataproduct_type": "margin",
        "hats_margin_threshold": "5.0",
        "hats_primary_table_url": "main",
    }
    with (collection / "main/hats.properties").open("a") as file:
        file.writelines(f"{key}={value}\n" for key, value in margin.items())
    out = copy_hats(collection, ["id"], tmp_path / "labels")
    assert margin.items() <= open_table(out).hats.properties.items()
    assert not list(out.glob("*.fits"))


def test_the_sky_map_counts_the_rows_of_each_pixel(tmp_path):
    pixels = np.array([5, 5, 60_000]) + 3 * 4**8
    part(tmp_path / "in/dataset/Norder=0/Dir=0/Npix=3.parquet", _healpix_29=pixels * 4**21 + 9)
    written(tmp_path, "obs_collection=in\n", "in/hats.properties")
    out = copy_hats(tmp_path / "in", [], tmp_path / "labels")
    assert open_table(out).hats.properties["hats_skymap_order"] == "8"
    for name in ("skymap.fits", "point_map.fits"):
        counts = astropy.table.Table.read(out / name).columns[0]
        assert np.array_equal(counts, np.bincount(pixels, minlength=12 * 4**8))


CONE_SEARCH = """
import sys, lsdb
for folder in sys.argv[1:]:
    cone = lsdb.open_catalog(folder).cone_search(float("{0}"), float("{1}"), 600).compute()
    print("rows", *sorted(cone["QUICK_OBJECT_ID"]))
lsdb.open_catalog(folder).plot_coverage()
"""


def test_lsdb_searches_a_real_catalogue_as_lupi_writes_it(shared, tmp_path):
    """Set LUPI_TEST_LSDB to a Python that has lsdb, whose pins need an environment of its own."""
    source = shared / "data/hats_delve"
    rows = columns_of(source)
    assert len(rows["RA"]) == 18_423 and open_table(source).roles.id == "QUICK_OBJECT_ID"
    if not (python := os.environ.get("LUPI_TEST_LSDB")):
        pytest.importorskip("lsdb")
    out = copy_hats(source, ["QUICK_OBJECT_ID"], tmp_path / "labels")
    script = CONE_SEARCH.format(rows["RA"][0], rows["DEC"][0])
    printed = subprocess.check_output(
        [python or sys.executable, "-c", script, source, out], text=True
    )
    theirs, ours = (line for line in printed.splitlines() if line.startswith("rows"))
    assert ours == theirs and len(ours.split()) > 100
