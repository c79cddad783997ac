"""Input past a limit is refused, without being held in memory."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from lupi_catalogs import CatalogError, open_table
from lupi_catalogs.tables import limits
from tests.catalogs.reading import columns_of, written

MEGABYTE = 1 << 20
FITS_START = b"SIMPLE  =                    T".ljust(80)
VOTABLE_START = b'<?xml version="1.0"?><VOTABLE><RESOURCE><TABLE>'
# Linux keeps a process's own peak in VmHWM; getrusage would give its parent's.
REFUSE = """
import re, sys
from lupi_catalogs import CatalogError, open_table
for path in sys.argv[1:]:
    try:
        open_table(path).schema
    except CatalogError as error:
        print(error)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_gigabyte_in_a_small_gzip_is_refused_in_little_memory(tmp_path):
    bombs = {
        "line 1: longer than the limit": (b"", b"x"),
        "line 3: longer than the limit": (b"a,b\n1,2\n", b"1"),
        "line 2: longer than the limit": (b"# %ECSV 1.0\n", b"#"),
        "16 MB of headers": (FITS_START, b" "),
        "unpacks to over 800 MB": (VOTABLE_START, b" "),
    }
    paths = [
        # Members of a gzip follow one another.
        written(tmp_path, gzip.compress(start) + gzip.compress(fill * MEGABYTE) * 1000, f"{i}.gz")
        for i, (start, fill) in enumerate(bombs.values())
    ]
    printed = subprocess.check_output([sys.executable, "-c", REFUSE, *paths], text=True)
    *messages, kilobytes = printed.splitlines()
    for expected, message in zip(bombs, messages, strict=True):
        assert expected in message
    assert int(kilobytes) < 400_000


def test_the_longest_line_is_read(tmp_path):
    cells = ["x" * 99_999] * 9 + ["x" * 100_000]
    path = written(
        tmp_path, "a,b,c,d,e,f,g,h,i,j\n" + "1,2,3,4,5,6,7,8,9,0\n" * 9 + ",".join(cells)
    )
    assert columns_of(path)["j"][-1] == cells[-1]
    with pytest.raises(CatalogError, match="line 11: longer than the limit of 1,000,000"):
        columns_of(written(tmp_path, path.read_text() + "x"))


def test_too_many_columns(tmp_path):
    names = [f"c{i}" for i in range(limits.MAX_COLUMNS + 1)]
    fields = "".join(f'<FIELD name="{name}" datatype="int"/>' for name in names)
    arrays = pa.FixedSizeListArray.from_arrays(np.zeros(5000), 5000)
    for source in (
        written(tmp_path, ",".join(names) + "\n" + "1," * limits.MAX_COLUMNS + "1\n"),
        written(tmp_path, VOTABLE_START + fields.encode(), "t.vot"),
    ):
        with pytest.raises(CatalogError, match="columns, and the limit is 20,000"):
            open_table(source)
    columns = open_table(pa.table(dict.fromkeys("abcde", arrays))).columns
    assert columns[-3:] == ["c[4999]", "d", "e"]


def test_sizes_that_a_file_only_claims(tmp_path):
    field = b'<FIELD name="x" datatype="double" arraysize="9000000000"/>'
    with pytest.raises(CatalogError, match="unpacks to over"):
        open_table(written(tmp_path, VOTABLE_START + field))

    with (tmp_path / "t.npy").open("wb") as file:
        header = {"descr": [("x", "<f8")], "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(CatalogError, match="cut short"):
        open_table(tmp_path / "t.npy")

    pytest.importorskip("openpyxl")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.getinfo("xl/workbook.xml").file_size = 900 * MEGABYTE
    with pytest.raises(CatalogError, match="unpacks to over 800 MB"):
        open_table(tmp_path / "t.xlsx")
