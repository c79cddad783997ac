"""Translating a user's SQL expression into DuckDB's, one allowed construct at a time.

An expression can arrive in a stranger's model file. So none of its text is executed: the SQL is
written afresh from fixed templates, which hold nothing but arithmetic on one row.
"""

from collections.abc import Iterator
from math import inf
from typing import Any, ClassVar

import pyarrow as pa
from sqlglot import Parser, Tokenizer, exp
from sqlglot.errors import SqlglotError

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.recipe.computing import Operands
from lupi_catalogs.recipe.functions import FUNCTIONS, NOT_NUMERIC, Refused, call, finite
from lupi_catalogs.tables.arrow_types import is_number, is_text

MAX_LENGTH = 4_000
_MAX_TRANSLATED = 200_000  # the templates repeat their arguments, so nesting multiplies length
_COMPARISONS: dict[type, str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<=",
}  # fmt: skip
_EQUALITIES = (exp.EQ, exp.NEQ, exp.In)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_ARITHMETIC: dict[type, str] = {
    exp.Neg: "(- {0})",
    exp.Add: "({0} + {1})",
    exp.Sub: "({0} - {1})",
    exp.Mul: "({0} * {1})",
    exp.Div: "({0} / nullif({1}, 0))",
    exp.Mod: FUNCTIONS["mod", 2],
    exp.BitwiseAnd: "({0} & {1})",
    exp.BitwiseOr: "({0} | {1})",
}
_LOGIC: dict[type, str] = {exp.And: "AND", exp.Or: "OR", exp.Is: "IS"}
_INTEGERS = {"TINYINT", "INTEGER", "BIGINT", "UBIGINT"}
_SHORT_FLAGS = {f"'{letter}'" for letter in "01tfTF"}
_CASTS = {
    **dict.fromkeys(["INT", "BIGINT", "SMALLINT"], "CAST(trunc({0}) AS BIGINT)"),
    **dict.fromkeys(["FLOAT", "DOUBLE"], "CAST({0} AS DOUBLE)"),
    **dict.fromkeys(["TEXT", "VARCHAR"], "CAST({0} AS VARCHAR)"),
}


class _Tokenizer(Tokenizer):
    HEX_STRINGS = [("0x", ""), ("0X", "")]  # noqa: RUF012


class _Parser(Parser):
    """Leaves function calls as they were written, so that only our own table gives them meaning."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    NO_PAREN_FUNCTIONS: ClassVar[dict[Any, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {"CAST": Parser.FUNCTION_PARSERS["CAST"]}


def translate(expression: str, columns: Operands) -> str:
    """Return DuckDB's SQL for an expression, or raise `CatalogError` if it is not allowed."""
    if len(expression.removeprefix("exact(").removesuffix(")")) > MAX_LENGTH:
        raise CatalogError(f"an expression may have {MAX_LENGTH:,} characters, and one has more")
    try:
        tokens = _Tokenizer().tokenize(expression)
        if any(token.comments for token in tokens):
            raise Refused("-- and /* begin a comment; write a - (-b)")
        trees = _Parser().parse(tokens, expression)
        if len(trees) != 1 or trees[0] is None:
            raise Refused("it must be one expression")
        return _Translator(columns).sql(trees[0])
    except SqlglotError:
        cause = 'it is not valid SQL; put "double quotes" around a name with spaces or signs'
    except RecursionError:
        cause = "it is nested too deeply"
    except Refused as refusal:
        cause = str(refusal)
    raise CatalogError(f"cannot use the expression {expression[:200]!r}: {cause}")


def bounds(condition: str) -> Iterator[tuple[str, float, float]]:
    """Yield each column that a valid condition confines, with the numbers that it lies between."""
    terms: list[Any] = _Parser().parse(_Tokenizer().tokenize(condition), condition)
    while terms:
        if isinstance(term := terms.pop().unnest(), exp.And):
            terms += term.iter_expressions()
        elif isinstance(term, _ORDERINGS) and not term.args.get("negate"):
            column, *limits = term.iter_expressions()
            if isinstance(column, exp.Column) and all(limit.is_number for limit in limits):
                low = -inf if isinstance(term, exp.LT | exp.LTE) else float(limits[0].to_py())
                high = inf if isinstance(term, exp.GT | exp.GTE) else float(limits[-1].to_py())
                yield _column_name(column), low, high


