"""Random masked tables, written by astropy, pandas and pyarrow, read back cell for cell."""

import astropy.table
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from lupi_catalogs import open_table, to_astropy, to_pandas, write_table
from tests.catalogs.reading import columns_of

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDS = range(4)
INTEGERS = ["int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
WORDS = ["spiral", "Sa-Sb", "edge on", "a,b", "bar; ring", "CHILD|EDGE", "E0"]


def random_table(seed, kinds=(*INTEGERS, "float32", "float64", "bool", "text"), words=WORDS):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(3, 40))
    columns = {"objid": pa.array(587727178986356823 + rng.integers(10**6, size=rows))}
    for kind in rng.permutation(kinds):
        if kind == "text":
            values = rng.choice(words, rows)
        elif kind == "bool":
            values = rng.random(rows) < 0.5
        elif kind in INTEGERS:
            limits = np.iinfo(kind)
            # Astropy marks a missing uint8 with 63, and would lose a real one.
            values = rng.integers(limits.min // 2 or 64, limits.max, rows, dtype=kind)
        else:
            values = (rng.normal(size=rows) * 10.0 ** rng.integers(-8, 8)).astype(kind)
        mask = rng.random(rows) < rng.choice([0, 0.3, 0.7])
        mask[rng.integers(rows)] = False
        columns[f"c_{kind}"] = pa.array(values, mask=mask)
    return pa.table(columns)


def as_astropy(table):
    """Convert cell by cell, so that none of lupi's code makes the input."""
    columns = {}
    for name, cells in table.to_pydict().items():
        filler = next(cell for cell in cells if cell is not None)
        dtype = None if isinstance(filler, str) else table[name].type.to_pandas_dtype()
        values = np.array([filler if cell is None else cell for cell in cells], dtype)
        columns[name] = np.ma.array(values, mask=[cell is None for cell in cells])
    return astropy.table.Table(columns)


def assert_same(found, table, digits=None):
    assert list(found) == table.column_names
    for name, expected in table.to_pydict().items():
        cells = found[name]
        if name == "c_float32":
            cells = [None if cell is None else float(np.float32(cell)) for cell in cells]
        elif name == "c_float64" and digits:
            expected = [x and pytest.approx(x, rel=10.0**-digits, abs=0) for x in expected]
        elif name == "c_bool":  # Untyped text has only words for them.
            truth = {"true": True, "1": True, "false": False, "0": False}
            cells = [None if cell is None else truth[str(cell).lower()] for cell in cells]
        elif name == "c_uint64":  # A format with no such type has them as text.
            cells = [int(cell) if isinstance(cell, str) else cell for cell in cells]
        assert cells == expected, name


# What astropy itself cannot write, or whose mask it loses. It misdescribes masked MRT.
ASTROPY = {
    "parquet": ({}, []),
    "fits": ({}, ["bool"]),
    "fits with masks": ({"format": "fits", "serialize_method": "data_mask"}, []),
    "hdf5": ({"path": "galaxies", "serialize_meta": True}, []),
    "votable": ({}, ["uint16", "uint32", "uint64"]),
    "votable binary2": (
        {"format": "votable", "tabledata_format": "binary2"},
        ["uint16", "uint32", "uint64"],
    ),
    "ascii.ecsv": ({}, []),
    "ecsv with masks": ({"format": "ascii.ecsv", "serialize_method": "data_mask"}, []),
    "ascii.ipac": ({}, []),
    **{f"ascii.{name}": ({}, []) for name in ["csv", "tab", "basic", "commented_header"]},
    **{f"ascii.{name}": ({}, []) for name in ["rdb", "latex", "aastex", "html", "rst"]},
    **{f"ascii.{name}": ({}, []) for name in ["fixed_width", "fixed_width_two_line"]},
}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", ASTROPY)
def test_what_astropy_writes(tmp_path, form, seed):
    if form == "hdf5":
        pytest.importorskip("h5py")
    keywords, beyond = ASTROPY[form]
    table = random_table(seed, words=WORDS[:5] if form == "ascii.fixed_width" else WORDS)
    table = table.drop_columns([f"c_{kind}" for kind in beyond])
    as_astropy(table).write(tmp_path / "t", **{"format": form, **keywords})
    named = (
        form if form in ("ascii.html", "ascii.fixed_width", "ascii.fixed_width_two_line") else None
    )
    assert_same(columns_of(tmp_path / "t", format=named), table)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", ["parquet", "csv", "tsv.gz", "xlsx"])
def test_what_pandas_writes(tmp_path, form, seed):
    table, path = random_table(seed), tmp_path / f"t.{form}"
    if form == "xlsx":
        pytest.importorskip("openpyxl")
        table = table.drop_columns(["objid", "c_int64", "c_uint64"])  # A cell is a float.
        table = table.add_column(0, "id", [np.arange(len(table))])
    frame = pd.DataFrame(
        {
            name: pd.array(cells) if "float" not in name else table[name].to_numpy()
            for name, cells in table.to_pydict().items()
            if name != "c_uint64"
        }
    )
    table = table.select(list(frame))
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.to_csv(path, index=False, sep="," if form == "csv" else "\t")
    assert_same(columns_of(path), table, digits=15 if form == "xlsx" else None)
    assert_same(columns_of(frame), table)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("write", [pq.write_table, pyarrow.csv.write_csv])
def test_what_pyarrow_writes_even_with_empty_rows(tmp_path, write, seed):
    table = random_table(seed, ["float64", "int64"]).drop_columns("objid")
    table = table.take([0, None, *range(len(table)), None])
    write(table, tmp_path / "t")
    assert_same(columns_of(tmp_path / "t"), table)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", ["parquet", "fits", "csv", "ecsv", "vot", "mrt"])
def test_what_lupi_writes(tmp_path, suffix, seed):
    table = random_table(seed)
    write_table(tmp_path / f"t.{suffix}", table.schema, lambda: table.to_batches(7), {"seed": seed})
    assert_same(columns_of(tmp_path / f"t.{suffix}"), table)


@pytest.mark.parametrize("seed", SEEDS)
def test_tables_in_memory(seed):
    table = random_table(seed)
    for given in (table, as_astropy(table), to_astropy(table), to_pandas(table)):
        assert_same(columns_of(given), table)
    assert {n: c.tolist() for n, c in to_astropy(table).columns.items()} == table.to_pydict()


@pytest.mark.parametrize("form", ["parquet", "fits", "ascii.ecsv", "votable", "hdf5", "memory"])
def test_masked_arrays_classes_like_markers_and_descriptions(tmp_path, form):
    if form == "hdf5":
        pytest.importorskip("h5py")
    values = np.ma.masked_equal(np.arange(12.0).reshape(3, 2, 2) % 7, 4)
    table = astropy.table.Table({"kind": np.ma.array(["-", "NA", "x"], mask=[0, 0, 1])})
    table["mag"] = astropy.table.MaskedColumn(values, unit="mag", description="Model magnitude")
    if form != "memory":
        table.write(
            tmp_path / "t", format=form, **({"serialize_meta": True} if form == "hdf5" else {})
        )
        table = tmp_path / "t"
    assert columns_of(table) == {
        "kind": ["-", "NA", None],
        **{f"mag[{i},{j}]": values[:, i, j].tolist() for i in range(2) for j in range(2)},
    }
    about = open_table(table).schema.field("mag[1,0]").metadata
    assert about == {b"unit": b"mag", b"description": b"Model magnitude"}
