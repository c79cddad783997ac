"""How each generation of SkyServer words its replies."""

import html
import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv

from lupi_catalogs.sdss.archive.replies import NO_ROWS


@dataclass(frozen=True)
class Reply:
    body: str
    status: int = 200


@dataclass(frozen=True)
class Dialect:
    release: int

    @property
    def old(self) -> bool:
        return self.release <= 9

    @property
    def path(self) -> str:
        page = "x_sql.asp" if self.old else "x_sql.aspx" if self.release == 10 else "x_results.aspx"
        return f"/dr{self.release}/en/tools/search/{page}"

    @property
    def row_limit(self) -> int:
        return 100_000 if self.release == 7 else 500_000

    @property
    def query_string_limit(self) -> int:
        return 2048 if self.old else 8192

    def rows(self, rows: pa.Table, sql: str) -> Reply:
        if self.old and not rows.num_rows:
            return Reply(NO_ROWS)
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(rows, sink, options)
        header, body = ",".join(rows.column_names), sink.getvalue().to_pybytes().decode()
        if not self.old:
            return Reply(f"#Table1\n{header}\n{body}")
        if len(body) > 4 << 20:
            return self.error("006~ASP 0251~Response Buffer Limit Exceeded~", sql)
        body = re.sub(r"(?<![^,\n])(?=[,\n])", "null", body)
        body = re.sub(r"\b0\.(00+)([1-9])(\d*)", _small_real, body)
        return Reply(f"{header}\n{body}")

    def refusal(self, message: str) -> Reply:
        quoted = f'"{message}"' if "," in message else message
        return Reply(("" if self.old else "#Table1\n") + f"error_message\n{quoted}\n")

    def error(self, message: str, sql: str) -> Reply:
        if self.old:
            return Reply(
                f"ERROR\n\nSQL returned the following error message:\n{message}\n"
                f"Your SQL command was:\n{sql}\n"
            )
        return error_page(message)

    def too_many_queries(self, sql: str) -> Reply:
        return self.refusal(f"ERROR: Maximum 60 queries allowed per minute. Rejected query: {sql}")


def web_page(title: str, text: str, status: int = 200) -> Reply:
    return _page(title, html.escape(text, quote=False), status)


def error_page(message: str = "") -> Reply:
    """Give the page on which later releases report any failure, an SQL error included."""
    reason = f"<h3><font color=red><br>{html.escape(message, quote=False)}</font></h3>"
    return _page("Skyserver Error", f"<h2>An error occured</h2>{reason}", 200)


def _page(title: str, body: str, status: int) -> Reply:
    return Reply(f"<html><head><title>{title}</title></head>\n<body>{body}</body></html>\n", status)


def plain_not_found() -> Reply:
    """Give what IIS shows a remote client in place of its error 404.15, for too long a URL."""
    return web_page("404 - File or directory not found.", "Server Error", 404)


def url_too_long() -> Reply:
    text = "The length of the query string for this request exceeds the configured limit."
    return web_page("Runtime Error", text, 400)


def _small_real(number: re.Match[str]) -> str:
    zeros, first, rest = number.groups()
    return f"{first}.{rest or 0}E-{len(zeros) + 1}"
