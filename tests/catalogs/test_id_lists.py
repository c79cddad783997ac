import csv
import re
import shutil

import astropy.table
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from lupi_catalogs import (
    CatalogError,
    ImportSettings,
    Join,
    build_catalog,
    import_catalog,
    rebuild_catalog,
    verify_catalog,
)
from lupi_catalogs.sdss.id_list import read_list

A, B = 587727178986356823, 587727227300741210
SPECTRUM = 845594848269461504  # Plate 751, MJD 52251, fibre 160.


def read_ids(path, column=None):
    return read_list(path, column=column).ids


def listed(folder, ids):
    (folder / "ids.txt").write_text("".join(f"{entry}\n" for entry in ids), "utf-8")
    return folder / "ids.txt"


@pytest.mark.parametrize(
    "lines",
    [
        [A, B, A],
        [f"\ufeff{A}\r", "", f'"{B}",\r'],
        ["# objid list from a paper", f"{A}  # the big one", B],
        ["Table 3 of Smith et al., 2010", "objID", A, B],
        ["#Table1", "ra,OBJID", f"1.5,{A}", f"2.5,{B}"],
        ["objid;ra", f"{A};", f"{B};2,5"],
        ["# id objid", f"1 {A}", f"2 {B}"],
        ["objid,kind", ",E", f"{A},S", f"{B},S"],
        ["objid,ra", ",deg", f"{A},1.5", f"{B},2.5"],
        ["As in Smith et al., 2010", f"'{A}',", f"'{B}',"],
    ],
)
def test_lists_as_people_save_them(tmp_path, lines):
    assert read_ids(listed(tmp_path, lines))["dr7objid"].to_pylist() == [A, B]


@pytest.mark.parametrize(
    "lines",
    [
        [SPECTRUM],
        ["0751-52251-0160"],
        ["My spectra", "751 52251 160"],
        ["plate-mjd-fiber", "751-52251-160"],
        ["spec-0751-52251-0160.fits"],
        ["fiberID,MJD,plate", "160,52251,751"],
    ],
)
def test_ways_to_name_a_spectrum(tmp_path, lines):
    assert read_ids(listed(tmp_path, lines))["specobjid"].to_pylist() == [SPECTRUM]


def test_a_named_column_of_a_fits_table(tmp_path):
    astropy.table.Table({"mine": [A, B], "x": [1, 2]}).write(tmp_path / "t.fits")
    assert read_ids(tmp_path / "t.fits", column="MINE")["dr7objid"].to_pylist() == [A, B]
    with pytest.raises(CatalogError, match="--id-column"):
        read_ids(tmp_path / "t.fits")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["objid", A, "5.87727E+17"], r"line 3: the ID 5.87727E\+17 went through a floating"),
        (["5,87727E+17"], "line 1: .* went through a floating"),
        (["objid,x", f"{A},1", "5.87727E+17,2"], "line 3 .* went through a floating"),
        ([A // 1000 * 1000 + 1000 * i for i in range(5)], "round number"),
        ([A, "1) OR (1=1"], "line 2: .* is not an objID"),
        (["751-5225-160", A], "line 1: .* is not an objID"),
        (["plate,mjd,fiber", "n/a,52251,160", "751,52251,160"], "row 1: .* is not an objID"),
        ([12345], "line 1: 12345 has the layout of no SDSS"),
        (["objid,kind", f'"{A:,}",spiral'], "row 1: '587,727.* is not an objID"),
        (["objid"], "holds no IDs"),
    ],
)
def test_a_bad_id_is_refused_by_line(tmp_path, lines, message):
    with pytest.raises(CatalogError, match=message):
        read_ids(listed(tmp_path, lines))


def test_every_kind_of_id_gives_the_samples_rows(sandbox, settings, clean, rows_of, tmp_path):
    expected = rows_of(clean).filter(pc.field("dr8objid").is_valid()).slice(0, 40)
    forms = ["{dr7objid}", "{dr8objid}", "{specobjid}", "{plate}-{mjd}-{fiber}"]
    ids = [forms[i % 4].format(**row) for i, row in enumerate(expected.to_pylist())]
    ids.append(expected["specobjid"][0])
    manifest = build_catalog(settings(ids=listed(tmp_path, ids[::-1])), tmp_path / "out")
    assert rows_of(tmp_path / "out").equals(expected)
    assert manifest.lost == {"not found": 0, "repeated galaxy": 1}