class _Translator:
    def __init__(self, columns: Operands) -> None:
        self.columns = columns

    def sql(self, node: Any) -> str:
        text = self._translate(node)
        if len(text) > _MAX_TRANSLATED:
            raise Refused("it is nested too deeply; give a part of it a name with --define")
        if node.args.get("negate"):
            text = f"(NOT {text})"
        if _computes(node) or _casts_to_number(node):
            # NaN propagates through arithmetic, so it is enough to test the last result.
            user = _context(node, past=())[0]
            is_last = user is not None and not _computes(user)
            return finite(text) if is_last and self.columns.sql_type(text) == "DOUBLE" else text
        user = _context(node)[0]
        return self._flag_as_number(text) if _computes(user) or _casts_to_number(user) else text

    def _flag_as_number(self, sql: str) -> str:
        return f"CAST({sql} AS BIGINT)" if self.columns.sql_type(sql) == "BOOLEAN" else sql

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
            case exp.Not():
                return f"(NOT {self.sql(node.this)})"
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = self._compared(node.this, node.args["low"], node.args["high"])
                return f"({value} BETWEEN {low} AND {high})"
            case exp.In() if node.expressions:
                value, *choices = self._compared(node.this, *node.expressions)
                return f"({value} IN ({', '.join(choices)}))"
            case exp.Like():
                if "[" in node.expression.name and not _is_exact(node):
                    raise Refused("[ begins a set in SkyServer's LIKE; use OR, or exact(...)")
                return "({} LIKE {})".format(*self._compared(node.this, node.expression))
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"))
            case exp.If():
                return self._case(None, [node], node.args.get("false"))
            case exp.Cast() if node.to.this.name in _CASTS:
                return _CASTS[node.to.this.name].format(self.sql(node.this))
            case exp.Anonymous():
                return self._call(node.name.lower(), node.expressions)
            case exp.BitwiseXor():
                raise Refused("^ means different things in different SQLs; write power(a, b)")
            case _ if sign := _COMPARISONS.get(type(node)):
                if type(node.parent) in _COMPARISONS:
                    raise Refused("SQL does not chain comparisons; write a < x AND x < b")
                return "({} {sign} {})".format(*self._compared(*node.iter_expressions()), sign=sign)
            case _ if word := _LOGIC.get(type(node)):
                return f"({self.sql(node.this)} {word} {self.sql(node.expression)})"
            case _ if type(node) in _ARITHMETIC:
                return self._arithmetic(node)
        raise Refused(f"{node.sql()[:60]} is not arithmetic on the columns of one row")

    def _arithmetic(self, node: Any) -> str:
        _require_brackets(node)
        operands = [self.sql(operand) for operand in node.iter_expressions()]
        types = {self.columns.sql_type(operand) for operand in operands}
        grows = isinstance(node, exp.Add | exp.Mul) and "UBIGINT" not in types
        if (grows or isinstance(node, exp.Sub | exp.Neg)) and types <= _INTEGERS:
            operands[0] = f"CAST({operands[0]} AS HUGEINT)"  # 128 bits, against overflow
        return _ARITHMETIC[type(node)].format(*operands)

    def _compared(self, *nodes: Any) -> list[str]:
        return self._comparable(nodes[0], [self.sql(node) for node in nodes])

    def _comparable(self, first: Any, operands: list[str]) -> list[str]:
        """Strip letter case and padding from the operands of a comparison, if they are text."""
        types = {self.columns.sql_type(operand) for operand in operands if operand != "NULL"}
        are_text = types == {"VARCHAR"} and not _is_exact(first)
        # A flag equals 'True' in any case. DuckDB itself reads the short spellings as flags.
        are_flags = types == {"VARCHAR", "BOOLEAN"} and _SHORT_FLAGS.isdisjoint(operands)
        if are_text or are_flags:
            return [f"lower(trim(CAST({operand} AS VARCHAR)))" for operand in operands]
        return operands if "VARCHAR" in types else list(map(self._flag_as_number, operands))

    def _call(self, name: str, nodes: list[Any]) -> str:
        arguments = [self.sql(node) for node in nodes]
        if name == "nullif" and len(nodes) == 2:
            value, other = self._comparable(nodes[0], arguments)
            return f"(CASE WHEN {value} = {other} THEN NULL ELSE {arguments[0]} END)"
        if name in ("lower", "upper", "trim"):
            arguments = [f"CAST({argument} AS VARCHAR)" for argument in arguments]
        return call(name, arguments)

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
        if _computes(operation) or _casts_to_number(operation):
            return True
        if isinstance(operation, _EQUALITIES):
            return any(map(self._is_numeric, others))
        ordered = isinstance(operation, _ORDERINGS) or _is_call(operation, "greatest", "least")
        return ordered and not any(other.is_string for other in others)

    def _is_numeric(self, node: Any) -> bool:
        if isinstance(node, exp.Column | exp.Bracket):
            return is_number(self.columns.kind(_column_name(node)))
        return node.is_number or isinstance(node, exp.Binary)

    def _case(self, subject: Any, branches: list[Any], default: Any) -> str:
        tests = [branch.this for branch in branches]
        value, *whens = self._compared(subject, *tests) if subject else ["", *map(self.sql, tests)]
        thens = [self.sql(branch.args["true"]) for branch in branches]
        words = ["CASE", value, *map("WHEN {} THEN {}".format, whens, thens)]
        return f"({' '.join(words)} ELSE {self.sql(default) if default else 'NULL'} END)"


