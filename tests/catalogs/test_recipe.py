import pickle

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from lupi_catalogs import CatalogError, Cleaning, Recipe, View

BIG = 1237648720693755918
BATCH = pa.record_batch(
    {
        "objID": [BIG, BIG + 1, BIG + 2, None],
        "flux": [100.0, 0.0, -5.0, np.nan],
        "mag": [17.0, -9999.0, 19.5, 16.0],
        "p": pa.array([0.95, 0.8, 0.3, 0.0], pa.float32()),
        "flags": pa.array([16, 17, 100, 0], pa.int8()),
        "kind": ["E", "it's", None, "S0"],
        "modelMag[2]": [1.0, 2.0, 3.0, 4.0],
        "pos.ra": [10.0, 20.0, 30.0, 40.0],
        "a b": [1, 2, 3, 4],
        "low": ["9", "2.4", "-9999", "NA"],
        "high": pa.array(["010", "2", "1", "1"]).dictionary_encode(),
        "name": [str(BIG), str(BIG + 1), None, str(2**63)],
        "class": ["STAR  ", "Star", "GALAXY", None],
        "raw": [b"PSF ", b"psf", b"DEV", None],
        "fixed": pa.array([b"PSF\0", b"psf ", b"DEV\0", None], pa.binary(4)),
        "compact": [True, False, True, None],
        "spec": pa.array([2**63 + 1, 7, 0, None], pa.uint64()),
        "bits": pa.array([12, 7, 0, None], pa.uint64()),
    }
)


def computed(expression, **recipe):
    recipe["define"] = {"x": expression} | recipe.get("define", {})
    view = View(BATCH.schema, "t", Recipe(**recipe))
    name = view.add("X")
    batch, _ = pickle.loads(pickle.dumps(view)).apply(BATCH.select(view.inputs))
    assert batch.schema.field(name).type == view.field(name).type
    return batch[name].to_pylist()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("log10(flux)", [2, None, None, None]),
        ("coalesce(log10(flux), -1)", [2, -1, -1, -1]),
        ("sqrt(flux)", [10, 0, None, None]),
        ("1 / flux", [0.01, None, -0.2, None]),
        ("power(flux, 0.5) > 1", [True, False, None, None]),
        ("flux > 1", [True, False, False, None]),
        ("MAG - 1", [16, None, 18.5, 15]),
        ("objid + 1", [BIG + 1, BIG + 2, BIG + 3, None]),
        (f"objid = {BIG + 1}", [False, True, False, None]),
        ("p >= 0.95", [True, False, False, False]),
        ("p > 0.8", [True, False, False, False]),
        ("p BETWEEN 0.3 AND 0.8", [False, True, True, False]),
        ("coalesce((p), 0) >= (0.95)", [True, False, False, False]),
        ("flags IS TRUE", [True, True, True, False]),
        ("flags * flags", [256, 289, 10000, 0]),
        ("flags & 0x10 <> 0", [True, True, False, False]),
        ("flags / 32", [0.5, 17 / 32, 100 / 32, 0]),
        ("cast(mag AS int)", [17, None, 19, 16]),
        ("modelMag[2] + pos.ra", [11, 22, 33, 44]),
        ('"a b" * -0.5', [-0.5, -1, -1.5, -2]),
        ("CASE WHEN p > 0.9 THEN 'E' WHEN p < 0.5 THEN 'S' END", ["E", None, "S", "S"]),
        ("CASE kind WHEN 'it''s' THEN 0.5 ELSE 0 END", [0, 0.5, 0, 0]),
        ("kind NOT LIKE 'S%'", [True, True, None, False]),
        ("kind NOT IN ('E', 'S0')", [False, True, None, False]),
        ("mag IS NOT NULL", [True, False, True, True]),
        ("'{0}'' ; DROP'", ["{0}' ; DROP"] * 4),
        ("2", [2] * 4),
        ("1 + 7 % 4", [4] * 4),
        ("(flags & 16) + 1", [17, 17, 1, 1]),
        ("exact(flags & 16 + 1)", [16, 17, 0, 0]),
        ("100000 * 100000", [10**10] * 4),
        ("CASE WHEN p > 0.9 THEN 2000000000 ELSE 0 END + 2000000000", [4e9, 2e9, 2e9, 2e9]),
        ("objid * 100 % 1000", [800, 900, 0, None]),
        ("spec % 5", [(2**63 + 1) % 5, 2, 0, None]),
        ("mod(spec, 5) - 2", [(2**63 + 1) % 5 - 2, 0, -2, None]),
        ("spec + 1", [2**63 + 2, 8, 1, None]),
        ("bits - 10", [2, -3, -10, None]),
        ("-bits", [-12, -7, 0, None]),
        ("bits & flags", [0, 1, 0, None]),
        ("CAST(flux > 0 AS INT)", [1, 0, 0, None]),
        ("CAST(compact AS FLOAT)", [1, 0, 1, None]),
        ("(flux > 0) + 2 * compact", [3, 0, 2, None]),
        ("compact = 1", [True, False, True, None]),
        ("cosh(flux * 10) - cosh(flux * 10) > 1", [None, False, False, None]),
        ("flux * 1e307 * 0 > 1", [None, False, False, None]),
        ("CAST('nan' AS FLOAT) > 1", [None] * 4),
        ("coalesce(flux * 1e307 * 0, -1) * 2", [-2, 0, 0, -2]),
        ("greatest(flux * 1e307 * 0, -1)", [-1, 0, 0, -1]),
        ("sign(flux * 1e307 * 0)", [None, 0, 0, None]),
    ],
)
def test_expressions_give_what_sql_would_with_bad_values_missing(expression, expected):
    assert computed(expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("low < high", [True, False, None, None]),
        ("coalesce(low, 0) < (high)", [True, False, True, True]),
        ("5 BETWEEN high AND low", [False, False, None, None]),
        ("low = 2", [False, False, None, None]),
        ('low = "a b"', [False, False, None, None]),
        ("high IN (10, 2)", [True, True, False, False]),
        ("greatest(low, high)", [10, 2.4, 1, 1]),
        ("least(high, 5)", [5, 2, 1, 1]),
        ("cast(low AS float)", [9, 2.4, None, None]),
        ("cast(high AS int)", [10, 2, 1, 1]),
        (f"name > {BIG}", [False, True, None, True]),
        ("name = objid", [True, True, None, None]),
        ("low - log10(high)", [8, 2.4 - np.log10(2), None, None]),
        # Here it is text.
        ("kind < 'F'", [True, False, None, False]),
        ("high = '010'", [True, False, False, False]),
        ("kind = low", [False, False, None, False]),
        ("cast(kind AS text) > cast(low AS text)", [True, True, None, True]),
    ],
)
def test_text_that_spells_numbers_is_compared_as_numbers(expression, expected):
    assert computed(expression) == expected


