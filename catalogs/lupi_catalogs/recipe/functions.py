"""The functions that an expression may call, as templates of DuckDB's SQL."""

import difflib


def _where(condition: str, value: str = "{0}") -> str:
    return f"(CASE WHEN {condition} THEN {value} END)"


def finite(value: str) -> str:
    """Make NaN and infinity NULL. DuckDB orders NaN above every number, so it would pass a cut."""
    return _where(f"isfinite({value})", value)


_LN = f"ln({_where('{0} > 0')})"
_POWER = finite("pow({0}, {1})")
_AS_IS = "abs floor ceil sinh cosh tanh atan asinh degrees radians lower upper trim"
# By name and number of arguments. A value outside a function's domain gives NULL.
FUNCTIONS = {
    **{(name, 1): f"{name}({{0}})" for name in _AS_IS.split()},
    **{(name, 1): f"{name}({finite('{0}')})" for name in ("sin", "cos", "tan", "sign")},
    **{(name, 1): f"{name}({_where('abs({0}) <= 1')})" for name in ("asin", "acos")},
    ("ln", 1): _LN,
    ("log", 1): _LN,  # natural, as in SkyServer and ADQL; DuckDB's own is to base 10
    ("log10", 1): f"log10({_where('{0} > 0')})",
    ("log2", 1): f"log2({_where('{0} > 0')})",
    ("sqrt", 1): f"sqrt({_where('{0} >= 0')})",
    ("exp", 1): finite("exp({0})"),
    ("power", 2): _POWER,
    ("pow", 2): _POWER,
    ("square", 1): "pow({0}, 2)",
    ("hypot", 2): "sqrt(pow({0}, 2) + pow({1}, 2))",
    ("atan2", 2): "atan2({0}, {1})",
    ("ceiling", 1): "ceil({0})",
    ("round", 1): "round({0})",
    ("round", 2): "round({0}, CAST({1} AS INTEGER))",
    ("mod", 2): "({0} % nullif({1}, 0))",
    ("nullif", 2): "nullif({0}, {1})",
    ("isnull", 2): "coalesce({0}, {1})",
    ("pi", 0): "pi()",
    ("exact", 1): "{0}",
}
_VARIADIC = ("coalesce", "greatest", "least")
NAMES = sorted({*(name for name, _ in FUNCTIONS), *_VARIADIC})
NOT_NUMERIC = (*_VARIADIC, "isnull", "nullif", "lower", "upper", "trim", "exact")


class Refused(Exception):
    """The reason why an expression is not allowed."""


def call(name: str, arguments: list[str]) -> str:
    if name in _VARIADIC and arguments:
        return f"{name}({', '.join(arguments)})"
    if template := FUNCTIONS.get((name, len(arguments))):
        return template.format(*arguments)
    if name in NAMES:
        raise Refused(f"{name} does not take {len(arguments)} arguments")
    near = difflib.get_close_matches(name, NAMES) or NAMES
    raise Refused(f"there is no function {name}; try {', '.join(near)}")
