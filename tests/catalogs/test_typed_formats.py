"""FITS, VOTable, NumPy, HDF5, xlsx and tables in memory."""

from base64 import b64encode

import astropy.table
import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.time import Time
from astropy.utils.masked import Masked

from lupi_catalogs import CatalogError, open_table
from tests.catalogs.reading import columns_of, written


def raw_fits(folder, rows, extension="BINTABLE", **cards):
    """Write a table's bytes as they are, so that no library decides what a null is."""
    header = fits.BinTableHDU().header
    fields = sum(key.startswith("TFORM") for key in cards)
    header.update(
        XTENSION=extension, NAXIS1=len(rows[0]), NAXIS2=len(rows), TFIELDS=fields, **cards
    )
    content = (fits.PrimaryHDU().header.tostring() + header.tostring()).encode() + b"".join(rows)
    return written(folder, content + bytes(-len(content) % 2880), "t.fits")


def stored(values, size):
    return [value.to_bytes(size, "big", signed=True) for value in values]


@pytest.mark.parametrize(
    ("cards", "rows", "expected"),
    [
        ({"TFORM1": "L"}, [b"T", b"\0", b"F"], [True, None, False]),
        (
            {"TFORM1": "I", "TNULL1": -1, "TSCAL1": 0.5, "TZERO1": 10},
            stored([4, -1, -22], 2),
            [12, None, -1],
        ),
        ({"TFORM1": "I", "TNULL1": 0, "TZERO1": 32768}, stored([0, -32768], 2), [None, 0]),
        (
            {"TFORM1": "K", "TNULL1": -(2**63), "TZERO1": 2**63},
            stored([-(2**63), 2**63 - 1], 8),
            [None, 2**64 - 1],
        ),
        ({"TFORM1": "B", "TZERO1": -128}, [b"\0", b"\xff"], [-128, 127]),
        ({"TFORM1": "4A"}, [b"NA\0x", b"    ", b"-   "], ["NA", None, "-"]),
    ],
)
def test_binary_nulls_by_the_standard(tmp_path, cards, rows, expected):
    assert columns_of(raw_fits(tmp_path, rows, TTYPE1="x", **cards)) == {"x": expected}


@pytest.mark.parametrize(
    ("cards", "rows", "expected"),
    [
        ({"TFORM1": "I6", "TNULL1": "-99"}, ["   +12", "   -99", "      "], [12, None, None]),
        ({"TFORM1": "F6.2", "TNULL1": "NaN"}, ["  1.25", "   NaN", "   125"], [1.25, None, 1.25]),
        ({"TFORM1": "D7.1"}, ["1.5D+02", "-2.5-01", "*******"], [150, -0.25, None]),
        ({"TFORM1": "I2", "TSCAL1": 0.5, "TNULL1": "0"}, [" 3", " 0"], [1.5, None]),
        ({"TFORM1": "A2", "TNULL1": "?"}, ["NA", "? "], ["NA", None]),
    ],
)
def test_ascii_nulls_by_the_standard(tmp_path, cards, rows, expected):
    path = raw_fits(tmp_path, [r.encode() for r in rows], "TABLE", TTYPE1="x", TBCOL1=1, **cards)
    assert columns_of(path) == {"x": expected}


def test_every_kind_of_fits_column_agrees_with_astropy(tmp_path, caplog):
    rng = np.random.default_rng(0)
    columns = [
        fits.Column("bits", "11X", array=rng.random((3, 11)) < 0.5),
        fits.Column("epochs", "PE()", array=[[1.0], [2.0, 3.0], []]),
        fits.Column("phase", "C", array=[1j, 2j, 3j]),
        fits.Column("grid", "6J", dim="(3,2)", array=rng.integers(9, size=(3, 2, 3))),
        fits.Column("bands", "6A", dim="(3,2)", array=[["u", "gri"]] * 3),
    ]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "t.fits")
    data = fits.getdata(tmp_path / "t.fits")
    assert columns_of(tmp_path / "t.fits") == {
        f"{name}[{','.join(map(str, index))}]": data[name][:, *index].tolist()
        for name in ("bits", "grid", "bands")
        for index in np.ndindex(data[name].shape[1:])
    }
    assert "left out" in caplog.text and "epochs, phase" in caplog.text


def hdu(name, **columns):
    return fits.BinTableHDU(astropy.table.Table(columns), name=name)


