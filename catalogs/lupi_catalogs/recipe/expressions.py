"""Translating a user's SQL expression into DuckDB's, one allowed construct at a time.

An expression can arrive in a stranger's model file. So none of its text is executed: the SQL is
written afresh from the templates below, which hold nothing but arithmetic on one row.
"""

import difflib
from typing import Any, ClassVar, Protocol

import pyarrow as pa
from sqlglot import Parser, Tokenizer, exp
from sqlglot.errors import SqlglotError

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.arrow_types import is_text

MAX_LENGTH = 4_000
_MAX_TRANSLATED = 200_000  # the templates repeat their arguments, so nesting multiplies length


def _where(condition: str, value: str = "{0}") -> str:
    return f"(CASE WHEN {condition} THEN {value} END)"


def _finite(value: str) -> str:
    # DuckDB orders NaN above every number, so a NaN would pass a cut such as x > 0.8.
    return _where(f"isfinite({value})", value)


_LN = f"ln({_where('{0} > 0')})"
_POWER = _finite("pow({0}, {1})")
_AS_IS = "abs sign floor ceil sinh cosh tanh atan asinh degrees radians lower upper trim"
# By name and number of arguments. A value outside a function's domain gives NULL.
_FUNCTIONS = {
    **{(name, 1): f"{name}({{0}})" for name in _AS_IS.split()},
    **{(name, 1): f"{name}({_finite('{0}')})" for name in ("sin", "cos", "tan")},
    **{(name, 1): f"{name}({_where('abs({0}) <= 1')})" for name in ("asin", "acos")},
    ("ln", 1): _LN,
    ("log", 1): _LN,  # natural, as in SkyServer and ADQL; DuckDB's own is to base 10
    ("log10", 1): f"log10({_where('{0} > 0')})",
    ("log2", 1): f"log2({_where('{0} > 0')})",
    ("sqrt", 1): f"sqrt({_where('{0} >= 0')})",
    ("exp", 1): _finite("exp({0})"),
    ("power", 2): _POWER,
    ("pow", 2): _POWER,
    ("square", 1): "pow({0}, 2)",
    ("hypot", 2): "sqrt(pow({0}, 2) + pow({1}, 2))",
    ("atan2", 2): "atan2({0}, {1})",
    ("ceiling", 1): "ceil({0})",
    ("round", 1): "round({0})",
    ("round", 2): "round({0}, {1})",
    ("mod", 2): "({0} % nullif({1}, 0))",
    ("nullif", 2): "nullif({0}, {1})",
    ("isnull", 2): "coalesce({0}, {1})",
    ("pi", 0): "pi()",
}
_VARIADIC = ("coalesce", "greatest", "least")
_COMPARISONS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=",
}  # fmt: skip
_EQUALITIES = (exp.EQ, exp.NEQ, exp.In)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_OPERATORS: dict[type, str] = {
    exp.Add: "({0} + {1})",
    exp.Sub: "({0} - {1})",
    exp.Mul: "({0} * {1})",
    exp.Div: "({0} / nullif({1}, 0))",
    exp.Mod: _FUNCTIONS["mod", 2],
    exp.And: "({0} AND {1})",
    exp.Or: "({0} OR {1})",
    exp.BitwiseAnd: "({0} & {1})",
    exp.BitwiseOr: "({0} | {1})",
    exp.Like: "({0} LIKE {1})",
    exp.Is: "({0} IS {1})",
}
_CASTS = {
    **dict.fromkeys(["INT", "BIGINT", "SMALLINT"], "CAST(trunc({0}) AS BIGINT)"),
    **dict.fromkeys(["FLOAT", "DOUBLE"], "CAST({0} AS DOUBLE)"),
    **dict.fromkeys(["TEXT", "VARCHAR"], "CAST({0} AS VARCHAR)"),
}


class Columns(Protocol):
    """The columns that an expression may name."""

    def kind(self, name: str) -> pa.DataType:
        """Give a column's type."""

    def sql(self, name: str, as_numbers: bool = False) -> str:
        """Give the SQL for a column, or for the numbers that its text spells."""


class _Tokenizer(Tokenizer):
    HEX_STRINGS = [("0x", ""), ("0X", "")]  # noqa: RUF012


class _Parser(Parser):
    """Leaves function calls as they were written, so that only our own table gives them meaning."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    NO_PAREN_FUNCTIONS: ClassVar[dict[Any, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CAST": Parser.FUNCTION_PARSERS["CAST"]}


def translate(expression: str, columns: Columns) -> str:
    """Return DuckDB's SQL for an expression, or raise `CatalogError` if it is not allowed."""
    if len(expression) > MAX_LENGTH:
        raise CatalogError(f"an expression may have {MAX_LENGTH:,} characters, and one has more")
    try:
        tokens = _Tokenizer().tokenize(expression)
        if any(token.comments for token in tokens):
            raise _Refused("-- and /* begin a comment; write a - (-b)")
        trees = _Parser().parse(tokens, expression)
        if len(trees) != 1 or trees[0] is None:
            raise _Refused("it must be one expression")
        return _Translator(columns).sql(trees[0])
    except SqlglotError:
        cause = 'it is not valid SQL; put "double quotes" around a name with spaces or signs'
    except RecursionError:
        cause = "it is nested too deeply"
    except _Refused as refusal:
        cause = str(refusal)
    raise CatalogError(f"cannot use the expression {expression[:200]!r}: {cause}")


class _Refused(Exception):
    pass


