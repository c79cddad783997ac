"""The ways in which SkyServer is known to fail."""

from dataclasses import dataclass
from typing import Literal, get_args

import pyarrow as pa

from lupi_catalogs.sandbox.dialects import Dialect, Reply, error_page, url_too_long, web_page

Fault = Literal[
    "html",  # An error page with HTTP 200.
    "sql-error",
    "sql-timeout",  # The error text, after some rows.
    "cut-row",
    "truncated",  # Half of the rows, and no sign of it.
    "empty",  # The reply for "no rows".
    "blank",  # No body at all.
    "rate-limit",
    "403",
    "429",
    "503",
    "url-too-long",
    "stall",  # No reply until the sandbox stops.
    "disconnect",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)


@dataclass
class Injection:
    fault: Fault
    times: float
    after: int
    matching: str
    release: int | None

    def applies_to(self, release: int, sql: str) -> bool:
        if self.matching not in sql or self.release not in (None, release):
            return False
        self.after -= 1
        return -self.times <= self.after < 0


def spoil(fault: Fault, dialect: Dialect, rows: pa.Table, sql: str) -> Reply:
    """Give what is sent in place of the rows."""
    half = dialect.rows(rows.slice(0, len(rows) // 2), sql)
    match fault:
        case "html":
            return error_page()
        case "sql-error":
            return dialect.refusal(f"error: must be a select statement: {sql}")
        case "sql-timeout":
            return Reply(
                (half.body if dialect.old else "") + dialect.error("Timeout expired", sql).body
            )
        case "cut-row":
            return Reply(dialect.rows(rows, sql).body[:-3])
        case "truncated":
            return half
        case "empty":
            return dialect.rows(rows.slice(0, 0), sql)
        case "rate-limit":
            return dialect.too_many_queries(sql)
        case "403" | "429":
            return web_page("Refused", "Access is denied.", int(fault))
        case "503":
            return web_page("Unavailable", "No server is available to handle this request.", 503)
        case "url-too-long":
            return url_too_long()
        case _:
            return Reply("")
