import gzip
import pickle
import subprocess
import sys
import zipfile

import astropy.table
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lupi_catalogs import CatalogError, exact_ids, open_table
from tests.catalogs.reading import written

ROWS = {
    "objid": [587727178986356823, 1237664877807206485, 587727225153257597],
    "label": ["spiral", "elliptical", "spiral"],
    "g_r": [0.71, -0.125, 1.5],
}
CSV = "objid,label,g_r\n" + "".join(
    f"{a},{b},{c}\n" for a, b, c in zip(*ROWS.values(), strict=True)
)
TEXTS = {
    "plain": CSV.encode(),
    "skyserver": f"#Table1\n{CSV}".encode(),
    "windows": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CSV.replace("\n", "\r").encode(),
    "utf-16 tabs": CSV.replace(",", "\t").encode("utf-16"),
    "decimal commas": CSV.replace(",", ";").replace(".", ",").encode(),
    "titles": f"Galaxies, März\nMy sample,,\n\n{CSV}".encode("cp1252"),
    "blank rows": CSV.replace("\n", "\n\n,,\n").encode(),
    "aligned": CSV.replace(",", "    ").replace("\n", " \n  ").encode(),
    "commented header": f"# made today\n# {CSV}# the end\n".replace(",", " ").encode(),
    "upper case": CSV.replace("objid,label,g_r", "OBJID, Label ,G_R").encode(),
    "trailing separator": CSV.replace("\n", ",\n").encode(),
    "vizier": CSV.replace("g_r\n", "g_r\n,,mag\n-----,---,---\n").replace(",", "\t").encode(),
    "typeset minus": CSV.replace("-", "\u2212").encode(),
    "gzip": gzip.compress(CSV.encode()),
}


def read(path, columns=tuple(ROWS), batch_rows=2):
    batches = list(open_table(path).batches(columns, batch_rows))
    assert max(map(len, batches)) <= batch_rows
    return pa.Table.from_batches(batches).rename_columns(columns).to_pydict()


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it(tmp_path, form):
    assert read(written(tmp_path, TEXTS[form])) == ROWS


@pytest.mark.parametrize(
    ("name", "form"),
    [("t.fits", "fits"), ("t.fit.gz", "fits"), ("t.ecsv", "ascii.ecsv"), ("t.xml", "votable")],
)
def test_astronomers_formats(tmp_path, name, form):
    table = astropy.table.Table(ROWS)
    table["mag"] = np.arange(15.0).reshape(3, 5)
    table["mag"].unit = "mag"
    table["votes"] = np.ma.array([1, 2, 3], mask=[False, True, False])
    table.write(tmp_path / name, format=form)

    assert read(tmp_path / name) == ROWS
    extra = read(tmp_path / name, ["MAG[2]", "votes"])
    assert extra == {"MAG[2]": [2, 7, 12], "votes": [1, None, 3]}
    opened = pickle.loads(pickle.dumps(open_table(tmp_path / name)))
    assert opened.schema.field("mag[2]").metadata[b"unit"] == b"mag"
    with pytest.raises(CatalogError, match=r"did you mean mag\[0\]"):
        opened.resolve(["mag"])


@pytest.mark.parametrize("suffix", ["fits", "npy"])
def test_a_file_too_large_to_read_at_once(tmp_path, suffix):
    records = np.zeros(2500, [("spectrum", "f4", 4000), ("id", "i8")])  # 40 MB
    records["id"] = records["spectrum"][:, 7] = np.arange(2500)
    if suffix == "npy":
        np.save(tmp_path / "t.npy", records)
    else:
        astropy.table.Table(records).write(tmp_path / "t.fits")
    found = read(tmp_path / f"t.{suffix}", ["id", "spectrum[7]"], 10_000)
    assert found["id"] == found["spectrum[7]"] == list(range(2500))


def test_zipped_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("t.csv", CSV)
    assert read(tmp_path / "t.csv.zip") == ROWS


def test_parquet_folder_is_read_in_natural_order(tmp_path):
    for row, name in enumerate(["part.2", "part.10", "part.11"]):
        pq.write_table(pa.table(ROWS).slice(row, 1), tmp_path / f"{name}.parquet")
    pq.write_table(pa.table({"other": [1]}), tmp_path / ".unfinished.parquet")
    assert read(tmp_path) == read(tmp_path.as_uri()) == ROWS
    assert open_table(tmp_path).parquet_files[0] == str(tmp_path / "part.2.parquet")

    pq.write_table(pa.table({"other": [1]}), tmp_path / "stranger.parquet")
    with pytest.raises(CatalogError, match="not parts of one table"):
        open_table(tmp_path)


def test_late_rows_settle_types_and_keep_their_line_numbers(tmp_path):
    content = "id,x\n" + f"587727178986356823,{'1':>1000}\n" * 5000 + '# note\n,"2.5"\n'  # 5 MB
    assert read(written(tmp_path, content), ["id", "x"], 10_000) == {
        "id": [587727178986356823] * 5000 + [None],
        "x": [1.0] * 5000 + [2.5],
    }
    with pytest.raises(CatalogError, match="line 5004: 3 cells, but the header has 2"):
        read(written(tmp_path, content + "1,2,3\n"), ["x"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("elliptical,", ""), "line 3: 2 cells, but the header has 3"),
        (CSV.replace("0.71", "0,71"), "line 2: 4 cells, but the header has 3"),
        (CSV.replace("label,", ""), "line 2: 3 cells, but the header has 2"),
        (CSV.replace("-0.125", '"-0.125'), "line 3: a quotation mark"),
        (CSV.partition("\n")[2], "has no header"),
        (CSV.replace("label", "g_r"), "more than one column named 'g_r'"),
        (CSV.replace("g_r", "g_rr"), "no column 'g_r'; did you mean g_rr"),
        ("", "holds no table"),
        ("<html><body>403</body></html>", "is a web page"),
        (b"\x89PNG\0\0\0", "is not Parquet, FITS"),
        (gzip.compress(CSV.encode(), mtime=0)[:-12], "cannot read"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(CatalogError, match=message):
        read(written(tmp_path, content))


def test_rows_that_begin_like_comments_are_counted(tmp_path, caplog):
    assert read(written(tmp_path, "name,x\na,1\n#12,2\n# a note\n"), ["x"]) == {"x": [1]}
    assert "begin with #: 1, from line 3" in caplog.text


def test_an_ambiguous_comma_is_not_guessed(tmp_path):
    assert read(written(tmp_path, "a\tb\n1,234\t0.5\n"), ["a"]) == {"a": ["1,234"]}


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([5.87727e17]),
        pa.array([2.0**25], pa.float32()),
        pa.array(["5.87727E+17"]),
        pa.array([587727178986356000 + 7000 * i for i in range(5)]),
        pa.array([int(float(587727178986356823 + 977 * i)) for i in range(5)]),
    ],
)
def test_ids_that_went_through_a_float_are_refused(ids):
    with pytest.raises(CatalogError, match="went through a floating-point number"):
        exact_ids(ids, "objid")


def test_other_ids_are_kept():
    assert exact_ids(pa.array([7.0, None]), "id").to_pylist() == [7, None]
    for ids in (ROWS["objid"], ["J155341.74-003422.84", "007", "2E1234"]):
        assert exact_ids(pa.array(ids), "id").to_pylist() == ids


def test_importing_the_package_loads_no_archive_library():
    code = "import sys, lupi_catalogs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"astropy", "astroquery", "duckdb", "sqlglot", "scipy"}.intersection(loaded)