class _Translator:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def sql(self, node: Any) -> str:
        text = self._translate(node)
        if len(text) > _MAX_TRANSLATED:
            raise _Refused("it is nested too deeply; give a part of it a name with --define")
        return f"(NOT {text})" if node.args.get("negate") else text

    def _translate(self, node: Any) -> str:
        match node:
            case exp.Column() | exp.Bracket():
                return self._column(node)
            case exp.Literal() if node.is_string:
                return "'" + node.name.replace("'", "''").replace("\0", "") + "'"
            case exp.Literal():
                return _number(node)
            case exp.HexString():
                return str(int(node.name, 16))
            case exp.Boolean():
                return "TRUE" if node.this else "FALSE"
            case exp.Null():
                return "NULL"
            case exp.Paren():
                return self.sql(node.this)
            case exp.Neg():
                return f"(- {self.sql(node.this)})"
            case exp.Not():
                return f"(NOT {self.sql(node.this)})"
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = (self.sql(node.args[key]) for key in ("this", "low", "high"))
                return f"({value} BETWEEN {low} AND {high})"
            case exp.In() if node.expressions:
                return f"({self.sql(node.this)} IN ({', '.join(map(self.sql, node.expressions))}))"
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
            case exp.Cast() if node.to.this.name in _CASTS:
                return _CASTS[node.to.this.name].format(self.sql(node.this))
            case exp.Anonymous():
                return _call(node.name.lower(), [self.sql(item) for item in node.expressions])
            case exp.BitwiseXor():
                raise _Refused("^ means different things in different SQLs; write power(a, b)")
            case _ if sign := _COMPARISONS.get(type(node)):
                if type(node.parent) in _COMPARISONS:
                    raise _Refused("SQL does not chain comparisons; write a < x AND x < b")
                return f"({self.sql(node.this)} {sign} {self.sql(node.expression)})"
            case _ if template := _OPERATORS.get(type(node)):
                return template.format(self.sql(node.this), self.sql(node.expression))
        raise _Refused(f"{node.sql()[:60]} is not arithmetic on the columns of one row")

    def _column(self, node: Any) -> str:
        name = _column_name(node)
        kind = self.columns.kind(name)
        if is_text(kind):
            return self.columns.sql(name, self._needs_numbers(node))
        if kind == pa.float32():
            operation, others = _context(node)
            is_cut = isinstance(operation, _EQUALITIES + _ORDERINGS)
            if not (is_cut and all(other.is_number for other in others)):
                return f"CAST({self.columns.sql(name)} AS DOUBLE)"
        return self.columns.sql(name)

    def _needs_numbers(self, node: Any) -> bool:
        """Whether text is used as numbers. DuckDB would put '10' before '9', and round '5.4'."""
        operation, others = _context(node)
        if isinstance(operation, exp.Cast):
            return not operation.to.is_type(*exp.DataType.TEXT_TYPES)
        if isinstance(operation, _EQUALITIES):
            return any(map(self._is_numeric, others))
        ordered = isinstance(operation, _ORDERINGS) or _is_call(operation, "greatest", "least")
        return ordered and not any(other.is_string for other in others)

    def _is_numeric(self, node: Any) -> bool:
        if isinstance(node, exp.Column | exp.Bracket):
            kind = self.columns.kind(_column_name(node))
            return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
        return node.is_number or isinstance(node, exp.Binary)

    def _case(self, subject: Any, branches: list[Any], default: Any) -> str:
        words = ["CASE", self.sql(subject) if subject else ""]
        words += [f"WHEN {self.sql(b.this)} THEN {self.sql(b.args['true'])}" for b in branches]
        return f"({' '.join(words)} ELSE {self.sql(default) if default else 'NULL'} END)"


def _column_name(node: Any) -> str:
    """Read `name`, `pos.ra` or `modelMag[2]`, each of which is the name of one column."""
    if isinstance(node, exp.Column) and not node.is_star:
        return ".".join(part.name for part in node.parts)
    if isinstance(node, exp.Bracket) and all(index.is_int for index in node.expressions):
        return f"{_column_name(node.this)}[{','.join(index.sql() for index in node.expressions)}]"
    raise _Refused(f"{node.sql()[:60]} is not the name of a column")


def _context(node: Any) -> tuple[Any, list[Any]]:
    """Give the operation that takes a value, past brackets and coalesce, and its other operands."""
    while isinstance(node.parent, exp.Paren) or _is_call(node.parent, "coalesce", "isnull"):
        node = node.parent
    operands = node.parent.iter_expressions() if node.parent else []
    return node.parent, [other.unnest() for other in operands if other is not node]


def _is_call(node: Any, *names: str) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() in names


def _number(literal: Any) -> str:
    try:
        if literal.name.isdecimal():
            return str(int(literal.name))
        # A cut such as p >= 0.95 must meet a single-precision column in single precision, which
        # DuckDB does for its DECIMAL type. Anywhere else a DECIMAL could overflow.
        number = float(literal.name)
    except ValueError:
        raise _Refused(f"{literal.name} is not a number") from None
    operation, _ = _context(literal.parent if isinstance(literal.parent, exp.Neg) else literal)
    if isinstance(operation, _EQUALITIES + _ORDERINGS) and 1e-4 <= number < 1e15:
        return repr(number)
    return f"CAST('{number!r}' AS DOUBLE)"


def _call(name: str, arguments: list[str]) -> str:
    if name in _VARIADIC and arguments:
        return f"{name}({', '.join(arguments)})"
    if template := _FUNCTIONS.get((name, len(arguments))):
        return template.format(*arguments)
    known = [*dict.fromkeys(function for function, _ in _FUNCTIONS), *_VARIADIC]
    if name in known:
        raise _Refused(f"{name} does not take {len(arguments)} arguments")
    near = difflib.get_close_matches(name, known) or sorted(known)
    raise _Refused(f"there is no function {name}; try {', '.join(near)}")