@pytest.mark.parametrize(
    "condition",
    [
        "class = 'star'",
        "NOT class <> ' sTAR '",
        "raw = 'PSF'",
        "fixed = 'PSF'",
        "class IN ('star', 'qso')",
        "class LIKE 's%r'",
        "class > 'h'",
        "class BETWEEN 'sa' AND 'star'",
        "upper(class) = 'star'",
        "CASE class WHEN 'star' THEN TRUE WHEN 'galaxy' THEN FALSE END",
        "CASE WHEN class IS NOT NULL THEN nullif(class, 'star') IS NULL END",
        "exact(class IN ('STAR  ', 'Star', 'galaxy'))",
    ],
)
def test_text_is_compared_without_case_or_padding_unless_exactly(condition):
    assert computed(condition) == [True, True, False, None]


@pytest.mark.parametrize(
    "condition",
    ["= 'true'", "<> 'FALSE'", "= '1'", "LIKE 'T%'", "IN ('True', 'maybe')", "> 0.5"],
)
def test_a_flag_compares_as_the_text_or_number_that_it_was_saved_as(condition):
    for expression in (f"compact {condition}", f"exact(compact {condition})"):
        assert computed(expression) == [True, False, True, None]


def test_functions_agree_with_numpy_in_double_precision():
    p = BATCH["p"].to_numpy().astype(float) + 0.01
    for name, function in {
        "log": np.log, "ln": np.log, "log2": np.log2, "exp": np.exp, "asinh": np.arcsinh,
        "sin": np.sin, "acos": np.arccos, "radians": np.radians, "square": np.square,
    }.items():  # fmt: skip
        assert_allclose(computed(f"{name}(p + 0.01)"), function(p), rtol=1e-14)


