import decimal
import json

import astropy.table
import astropy.units as u
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord

from lupi_catalogs import (
    CatalogError,
    ImportSettings,
    Join,
    import_catalog,
    open_table,
    read_manifest,
    rebuild_catalog,
    verify_catalog,
)
from tests.catalogs.reading import written

A = 587727178986356823


@pytest.fixture
def tables(tmp_path):
    main, labels = tmp_path / "main.csv", tmp_path / "zoo.ecsv"
    main.write_text(f"objid,x\n{A + 1},1.5\n{A},-9999\n{A + 2},2.5\n{A},3.5\n,4.5\n")
    ids = [str(A), str(A + 1), str(A + 1), str(A + 9)]
    astropy.table.Table({"OBJID": ids, "kind": list("abcd"), "X": [1, 2, 3, 4]}).write(labels)
    return {"table": main, "joins": [Join(table=labels)]}


def test_a_join_by_id_tells_neighbouring_ids_apart(tables, rows_of, tmp_path):
    out = tmp_path / "out"
    manifest = import_catalog(ImportSettings(**tables, id="objid", label="KIND"), out)
    assert rows_of(out).to_pydict() == {
        "objid": [A + 1, A, A + 2, A, None],
        "x": [1.5, None, 2.5, 3.5, 4.5],
        "kind": ["b", "a", None, "a", None],
        "X_zoo": [2, 1, None, 1, None],
    }
    assert manifest.joins[0].model_dump(exclude={"table"}) == {
        "matched": 3,
        "unmatched": 2,
        "with_several_matches": 1,
        "sharing_a_match": 2,
        "unused": 2,
    }
    assert manifest.cleaned == {"x": {"sentinel -9999": 1}}
    assert open_table(out).roles.label == "kind" and not manifest.simulated
    assert verify_catalog(out) == rebuild_catalog(out, tmp_path / "again") == []

    tables["table"].write_text(tables["table"].read_text().replace("4.5", "5.5"))
    assert rebuild_catalog(out, tmp_path / "again") == [
        f"{tables['table']} has changed",
        "changed values of x: 1, such as 4: 4.5 before, 5.5 now",
    ]


def test_an_import_of_format_1_rebuilds_with_the_ranges_that_it_had(tmp_path):
    table = written(tmp_path, "id,V_DISP\n1,900\n2,100\n")
    cleaning = {"ranges": {"v_disp": (1, 849)}}
    import_catalog(ImportSettings(table=table, cleaning=cleaning), tmp_path / "a")
    manifest = json.loads((tmp_path / "a/manifest.json").read_text()) | {"format_version": 1}
    manifest["settings"]["cleaning"]["ranges"]["dered_u"] = (5, 35)
    (tmp_path / "a/manifest.json").write_text(json.dumps(manifest))
    assert rebuild_catalog(tmp_path / "a", tmp_path / "b") == []


def test_rebuild_names_a_changed_list(tmp_path):
    pq.write_table(pa.table({"epochs": [[1], [2, 3]]}), table := tmp_path / "t.parquet")
    import_catalog(ImportSettings(table=table), tmp_path / "a")
    pq.write_table(pa.table({"epochs": [[1], [2, 4]]}), table)
    assert "epochs: 1, such as 1" in rebuild_catalog(tmp_path / "a", tmp_path / "b")[1]


def test_a_join_by_position_agrees_with_astropy(rows_of, tmp_path):
    rng = np.random.default_rng(0)
    # A crowded field across RA 0 and the equator.
    own, other = (SkyCoord(*rng.uniform(-0.01, 0.01, (2, 150)) * u.deg) for _ in range(2))
    ra = np.ma.array(own.ra.deg, mask=np.arange(150) == 0)
    astropy.table.Table({"RA": ra, "DEC": own.dec.deg}).write(tmp_path / "own.fits")
    sexagesimal = {
        "alpha": other.ra.to_string(u.hourangle, sep=":", precision=7),
        "delta": other.dec.to_string(sep=":", precision=7),
    }
    astropy.table.Table({**sexagesimal, "row": range(150)}).write(tmp_path / "other.csv")

    join = Join(table=tmp_path / "other.csv", position=("alpha", "delta"))
    import_catalog(ImportSettings(table=tmp_path / "own.fits", joins=[join], radius=3), tmp_path)
    nearest, separation, _ = own.match_to_catalog_sky(other)
    near = (separation.arcsec < 3) & ~ra.mask
    rows = rows_of(tmp_path)
    assert 30 < near.sum() < 140
    assert rows["row"].to_pylist() == np.where(near, nearest, None).tolist()
    np.testing.assert_allclose(rows["separation"].drop_null(), separation.arcsec[near], atol=1e-4)


def imported(folder, main, other, **choices):
    """Join two tables, given as text or as Arrow, and give the catalogue's rows."""
    paths = [folder / "main", folder / "other"]
    for path, table in zip(paths, (main, other), strict=True):
        path.write_text(table) if isinstance(table, str) else pq.write_table(table, path)
    settings = ImportSettings(table=paths[0], joins=[Join(table=paths[1])], **choices)
    import_catalog(settings, folder / "out")
    return pq.read_table(folder / "out/catalog.parquet")