def test_fits_tables_are_chosen_and_ldac_headers_are_passed_over(tmp_path, caplog):
    path = tmp_path / "t.fits.gz"
    image = fits.CompImageHDU(np.zeros((9, 9), "i2"))
    tables = [hdu("LDAC_IMHEAD", card=["END"]), hdu("A", x=[1, 2]), image, hdu("B", y=[3])]
    fits.HDUList([fits.PrimaryHDU(np.zeros(999)), *tables]).writeto(path)
    assert columns_of(path) == {"x": [1, 2]}
    assert "holds 2 tables ([2] A, [4] B)" in caplog.text
    assert columns_of(f"{path}[4]") == columns_of(f"{path}[b]") == {"y": [3]}
    assert open_table(f"{path}[4]").files == [str(path)]


def test_colfits(tmp_path):
    columns = {"id": [[1, 2, 3]], "kind": [["E", "Sb", "Irr"]], "mag": [[[1, 2], [3, 4], [5, 6.0]]]}
    hdu("", **columns).writeto(tmp_path / "t.fits")
    assert columns_of(tmp_path / "t.fits") == {
        "id": [1, 2, 3],
        "kind": ["E", "Sb", "Irr"],
        "mag[0]": [1, 3, 5],
        "mag[1]": [2, 4, 6],
    }


def votable(folder, body):
    return written(folder, f'<VOTABLE version="1.3"><RESOURCE>{body}</RESOURCE></VOTABLE>', "t.vot")


def test_votables_tables_statuses_and_ucds(tmp_path, caplog):
    fields = "".join(
        f'<FIELD name="{name}" datatype="double" ucd="pos.eq.{ucd}"/>'
        for name, ucd in [("a0", "ra"), ("a", "ra;meta.main"), ("d", "dec;meta.main")]
    )
    tables = "".join(
        f'<TABLE name="t{n}">{fields}<DATA><TABLEDATA><TR>{f"<TD>{n}</TD>" * 3}</TR>'
        "</TABLEDATA></DATA></TABLE>"
        for n in (5, 6)
    )
    path = votable(tmp_path, tables + '<INFO name="QUERY_STATUS" value="OVERFLOW"/>')
    assert columns_of(path)["a"] == [5] and columns_of(f"{path}[t6]")["a"] == [6]
    assert "holds 2 tables" in caplog.text and "short at 1 rows" in caplog.text
    assert open_table(path).position == ("a", "d")

    with pytest.raises(CatalogError, match="failed query: No such table"):
        open_table(
            votable(tmp_path, '<INFO name="QUERY_STATUS" value="ERROR">No such table</INFO>')
        )
    elsewhere = f'<DATA><BINARY><STREAM href="{(tmp_path / "rows").as_uri()}"/></BINARY></DATA>'
    with pytest.raises(CatalogError, match="rows in another file"):
        open_table(votable(tmp_path, f"<TABLE>{fields}{elsewhere}</TABLE>"))


def test_null_text_in_a_votable_whatever_the_cell_holds(tmp_path):
    numbers = {f"n{i}": [1, 2, 3] for i in range(8)}  # so that the flags take two bytes
    kind = np.ma.array(["E", "S", "Irr"], mask=[False, True, False])
    table = astropy.table.Table({"fixed": kind, **numbers, "last": kind[[1, 0, 2]]})
    table.write(tmp_path / "t.vot", format="votable", tabledata_format="binary2")
    assert columns_of(tmp_path / "t.vot") == {
        "fixed": ["E", None, "Irr"],
        **numbers,
        "last": [None, "E", "Irr"],
    }

    field = '<FIELD name="kind" datatype="char" arraysize="*"><VALUES null="none"/></FIELD>'
    rows = [(0x80, b"junk"), (0, b"NA"), (0, b"none")]
    stream = b"".join(bytes([flags, 0, 0, 0, len(text)]) + text for flags, text in rows)
    data = f'<BINARY2><STREAM encoding="base64">{b64encode(stream).decode()}</STREAM></BINARY2>'
    path = votable(tmp_path, f"<TABLE>{field}</TABLE><TABLE>{field}<DATA>{data}</DATA></TABLE>")
    assert columns_of(f"{path}[1]") == {"kind": [None, "NA", None]}
    assert columns_of(path) == {"kind": []}


