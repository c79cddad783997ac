"""Files whose values, rows or columns could change without a word."""

from datetime import timedelta

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lupi_catalogs import (
    CatalogError,
    ImportSettings,
    Join,
    import_catalog,
    open_table,
    write_table,
)
from tests.catalogs.reading import columns_of, written

ID = 1237648720693755919
RULE = "-" * 80


def votable(field, cell, info=""):
    return (
        f'<VOTABLE version="1.3"><RESOURCE><TABLE><FIELD name="x" {field}/><DATA><TABLEDATA>'
        f"<TR><TD>{cell}</TD></TR></TABLEDATA></DATA></TABLE>{info}</RESOURCE></VOTABLE>"
    )


def mrt(columns, rows):
    heading = "   Bytes Format Units Label Explanations"
    return "\n".join(
        ["Byte-by-byte Description of file: t.txt", RULE, heading, RULE, *columns, RULE, *rows]
    )


def workbook(folder, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(folder / "table.xlsx")
    return folder / "table.xlsx"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#Table\tJ_A_1:\n\nx\tName\n \t \n----\t----\n   2\tabc\n   4\tdef\n", [2, 4]),
        (f"x,z\n{ID},0.1\n-99.0,0.2\n", [str(ID), "-99.0"]),
        ("x,z\n1E0657,0.3\n2E1234,0.1\n", ["1E0657", "2E1234"]),
        ("x,z\n1e44,0.3\n12345678901234567.5,0.1\n", [1e44, 12345678901234567.5]),
        ("x m\n-00 30\n+00 30\n", ["-00", "+00"]),
        ('x,n\n"two\nlines",1\nb,2\n', ["two\nlines", "b"]),
        ("x g r\n1 17 16\n# seen by eye\n2 18 17\n", [1, 2]),
        ("| x     |\n| real  |\n| mag   |\n| -99   |\n  -99.00\n   17.25\n", [None, 17.25]),
        (mrt(["   1-  6 F6.3 mag x ?=-9.99 Colour"], ["-9.990", " 0.500"]), [None, 0.5]),
        (mrt(["   1- 20 I20 --- x specObjID"], [str(2**63 + 1)]), [2**63 + 1]),
        (votable('datatype="float"', "null"), [None]),
        (votable('datatype="float"', "-"), [None]),
    ],
)
def test_values_are_kept_with_no_warning(tmp_path, caplog, text, expected):
    assert columns_of(written(tmp_path, text))["x"] == expected
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("id\tz\n1\t0.1\n\n#INFO\tWarning\ttruncated result (maxtup=1)\n", "The server cut"),
        (votable('datatype="int"', 1, '<INFO name="Warning" value="truncated result"/>'), "cut"),
        (votable('datatype="char"', "spiral"), "text longer than its FIELD"),
        (votable('datatype="float"', "&gt;24.5"), "cannot be read, and are missing"),
        ("id,g,r\n" + "1,17,16\n" * 30 + "id,r,g\n2,16,17\n", "repeat the header"),
        ("id,n\n1,3\n2,4\nTotal,7\n,\n", "begins with 'Total'"),
        ("id   g   r\n1   17  16\n#2  18  17\n3   19  18\n", "begin with #: 1, from line 3"),
        ("name,type\nN,S\nB,3\nC,4\nD,5\n", "line 2 is taken for types or units"),
        *(
            ('id,g,ref\n1,17,A\n2,18,"\n3,19,"\n4,17,B\n'.replace(",", separator), "line 3: a quot")
            for separator in ",\t "
        ),
    ],
)
def test_doubt_is_voiced(tmp_path, caplog, text, warning):
    columns_of(written(tmp_path, text))
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (votable('datatype="long"', 2**63 + 1), "integer too large for its FIELD"),
        ("| id | z  |\n|long|real|\n12345  0.1\n", "line 3: a value runs under a bar"),
        ('{"id":1,"z":0.1}\n{"id":2,"z":0.2}\n', "is JSON"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(CatalogError, match=message):
        columns_of(written(tmp_path, text))


def test_a_formula_with_no_result_is_not_a_missing_value(tmp_path):
    with pytest.raises(CatalogError, match="formula in C2"):
        columns_of(workbook(tmp_path, [["g", "r", "g_r"], [17, 16, "=A2-B2"]]))


def test_an_angle_that_a_spreadsheet_took_for_a_duration(tmp_path):
    dec = timedelta(hours=41, minutes=16, seconds=9.5)
    rows = [["id", "dec"], [1, dec], [2, None]]
    assert columns_of(workbook(tmp_path, rows))["dec"] == ["41:16:09.500", None]


def test_hdf5_columns_that_lie_in_other_files(tmp_path, caplog):
    with h5py.File(tmp_path / "table.h5", "w") as file:
        file["id"], file["z"] = np.arange(3), h5py.ExternalLink("other.h5", "z")
    assert list(columns_of(tmp_path / "table.h5")) == ["id"]
    assert "lead to nothing in it: z" in caplog.text

    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource("other.h5", "g", (3,))
    with h5py.File(tmp_path / "table.h5", "a") as file:
        file.create_virtual_dataset("g", layout)
    with pytest.raises(CatalogError, match="virtual dataset"):
        open_table(tmp_path / "table.h5")


def test_an_index_that_pandas_stores_as_a_range(tmp_path):
    evenly = pd.DataFrame({"g": np.arange(5.0)}, pd.RangeIndex(ID, ID + 10, 2, name="objid"))
    evenly.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    pd.DataFrame({"g": [5.0, 6, 7]}, pd.Index([9, 3, 4], name="objid")).to_parquet(
        tmp_path / "b.parquet"
    )
    ids = [*evenly.index, 9, 3, 4]
    assert columns_of(tmp_path) == {"g": list(range(8)), "objid": ids}
    pieces = open_table(tmp_path).pieces(2)
    assert [x for p in pieces for b in p.batches(["objid"], 1) for x in b[0].to_pylist()] == ids


def test_parts_that_disagree(tmp_path, caplog):
    for unit, ids in [("deg", [ID]), ("rad", [2.0])]:
        fields = [("id", pa.array(ids).type), pa.field("ra", pa.float64(), metadata={"unit": unit})]
        pq.write_table(pa.table([ids, [1.0]], schema=pa.schema(fields)), tmp_path / f"{unit}.pq")
    with pytest.raises(CatalogError, match="save the parts with one type"):
        columns_of(tmp_path)
    assert "different units (deg, rad)" in caplog.text


def test_whole_numbers_written_with_a_point_still_join(tmp_path):
    main = written(tmp_path, "id,g\n1,17\n20,18\n", "a.csv")
    join = Join(table=written(tmp_path, "id,z\n1.0,0.1\n20,0.2\n20b,0.3\n", "b.csv"))
    import_catalog(ImportSettings(table=main, id="id", joins=[join]), tmp_path / "out")
    assert columns_of(tmp_path / "out")["z"] == [0.1, 0.2]


@pytest.mark.parametrize("suffix", ["parquet", "fits", "ecsv", "vot", "mrt"])
@pytest.mark.parametrize("simulated", [True, False])
def test_simulated_labels_are_still_called_so(tmp_path, suffix, simulated):
    rows, path = pa.table({"id": [1], "label": ["spiral"]}), tmp_path / f"labels.{suffix}"
    notes = {"simulated": simulated, "lupi_version": "1", "input": "not_simulated_true.csv"}
    write_table(path, rows.schema, rows.to_batches, notes)
    assert open_table(path).simulated is simulated


def test_the_bins_of_pandas_cut_are_text():
    frame = pd.DataFrame({"bin": pd.cut([1.0, 7.0, np.nan], [0, 5, 10])})
    (batch,) = open_table(frame).batches(["bin"])
    assert batch["bin"].to_pylist() == ["(0, 5]", "(5, 10]", None]