def test_a_join_of_many_batches_and_columns_agrees_with_a_dictionary(tmp_path):
    rng = np.random.default_rng(0)
    ours, theirs = A + rng.integers(90_000, size=70_001), A + rng.integers(90_000, size=80_000)
    flags = {f"flag{number}": np.zeros(80_000, bool) for number in range(60)}
    columns = {"n": range(80_000), **flags, "m": -np.arange(80_000)}
    other = pa.table({"id": theirs.astype(np.uint64), **columns})
    rows = imported(tmp_path, pa.table({"id": ours}), other, id="id", cleaning={"sentinels": []})
    first = dict(zip(theirs.tolist()[::-1], range(79_999, -1, -1), strict=True))
    expected = [first.get(objid) for objid in ours.tolist()]
    assert rows["n"].to_pylist() == expected
    assert rows["m"].to_pylist() == [n and -n for n in expected]


def test_joined_columns_keep_their_types_and_names(tmp_path):
    other = pa.table(
        {
            "id": [2, 1],
            'a"; DROP TABLE pairs': pa.array([2**64 - 1, None], pa.uint64()),
            "place": pa.array([1, 2], pa.timestamp("ns", "Europe/Warsaw")),
            "exposure": pa.array([1, None], pa.duration("ns")),
            "nothing": pa.nulls(2),
            "exact": [decimal.Decimal("1.10"), None],
            "epochs": [[1.5], [2.5, None]],
            "word": pa.array(["NA", ""], pa.large_string()),
        }
    )
    assert imported(tmp_path, "id\n1\n2\n", other, id="id").equals(other.take([1, 0]))
    for choices, message in [
        ({"label": "epochs"}, "not one label"),
        ({"radius": 1, "position": ("epochs", "id")}, "not one position"),
    ]:
        with pytest.raises(CatalogError, match=f"epochs holds a list in each row, {message}"):
            imported(tmp_path, other, other, id="id", **choices)


def test_padded_ids_find_integers_but_are_names_among_names(tmp_path):
    other = "id,kind\n01,a\n10,b\n000,c\nx1,d\n"
    assert imported(tmp_path, "id\n1\n10\n0\n", other, id="id")["kind"].to_pylist() == list("abc")
    assert imported(tmp_path, "id\n1\n01\n", other, id="id")["kind"].to_pylist() == [None, "a"]


@pytest.mark.parametrize(
    "position",
    ["10 00 00,-00 30.0", "10:00.0,-0:30:00", "10h00m00s,\u221200d30m", "150d00m00s,-0.5"],
)
def test_positions_as_people_write_them(tmp_path, position):
    main = astropy.table.Table({"pos": SkyCoord([150, 150] * u.deg, [0.5, -0.5] * u.deg)})
    main.write(tmp_path / "main.fits")
    other = written(tmp_path, f"name,RAJ2000,DEJ2000\nA,{position}\nB,,\n")
    settings = ImportSettings(table=tmp_path / "main.fits", joins=[Join(table=other)], radius=0.01)
    import_catalog(settings, tmp_path / "out")
    assert pq.read_table(tmp_path / "out/catalog.parquet")["name"].to_pylist() == [None, "A"]


def test_the_command_takes_reading_flags_and_a_rebuild_repeats_them(run, tmp_path):
    written(tmp_path, "1 Łódź\n".encode("cp1250"))
    flags = ["--names", "id,site", "--encoding", "cp1250", "--separator", "space"]
    run("catalog", "import", "table.csv", "--out", "out", *flags)
    assert pq.read_table(tmp_path / "out/catalog.parquet").to_pylist() == [
        {"id": 1, "site": "Łódź"}
    ]
    assert rebuild_catalog(tmp_path / "out", tmp_path / "again") == []


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({}, "say how to join"),
        ({"id": "objid", "features": ["kind"]}, "column kind holds 'b'"),
        ({"id": "objid", "label": "knid"}, "did you mean kind"),
        ({"id": "objid", "cleaning": {"ranges": {"typo": (0, 1)}}}, "no column 'typo'"),
        ({"radius": 1}, "no column 'ra'"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tables, tmp_path, choices, message):
    with pytest.raises(CatalogError, match=message):
        import_catalog(ImportSettings(**tables, **choices), tmp_path / "out")
    assert not (tmp_path / "out/catalog.parquet").exists()


def test_a_range_with_no_upper_limit_survives_the_manifest(tables, tmp_path):
    cleaning = {"ranges": {"x": (2, np.inf)}}
    manifest = import_catalog(ImportSettings(table=tables["table"], cleaning=cleaning), tmp_path)
    assert manifest.cleaned["x"]["outside 2:inf"] == 1
    assert read_manifest(tmp_path) == manifest


def test_an_import_of_simulated_rows_is_simulated(clean, tmp_path):
    assert import_catalog(ImportSettings(table=clean), tmp_path).simulated
    assert open_table(tmp_path).roles == open_table(clean).roles
    with pytest.raises(CatalogError, match="overwrite its own input"):
        import_catalog(ImportSettings(table=tmp_path), tmp_path)