@pytest.mark.parametrize("kind", ["dr7objid", "dr8objid"])
def test_objects_to_classify_are_kept_with_nulls(sandbox, settings, rows_of, tmp_path, kind):
    groups = ["unclear", "no spectrum", "no votes", "unknown"]
    absent = [A, 1237664877807206484, "751-52251-160", 10_000 << 50 | SPECTRUM % 2**50]
    ids = listed(tmp_path, [sandbox.ids(group, kind)[0] for group in groups] + absent)
    build_catalog(settings(ids=ids), tmp_path)

    rows = {row[kind]: row for row in rows_of(tmp_path).to_pylist()}
    known = [
        [rows[sandbox.ids(group, kind)[0]][name] is not None for name in ("g_r", "nvote", "plate")]
        for group in groups
    ]
    assert known == [[1, 1, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0]]
    assert [row["label"] for row in rows.values()] == [None] * 4
    with (tmp_path / "not_found.csv").open() as file:
        reasons = {row["id"]: row["reason"] for row in csv.DictReader(file)}
    assert list(reasons) == list(map(str, absent)) and all(reasons.values())
    assert verify_catalog(tmp_path) == []


def test_each_row_of_a_list_leads_to_its_galaxy(sandbox, settings, rows_of, tmp_path):
    galaxies, spectra = sandbox.ids()[:2], sandbox.ids(kind="specobjid")[:2]
    ids = [spectra[1], "", galaxies[0], A, spectra[1]]
    lines = ["objid,mine,requested", *(f"{x},{'abcde'[i]},{i}" for i, x in enumerate(ids))]
    out = tmp_path / "out"
    build_catalog(settings(ids=listed(tmp_path, lines)), out)
    rows = pq.read_table(out / "id_list.parquet").to_pydict()
    assert rows["dr7objid"] == [galaxies[1], None, galaxies[0], None, galaxies[1]]
    assert rows["list_row"] == rows["requested_list"] == [0, 1, 2, 3, 4]

    join = Join(table=out / "id_list.parquet")
    import_catalog(ImportSettings(table=out, joins=[join], label="mine"), tmp_path / "labelled")
    labelled = rows_of(tmp_path / "labelled").to_pydict()
    assert dict(zip(labelled["mine"], labelled["dr7objid"], strict=True)) == {
        "c": galaxies[0],
        "a": galaxies[1],
    }

    with pytest.raises(CatalogError, match="its own input"):
        import_catalog(ImportSettings(table=out / "id_list.parquet"), out)

    pq.write_table(pq.read_table(out / "id_list.parquet")[:2], out / "id_list.parquet")
    assert verify_catalog(out) == ["id_list.parquet has changed since it was written"]
    with pytest.raises(CatalogError, match="has changed since lupi wrote it"):
        build_catalog(settings(ids=tmp_path / "ids.txt"), out)


def test_adding_ids_fetches_only_those(sandbox, settings, tmp_path):
    old, new = [*sandbox.ids()[:100], A], sandbox.ids()[100:103]
    first = build_catalog(settings(ids=listed(tmp_path, old)), tmp_path / "out")
    sandbox.requests.clear()
    second = build_catalog(settings(ids=listed(tmp_path, new + old)), tmp_path / "out")
    asked = {int(n) for request in sandbox.requests for n in re.findall(r"\d{18,}", request.sql)}
    assert asked == {*new, *sandbox.ids(kind="specobjid")[100:103]}
    assert (first.rows, second.rows) == (100, 103)

    # The manifest and the ID list are all that a colleague needs.
    (tmp_path / "ids.txt").unlink()
    for name in ("manifest.json", "catalog_ids.txt"):
        shutil.copy(tmp_path / "out" / name, tmp_path)
    assert rebuild_catalog(tmp_path, tmp_path / "again") == []
