"""Judging a reply. SkyServer sends most of its failures with HTTP 200."""

import html
import re

import pyarrow as pa
import pyarrow.csv

from lupi_catalogs.archives.address import LOGIN_ADVICE
from lupi_catalogs.archives.retries import RateLimited, Retry
from lupi_catalogs.errors import CatalogError

NO_ROWS = "No objects have been found"
# The sandbox names its sky in this header, which is how a build knows that it is simulated.
SANDBOX_HEADER = "X-Lupi-Sandbox"
_TOO_LARGE = re.compile(r"length of the query string|Response Buffer Limit|Error 404\.15")
_SQL_ERROR = re.compile(r'^"?error_message|^ERROR\b|SQL returned the following error', re.MULTILINE)
# From DR10 on, one web page reports both outages and these mistakes in a statement.
_BAD_STATEMENT = re.compile(
    r"(Invalid (column|object) name|Ambiguous column name|Incorrect syntax|Conversion failed"
    r"|Error converting data type|The multi-part identifier|Arithmetic overflow"
    r"|Divide by zero)[^<]*"
)
_ECHOED_SQL = re.compile(r"(Your SQL command was:|Rejected query:).*", re.DOTALL)


class TooLarge(CatalogError):
    """The request or its reply is beyond a limit, so only a smaller request can succeed."""


class NotFound(CatalogError):
    """HTTP 404: no such page, or all that IIS tells a remote client whose URL is too long."""


def parse_reply(status: int, text: str, schema: pa.Schema) -> pa.Table:
    """Give the rows of a whole, well-formed reply, or raise what is wrong with it."""
    text = text.removeprefix("\ufeff")
    _raise_for_failure(status, text)
    if text.strip() == NO_ROWS:
        return schema.empty_table()
    if not text.endswith("\n"):
        raise Retry("the reply was cut off" if text else "the reply was empty")
    header, _, body = re.sub(r"\A#Table1\r?\n", "", text).partition("\n")
    if header.strip().lower() != ",".join(schema.names).lower():
        raise Retry(f"the reply does not have the columns asked for: {_gist(header)}")
    if not body.strip():
        return schema.empty_table()
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=schema.names, use_threads=False),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=["", "null", "NULL"]
            ),
        )
    except pa.ArrowInvalid as error:
        raise Retry(f"the reply has a damaged row: {_gist(str(error))}") from error


def _raise_for_failure(status: int, text: str) -> None:
    # An error can follow rows already sent, so look at both ends.
    ends = text if len(text) < 40_000 else f"{text[:20_000]}\n{text[-20_000:]}"
    error = _SQL_ERROR.search(ends)
    if status in (400, 414) or _TOO_LARGE.search(ends):
        raise TooLarge(f"too large a request: {_gist(ends[error.start() if error else 0 :])}")
    if status == 429 or "queries allowed per minute" in ends:
        raise RateLimited("too many queries a minute")
    if mistake := _BAD_STATEMENT.search(ends):
        raise CatalogError(f"the query was refused: {_gist(_ECHOED_SQL.sub('', mistake[0]))}")
    if status == 401:
        raise CatalogError(f"HTTP 401: the server wants a password; {LOGIN_ADVICE}")
    if status == 404:
        raise NotFound(f"HTTP 404: {_gist(ends)}")
    if status in (403, 408) or status >= 500:
        raise Retry(f"HTTP {status}: {_gist(ends)}")
    if status != 200:
        raise CatalogError(f"HTTP {status}: {_gist(ends)}")
    if re.search(r"<(!doctype|html|head|body)\b", ends, re.IGNORECASE):
        raise Retry(f"a web page came in place of rows: {_gist(ends)}")
    if error:
        message = _gist(_ECHOED_SQL.sub("", ends[error.start() :]))
        if re.search("time ?out|deadlock", message, re.IGNORECASE):
            raise Retry(message)
        raise CatalogError(f"the query was refused: {message}")


def _gist(text: str) -> str:
    words = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())
    return "".join(filter(str.isprintable, words))[:200]
