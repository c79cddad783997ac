"""Files that stand for faults seen in real ones. The other modules test each kind on its own."""

import pytest

from lupi_catalogs import ImportSettings, Join, import_catalog
from tests.catalogs.reading import columns_of

GAP = [210, None, 145]
# The number of rows, and some columns: each as its values, or as its number of nulls.
CASES = {
    "astropy_left_join.parquet": (80, {"kind": 50, "d4000": 50}),
    "astropy_array.parquet": (6, {"modelMag[0]": 0, "modelMag[4]": 0}),
    "logical_null.fits": (80, {"is_spiral": 40}),
    "scaled_tnull.fits": (3, {"gmag": [17.25, None, 16.4]}),
    "ascii_tnull_nan.fits": (3, {"gmag": [17.25, None, 16.4]}),
    **{
        f"{n}.fits": (3, {"sigma": GAP})
        for n in ("ascii_tnull_blank", "ascii_tnull_int", "unsigned_tnull")
    },
    **{f"hats_{n}": (10, {}) for n in ("margin", "thumbnail", "index", "statistics")},
    "hive": (80, {"kind": 0}),
    "mixed_ext": (2, {}),
    "nan_part": (4, {"kind": 2}),
    "sextractor_misread.cat": (2, {"FLUX_RADIUS": [4.2, 1.9]}),
    **{
        f"{n}.txt": (2, {"gmag": [17.2, 18.1]})
        for n in ("comment_after_header", "title_as_wide_as_table", "units_after_header")
    },
    "units_row.csv": (2, {"gmag": [17.2, 18.1]}),
    "latex.tex": (2, {"gmag": [17.2, 18.1]}),
    "semi_in_text.csv": (3, {"notes": 0}),
    "few_semicolons.csv": (20, {"notes": 0}),
    "pandas_nan_row.csv": (3, {"g_r": [0.7, None, 0.9]}),
    "two_tables.fits": (4, {}),
    **{f"two_tables{n}": (2, {}) for n in (".vot", ".tsv", "_same_width.tsv")},
    "ldac.cat": (6, {"g_r": 0}),
    "colfits.fits": (6, {"conc": 0}),
    "skycoord.fits": (4, {"pos.ra": 0, "pos.dec": 0}),
    "null.ecsv": (3, {"bp_rp": 1}),
    "fortran.txt": (2, {"flux": [1250, 0.35]}),
    "dashes.csv": (4, {"gmag": [17.2, None, None, 16.1]}),
    "folder.zip": (2, {}),
    **{n: (3, {"gmag": 1, "sigma": 1}) for n in ("mrt.txt", "cds/table1.dat")},
    **{n: (4, {"g_r": 0}) for n in ("ipac.tbl", "records.npy", "table.hdf5", "table.xlsx")},
}


@pytest.mark.parametrize("name", CASES)
def test_each_reads_rightly(shared, name):
    found, (rows, columns) = columns_of(shared / "cases" / name), CASES[name]
    assert {len(cells) for cells in found.values()} == {rows}
    for column, expected in columns.items():
        assert expected == (
            found[column] if isinstance(expected, list) else found[column].count(None)
        )


@pytest.mark.parametrize(
    ("main", "other", "how", "matches"),
    [
        ("galaxies", "padded_ids", {"id": "id"}, 4),
        ("positions", "positions_short", {"radius": 2}, 2),
    ],
)
def test_each_joins_rightly(shared, tmp_path, main, other, how, matches):
    join = Join(table=shared / f"cases/{other}.csv")
    settings = ImportSettings(table=shared / f"cases/{main}.csv", joins=[join], **how)
    assert import_catalog(settings, tmp_path).joins[0].matched == matches
