"""The simulated releases, and SkyServer's rules for the SQL that they accept."""

import re

import duckdb
import numpy as np
import pyarrow as pa
import sqlglot
from sqlglot import exp

from lupi_catalogs.sandbox.measurements import draw_imaging, draw_positions, draw_spectra
from lupi_catalogs.sandbox.sky import Columns, Sky, draw_votes

_LONGEST_STATEMENT = 8000


class StatementRefused(Exception):
    """SkyServer's own check of a statement failed, before the database saw it."""


class SqlError(Exception):
    """The database could not run a statement."""


class Database:
    """DR7 and the later releases, each with only tables and columns that the real one has."""

    def __init__(self, sky: Sky, rng: np.random.Generator) -> None:
        config = {"threads": "1", "enable_external_access": "false"}
        self._dr7, self._later = (duckdb.connect(config=dict(config)) for _ in range(2))
        self._tables: dict[bool, set[str]] = {True: set(), False: set()}
        ids, everyone = sky.ids, np.ones(len(sky), np.bool)
        dr7, dr8, spec = ids["dr7objid"], ids["dr8objid"], ids["specobjid"]
        position, imaging = draw_positions(sky, rng), draw_imaging(sky, rng)
        # As in the archive, a few objects have no match in DR8, and a few no MPA-JHU row.
        matched = rng.random(len(sky)) > 0.004
        measured = sky.has_spectrum & (rng.random(len(sky)) > 0.04)

        self._add(7, "PhotoObjAll", everyone, {"objID": dr7, **position, **imaging})
        plates = {"plate": ids["plate"], "mjd": ids["mjd"], "fiberID": ids["fiber"]}
        for table in ("SpecObjAll", "SpecObj"):
            self._add(7, table, sky.has_spectrum, {"bestObjID": dr7, **plates})

        del imaging["texture_i"]
        # DR8 reduced the images again.
        for band in "ugriz":
            old = imaging[f"dered_{band}"]
            change = rng.normal(0, 0.01, len(sky)).astype(np.float32)
            imaging[f"dered_{band}"] = np.where(old > 0, old + change, old)
        self._add(8, "PhotoObjAll", matched, {"objID": dr8, **position, **imaging})
        self._add(8, "PhotoObjDR7", matched, {"dr7objID": dr7, "dr8objID": dr8})
        self._add(8, "SpecDR7", sky.has_spectrum, {"specObjID": spec, "dr7ObjID": dr7})

        votes = draw_votes(sky, rng) | {name: x.astype(np.float32) for name, x in position.items()}
        votes |= {"dr7objid": dr7, "objid": dr8 * matched, "specobjid": spec * sky.has_spectrum}
        self._add(8, "zooSpec", sky.among("sample", "unclear"), votes)
        self._add(8, "zooNoSpec", sky.among("no spectrum"), votes)
        votes["nvote_tot"] = votes.pop("nvote") + rng.integers(0, 20, len(sky))
        self._add(8, "zooVotes", sky.among("sample", "unclear", "no spectrum"), votes)

        spectra = draw_spectra(sky, rng)
        spectra["galSpecInfo"] |= {
            "plateid": ids["plate"],
            "mjd": ids["mjd"],
            "fiberid": ids["fiber"],
        }
        for table in list(spectra):
            self._add(8, table, measured, {"specObjID": spec, **spectra.pop(table)})

    def run(self, sql: str, release: int, row_limit: int) -> pa.Table:
        statement = _checked(sql.strip(), row_limit)
        for table in statement.find_all(exp.Table):
            if table.name.lower() not in self._tables[release == 7]:
                raise SqlError(f"Invalid object name '{table.name or table.sql()}'.")
        try:
            with (self._dr7 if release == 7 else self._later).cursor() as cursor:
                return pa.table(cursor.sql(statement.sql("duckdb", copy=False)))
        except duckdb.Error as error:
            column = re.search(r'column (?:named )?"(\w+)"', str(error))
            reason = f"Invalid column name '{column[1]}'." if column else str(error)
            raise SqlError(reason.splitlines()[0]) from error

    def _add(self, release: int, name: str, rows: np.ndarray, columns: Columns) -> None:
        table = pa.table({column: values[rows] for column, values in columns.items()})
        (self._dr7 if release == 7 else self._later).from_arrow(table).create(name)
        self._tables[release == 7].add(name.lower())


def _checked(sql: str, row_limit: int) -> exp.Select:
    if not re.match(r"select\b", sql, re.IGNORECASE):
        raise StatementRefused(f"error: must be a select statement: {sql}")
    top = re.match(r"select\s+(?:distinct\s+)?top\b\s*(\d*)", sql, re.IGNORECASE)
    if top and (not top[1] or int(top[1]) > row_limit):
        raise StatementRefused(f"error: limit is  top {row_limit} {sql}")
    # SkyServer mangles each of these before it runs a statement.
    if mangled := re.search(r";|[^(\s]\s*\bselect\b|\b(sp|xp|fn|ms|dt)_", sql, re.IGNORECASE):
        raise SqlError(f"Incorrect syntax near '{mangled[0]}'.")
    try:
        statement = sqlglot.parse_one(sql[:_LONGEST_STATEMENT], read="tsql")
    except sqlglot.errors.SqlglotError as error:
        raise SqlError("Incorrect syntax.") from error
    if not isinstance(statement, exp.Select) or statement.args.get("into"):
        raise SqlError("Incorrect syntax.")
    # With no TOP, the row limit is put in without a word.
    return statement if top else statement.limit(row_limit, copy=False)
