"""What lupi writes, as astropy and fitsverify read it."""

import csv
import datetime
import re
import shutil
import subprocess

import pyarrow as pa
import pytest
from astropy import units
from astropy.io import fits, votable
from astropy.table import Table

from lupi_catalogs import CatalogError, check_writable, write_table
from lupi_catalogs.tables.fields import described
from tests.catalogs.reading import columns_of

pytestmark = pytest.mark.filterwarnings("ignore")

NOTES = {"model_sha256": "0123456789abcdef", "input": "a <b> & 'c'.fits", "simulated": True}
SCHEMA = pa.schema(
    [
        described("objid", pa.uint64(), "", "Identifier", "meta.id;meta.main"),
        described(
            "ra",
            pa.float64(),
            "deg",
            "Right ascension, J2000: " + "long " * 20 + "end",
            "pos.eq.ra",
        ),
        described("label", pa.string(), "", "Predicted class"),
        described("p_spiral", pa.float64(), "", "Probability"),
    ]
)
ROWS = {
    "objid": [587727178986356823, None, 3],
    "ra": [150.123456789, None, 0.001],
    "label": ["a <b> & 'c'", None, "NA"],
    "p_spiral": [1e-30, None, 0.5],
}
SUFFIXES = ["parquet", "fits", "csv", "ecsv", "vot", "mrt"]


def write(path, table, notes=NOTES):
    write_table(path, table.schema, lambda: table.to_batches(2), notes)
    return path


def by_astropy(path):
    return Table.read(path, **({"format": "ascii.mrt"} if path.suffix == ".mrt" else {}))


@pytest.mark.parametrize("suffix", ["fits", "ecsv", "vot", "mrt"])
def test_astropy_reads_values_masks_and_descriptions(tmp_path, suffix):
    path = write(tmp_path / f"t.{suffix}", pa.table(ROWS, SCHEMA))
    table = by_astropy(path)
    assert {n: [x or None for x in c.tolist()] for n, c in table.columns.items()} == ROWS
    assert table["ra"].unit == units.deg
    assert (
        table["ra"].description.split()
        == SCHEMA.field("ra").metadata[b"description"].decode().split()
    )
    assert suffix == "mrt" or table["ra"].meta["ucd"] == "pos.eq.ra"
    assert NOTES["model_sha256"].encode() in path.read_bytes()


def test_parquet_keeps_notes_and_descriptions_for_astropy(tmp_path):
    table = by_astropy(write(tmp_path / "t.parquet", pa.table(ROWS, SCHEMA)))
    assert table.meta == NOTES and table["label"].description == "Predicted class"
    assert table["label"].tolist() == ["a <b> & 'c'", "None", "NA"]


def test_a_votable_is_valid(tmp_path):
    path = write(tmp_path / "t.vot", pa.table(ROWS, SCHEMA))
    infos = votable.parse(path, verify="exception").get_first_table().infos
    assert {info.name: info.value for info in infos} == {k: str(v) for k, v in NOTES.items()}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_and_other_flat_types(tmp_path, suffix):
    empty = by_astropy(write(tmp_path / f"t.{suffix}", SCHEMA.empty_table()))
    assert len(empty) == 0 and empty.colnames == SCHEMA.names
    columns = {
        "day": [datetime.date(2020, 2, 29)],
        "kind": pa.array(["E"]).dictionary_encode(),
        "nothing": pa.nulls(1),
        "small": pa.array([-128], pa.int8()),
    }
    found = columns_of(write(tmp_path / f"t.{suffix}", pa.table(columns)))
    assert [str(cell) for (cell,) in found.values()] == ["2020-02-29", "E", "None", "-128"]


def awkward():
    names = ["p_спираль", "p_" + "x" * 80, "p_" + "x" * 81, "p_e", "p_E", "p_" + "'" * 40]
    table = pa.table({name: [0.5, None] for name in names})
    table = table.append_column(described("ra", pa.float64(), "hourangle", "é " * 60), [[1.5, 2]])
    extra = {
        "label": ["спираль", "a\nb"],
        "ok": [True, None],
        "big": pa.array([2**64 - 2, None], pa.uint64()),
        "short": pa.array([-32768, None], pa.int16()),
    }
    for name, values in extra.items():
        table = table.append_column(name, pa.array(values))
    return table