def _column_name(node: Any) -> str:
    """Read `name`, `pos.ra` or `modelMag[2]`, each of which is the name of one column."""
    if isinstance(node, exp.Column) and not node.is_star:
        return ".".join(part.name for part in node.parts)
    if isinstance(node, exp.Bracket) and all(index.is_int for index in node.expressions):
        return f"{_column_name(node.this)}[{','.join(index.sql() for index in node.expressions)}]"
    raise Refused(f"{node.sql()[:60]} is not the name of a column")


def _context(node: Any, past: tuple[str, ...] = ("coalesce", "isnull")) -> tuple[Any, list[Any]]:
    """Give the operation that takes a value, past brackets and coalesce, and its other operands."""
    while isinstance(node.parent, exp.Paren) or _is_call(node.parent, *past):
        node = node.parent
    operands = node.parent.iter_expressions() if node.parent else []
    return node.parent, [other.unnest() for other in operands if other is not node]


def _is_call(node: Any, *names: str) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() in names


def _computes(node: Any) -> bool:
    """Whether a node is arithmetic or a mathematical function."""
    is_function = isinstance(node, exp.Anonymous) and not _is_call(node, *NOT_NUMERIC)
    return is_function or type(node) in _ARITHMETIC


def _casts_to_number(node: Any) -> bool:
    return isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.TEXT_TYPES)


def _is_exact(node: Any) -> bool:
    """Whether a node lies inside exact(...), which sets SkyServer's conventions aside."""
    while node and not _is_call(node, "exact"):
        node = node.parent
    return node is not None


def _require_brackets(node: Any) -> None:
    """Refuse what SkyServer groups differently from other SQLs."""
    match node:
        case exp.BitwiseAnd(expression=exp.Add() | exp.Sub()):
            choices = "(a & b) + c or a & (b + c)"
        case exp.BitwiseOr(expression=exp.Add() | exp.Sub()):
            choices = "(a | b) + c or a | (b + c)"
        case exp.Binary(this=exp.Div(expression=exp.Neg()) | exp.Mod(expression=exp.Neg())) if type(
            node
        ) in (exp.Mul, exp.Div, exp.Mod):
            choices = "(a / -b) * c or a / (-b * c)"
        case _:
            return
    if not _is_exact(node):
        raise Refused(f"SQLs differ on what comes first in {node.sql()[:60]}; write {choices}")


def _number(literal: Any) -> str:
    try:
        if literal.name.isdecimal():
            return str(int(literal.name))
        # A cut such as p >= 0.95 must meet a single-precision column in single precision, which
        # DuckDB does for its DECIMAL type. Anywhere else a DECIMAL could overflow.
        number = float(literal.name)
    except ValueError:
        raise Refused(f"{literal.name} is not a number") from None
    operation, _ = _context(literal.parent if isinstance(literal.parent, exp.Neg) else literal)
    if isinstance(operation, _EQUALITIES + _ORDERINGS) and 1e-4 <= number < 1e15:
        return repr(number)
    return f"CAST('{number!r}' AS DOUBLE)"