@pytest.mark.parametrize("form", ["fits", "ascii.ecsv", "parquet", "memory"])
def test_coordinates_and_masked_quantities(tmp_path, form):
    table = astropy.table.QTable({"pos": SkyCoord([10, 20] * u.deg, [-5, 5] * u.deg)})
    table["size"] = Masked([1.5, 2.5] * u.arcsec, mask=[False, True])
    if form != "memory":
        table.write(tmp_path / "t", format=form)
        table = tmp_path / "t"
    assert columns_of(table) == {"pos.ra": [10, 20], "pos.dec": [-5, 5], "size": [1.5, None]}
    opened = open_table(table)
    assert opened.position == ("pos.ra", "pos.dec")
    assert opened.schema.field("size").metadata[b"unit"] == b"arcsec"


@pytest.mark.parametrize("suffix", ["fits", "fits.gz", "parquet", "vot", "npy", "h5", "xlsx"])
def test_a_cut_file_gets_one_message(tmp_path, caplog, suffix):
    table, path = astropy.table.Table({"x": np.arange(1000.0)}), tmp_path / f"t.{suffix}"
    if suffix == "npy":
        np.save(path, table.as_array())
    elif suffix == "xlsx":
        pytest.importorskip("openpyxl")
        table.to_pandas().to_excel(path)
    elif suffix == "h5":
        pytest.importorskip("h5py")
        table.write(path, path="galaxies")
    else:
        table.write(path, format=suffix.replace("vot", "votable").removesuffix(".gz"))
    whole = path.read_bytes()
    for size in (0, 40, len(whole) // 4, len(whole) // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(CatalogError, match=f"{path.name}.*{'cut short' if size else 'empty'}"):
            columns_of(path)
    assert not caplog.text


def test_frames_and_other_objects():
    big = 587727178986356823
    frame = pd.DataFrame(
        {7: pd.array([big, None]), "mixed": [big, "x"], "kind": pd.Categorical(["NA", None])},
        pd.Index([5, 6], name="id"),
    )
    assert columns_of(frame) == {
        "id": [5, 6],
        "7": [big, None],
        "mixed": [str(big), "x"],
        "kind": ["NA", None],
    }
    table = open_table(frame)
    assert open_table(table) is table and table.files == [] and table.pieces(1) is None
    assert columns_of(astropy.table.Table({"t": Time([5e4], format="mjd")})) == {"t": [5e4]}
    with pytest.raises(CatalogError, match="the DataFrame has more than one column named 'a'"):
        open_table(pd.DataFrame([[1, 2]], columns=["a", "a"]))
    with pytest.raises(CatalogError, match="not list"):
        open_table([1, 2])


def test_numpy_records(tmp_path):
    records = np.array([(i, b"E", (i, 0.5)) for i in range(5)], ">i8,S3,2f4")
    np.save(tmp_path / "t.npy", records)
    assert columns_of(tmp_path / "t.npy") == {
        "f0": [0, 1, 2, 3, 4],
        "f1": ["E"] * 5,
        "f2[0]": [0, 1, 2, 3, 4],
        "f2[1]": [0.5] * 5,
    }
    for array, message in [(np.eye(2), "no column names"), (np.zeros(1, "O,i4"), "pickled")]:
        np.save(tmp_path / "t.npy", array)
        with pytest.raises(CatalogError, match=message):
            open_table(tmp_path / "t.npy")


def test_hdf5_groups_of_columns(tmp_path, caplog):
    h5py, path = pytest.importorskip("h5py"), tmp_path / "t.h5"
    with h5py.File(path, "w") as file:
        file["a/id"], file["a/kind"] = [1, 2], ["E", "NA"]
        file["b/x"], file["b/y"] = [1], [1, 2]
    assert columns_of(path) == columns_of(f"{path}[/a]") == {"id": [1, 2], "kind": ["E", "NA"]}
    assert "holds 2 tables" in caplog.text
    with pytest.raises(CatalogError, match="differ in length"):
        open_table(f"{path}[b]")


def test_worksheets(tmp_path, caplog):
    book, path = pytest.importorskip("openpyxl").Workbook(), tmp_path / "t.xlsx"
    for title, x in [("north", 0.5), ("south", 1.5)]:
        sheet = book.create_sheet(title)
        for row in (["My sample"], [], ["id", "x", "note"], [1, x], [2, None, "a\tb"]):
            sheet.append(row)
    book.save(path)
    assert columns_of(path) == {"id": [1, 2], "x": [0.5, None], "note": [None, "a\tb"]}
    assert "([1] north, [2] south)" in caplog.text
    assert columns_of(f"{path}[south]")["x"] == [1.5, None]