def test_fits_holds_any_name_or_class(tmp_path, caplog):
    table = awkward().append_column("two  spaces", [[1, 2]])
    path = write(tmp_path / "t.fits", table, {"input": "Łódź " * 30})
    with fits.open(path) as hdus:
        hdus.verify("exception")
    expected = table.to_pydict() | {"label": [ascii("спираль")[1:-1], "a\\nb"]}
    found = columns_of(path)
    assert list(found.values()) == list(expected.values())
    assert len(set(map(str.lower, found))) == len(found) and "two  spaces" in found
    read = by_astropy(path)
    assert read.columns[0].description == "p_спираль" and str(read["ra"].unit) == "hourangle"
    assert "cannot have a column named 'p_спираль'" in caplog.text and "only ASCII" in caplog.text


@pytest.mark.skipif(not shutil.which("fitsverify"), reason="needs fitsverify")
def test_fitsverify_finds_no_error_or_warning(tmp_path):
    for table in (pa.table(ROWS, SCHEMA), awkward(), SCHEMA.empty_table()):
        path = write(tmp_path / "t.fits", table, {"input": "Łódź " * 30})
        done = subprocess.run(["fitsverify", path], capture_output=True, text=True)
        assert "found 0 warning(s) and 0 error(s)" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("suffix", ["parquet", "vot"])
def test_other_formats_keep_any_name_or_class(tmp_path, suffix):
    table = awkward().drop_columns("big")
    assert columns_of(write(tmp_path / f"t.{suffix}", table)) == table.to_pydict()


def test_ecsv_keeps_any_text_on_one_line(tmp_path):
    classes = ["спираль", "a\nb", "a\n\n# b", "a\rb\u2028"]
    fields = [described(f"p_{name}", pa.float64(), "", f"Of {name}") for name in classes]
    schema = pa.schema([("label", pa.string()), *fields])
    path = write(tmp_path / "t.ecsv", pa.table([classes, *[[0.5] * 4] * 4], schema=schema))
    shown = ["спираль", r"a\nb", r"a\n\n# b", r"a\rb\u2028"]
    assert by_astropy(path)["label"].tolist() == columns_of(path)["label"] == shown
    assert by_astropy(path).colnames[1:] == [f"p_{name}" for name in shown]


def labels():
    statistics = [
        described("p_spiral", pa.float64(), "", "Probability", "stat.probability"),
        described("mass_p50", pa.float64(), "", "Median", "stat.median"),
    ]
    schema = pa.schema([SCHEMA[0].with_type(pa.int64()), SCHEMA[1], SCHEMA[2], *statistics])
    numbers = [[1e-30, None, 2 / 3], [1e-9 / 3, None, 1e12 / 3]]
    table = pa.table([*list(ROWS.values())[:3], *numbers], schema=schema)
    return table.append_column("uncertain", [[True, False, False]])


def test_mrt_is_as_the_journals_want_it(tmp_path):
    text = write(tmp_path / "t.mrt", labels()).read_text()
    assert re.search(r"F6\.4 +--- +p_spiral +\? Probability", text)
    assert re.search(r"A11 +--- +label +Predicted class", text) and "E12.4" in text
    assert "150.123456789" in text and "0.6667" in text and "3.3333E-10" in text


@pytest.mark.skipif(not shutil.which("stilts"), reason="needs stilts (and starlink-ecsv-java)")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_stilts_reads_every_format(tmp_path, suffix):
    path, form = write(tmp_path / f"t.{suffix}", labels()), {"vot": "votable"}.get(suffix, suffix)
    command = ["stilts", "tpipe", f"in={path}", f"ifmt={form}", "ofmt=csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "Unknown format" in done.stderr or "libraries not available" in done.stderr:
        pytest.skip(f"this STILTS was built without {form}")
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert len(rows) == 3, done.stderr
    for name, values in labels().to_pydict().items():
        cells = [{"true": "1", "false": "0"}.get(row[name], row[name]) for row in rows]
        if isinstance(values[0], float):
            assert not cells[1] and list(map(float, cells[::2])) == pytest.approx(values[::2], 1e-4)
        else:
            assert cells == [
                "" if v is None else str(v if name == "label" else int(v)) for v in values
            ]


def test_csv_defuses_formulas_and_leaves_angles(tmp_path):
    plain, risky = (
        ["+10:20:30.1", "-00 30.0", "-1e-5", "-", "E"],
        ["=1", "-A1", "+1+1", "@x", "-1\n=1"],
    )
    with write(tmp_path / "t.csv", pa.table({"=name": plain + risky})).open() as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *plain, *(f"'{text}" for text in risky)]


def test_what_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(CatalogError, match="is a folder"):
        check_writable(tmp_path)
    with pytest.raises(CatalogError, match="end the name with"):
        check_writable(tmp_path / "t.xls")
    with pytest.raises(CatalogError, match="column label holds a list"):
        write(tmp_path / "t.fits", pa.table({"label": [["E"]]}))
    assert not list(tmp_path.iterdir())