def test_definitions_build_on_each_other_and_hide_the_tables_columns():
    define = {"mag": "mag - shift", "shift": "1"}
    assert computed("2 * mag", define=define) == [32, None, 37, 30]
    assert computed("mag", derive={"mag": "0"}) == [17, None, 19.5, 16]
    assert computed("colour", derive={"colour": "flags - 16"}) == [0, 1, 84, -16]
    ranged = Cleaning(ranges={"y": (0, 17)})
    assert computed("y", define={"y": "mag"}, cleaning=ranged) == [17, None, None, 16]


def test_a_filter_keeps_the_rows_where_it_is_true_and_gives_their_places():
    view = View(BATCH.schema, "t", Recipe(where="mag < 18"))
    view.add("kind")
    batch, places = view.apply(BATCH)
    assert batch["kind"].to_pylist() == ["E", "S0"] and places.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("(SELECT 1)", "not arithmetic"),
        ("mag IN (SELECT 1)", "not arithmetic"),
        ("read_text('notes.txt')", "no function read_text"),
        ("current_setting('threads')", "no function"),
        ("getenv('HOME')", "no function"),
        ("random()", "no function"),
        ("sum(mag) OVER ()", "not arithmetic"),
        ("mag; SET threads = 2", "one expression"),
        ("mag FROM other", "not valid SQL"),
        ("*", "not"),
        ("", "one expression"),
        ("mag--flux", "comment"),
        ("mag ^ 2", r"write power\(a, b\)"),
        ("lg10(mag)", "try log10"),
        ("log(10, mag)", "does not take 2"),
        ("magg - 1", "x is magg - 1, but t has no column 'magg'; did you mean mag"),
        ("modelMag[5]", r"did you mean modelMag\[2\]"),
        ("kind - 1", "column kind holds 'E', which is not a number"),
        ("flags & 4 + 1", r"write \(a & b\) \+ c or"),
        ("flags | 4 - 1 > 0", "SQLs differ"),
        ("mag / -2 * 5", "SQLs differ"),
        ("flags % -2 * 5", "SQLs differ"),
        ("kind LIKE 'S[ab]%'", "begins a set"),
        ("objid * 100", "too large for an integer"),
        ("kind < low", "column kind holds 'E', which is not a number"),
        ("16 < mag < 18", "does not chain comparisons"),
        ("ln(" * 40 + "mag" + ")" * 40, "too deeply"),
        ("(" * 1500 + "1" + ")" * 1500, "too deeply|not valid SQL"),
        ("1+" * 3000 + "1", "4,000 characters"),
    ],
)
def test_anything_but_arithmetic_on_one_row_is_refused(expression, message):
    with pytest.raises(CatalogError, match=message):
        computed(expression)


def test_recipes_that_cannot_work_are_refused():
    with pytest.raises(CatalogError, match="in terms of each other"):
        computed("mag", define={"mag": "flux", "flux": "mag"})
    with pytest.raises(CatalogError, match="must be a condition"):
        computed("mag", where="mag + 1")
    with pytest.raises(CatalogError, match="add --define 'mag=mag'"):
        computed("mag", define={"mag": "petroMag - extinction"})
    doubling = {f"t{n + 1}": f"t{n} || t{n}" for n in range(28)} | {"t0": "kind"}
    with pytest.raises(CatalogError, match="not arithmetic"):
        computed("t28", define=doubling)
    with pytest.raises(CatalogError, match=r"--range cannot apply.*did you mean flux"):
        View(BATCH.schema, "t", Recipe()).check_ranges(Cleaning(ranges={"flx": (0, 1)}), [])


def test_a_message_lists_no_derived_column_as_the_tables_own():
    recipe = Recipe(derive={"u_g": "dered_u - dered_g", "conc": "r90 / r50"}, define={"y": "x"})
    view = View(pa.schema({"x": pa.float64()}), "t", recipe)
    with pytest.raises(CatalogError, match=r"it has x, y\. That is the survey's formula"):
        view.add("u_g")


def test_an_expression_given_as_a_column_is_pointed_to_define():
    view = View(pa.schema({"a": pa.float64(), "b": pa.float64()}), "t", Recipe())
    with pytest.raises(CatalogError, match="add --define 'NAME=a-b'"):
        view.add("a-b")
