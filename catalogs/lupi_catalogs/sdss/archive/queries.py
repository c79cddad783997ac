"""Every statement sent to SkyServer. Only names written here and validated numbers enter one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pyarrow as pa

from lupi_catalogs.sdss.columns import spectra
from lupi_catalogs.sdss.columns.schema import PHOTOMETRY, catalog_schema
from lupi_catalogs.sdss.columns.votes import FRACTIONS, thresholds
from lupi_catalogs.sdss.sampling import RandomSample
from lupi_catalogs.sdss.settings import CatalogSettings


@dataclass(frozen=True)
class SelectedColumn:
    sql: str
    name: str
    kind: pa.DataType

    def __str__(self) -> str:
        named = self.sql.rpartition(".")[2].lower() == self.name.lower()
        return self.sql if named else f"{self.sql} AS {self.name}"


@dataclass(frozen=True)
class Query:
    sql: str
    release: int
    schema: pa.Schema


@dataclass(frozen=True)
class Source:
    """Columns of the archive, found by the identifier that `key` names among them."""

    title: str
    release: int
    table: str
    key: str
    columns: tuple[SelectedColumn, ...]
    joins: str = ""
    one_row_a_key: bool = True

    def probe(self) -> Query:
        return _select("TOP 1 ", self.columns, f"{self.table}{self.joins}", self.release)

    def lookup(self, keys: Iterable[int]) -> Query:
        # The other IDs settle which row is first where a key has several.
        ties = [c.sql for c in self.columns if c.name in _TIE_BREAKERS and c.name != self.key]
        order = ",".join([self.key_sql, *ties])
        rest = f"{self.table}{self.joins} WHERE {self._among(keys)} ORDER BY {order}"
        return _select("", self.columns, rest, self.release)

    def count(self, keys: Iterable[int]) -> Query:
        rest = f"{self.table} WHERE {self._among(keys)}"
        return _select("", _integers(n="COUNT(*)"), rest, self.release)

    @property
    def key_sql(self) -> str:
        return next(column.sql for column in self.columns if column.name == self.key)

    def _among(self, keys: Iterable[int]) -> str:
        return f"{self.key_sql} IN ({','.join(f'{key:d}' for key in keys)})"


_TIE_BREAKERS = ("dr7objid", "dr8objid", "specobjid", "plate", "mjd", "fiber")


class Sources:
    """The tables that one build's settings lead to."""

    def __init__(self, settings: CatalogSettings) -> None:
        self._settings = settings
        release = settings.release
        self.random = RandomSample()  # Empty until the votes have been counted.
        self.votes = _votes(settings.votes_table, release)
        # zooSpec leaves the galaxies without a spectrum to a table of their own.
        others = [_votes("zooNoSpec", release)] if settings.votes_table == "zooSpec" else []
        self.all_votes = [self.votes, *others]
        self.spectra = _spectra(release)
        self.imaging = _imaging(
            release if settings.imaging_fallback else 7, catalog_schema(settings)
        )

        objects = _integers(dr7objid="dr7objID", dr8objid="dr8objID")
        self.dr7_of_dr8 = Source("DR7 matches", release, "PhotoObjDR7", "dr8objid", objects)
        self.dr8_of_dr7 = replace(
            self.dr7_of_dr8, title="DR8 matches", key="dr7objid", one_row_a_key=False
        )
        matches = _integers(dr7objid="dr7ObjID", specobjid="specObjID")
        self.dr7_of_spectrum = Source("Spectra's objects", release, "SpecDR7", "specobjid", matches)
        if settings.imaging_fallback:
            table, links = "SpecDR7", matches
        else:
            table = "SpecObj"
            links = _integers(dr7objid="bestObjID", plate="plate", mjd="mjd", fiber="fiberID")
        self.spectrum_of_dr7 = Source(
            "Objects' spectra", self.imaging.release, table, "dr7objid", links, one_row_a_key=False
        )

    def total(self) -> Query:
        rest = f"{self.votes.table} WHERE z.dr7objid > 0"
        return _select("", _integers(n="COUNT(*)"), rest, self.votes.release)

    def census(self) -> Query:
        """Count the rows that survive each cut of the sample."""
        voted, sampled = self._conditions()
        counts = _integers(
            n_all="COUNT(*)",
            n_voted=f"COUNT(CASE WHEN {voted} THEN 1 END)",
            n_sampled=f"COUNT(CASE WHEN {sampled} THEN 1 END)",
            n_ids=f"COUNT(DISTINCT CASE WHEN {sampled} THEN z.dr7objid END)",
        )
        return _select("", counts, f"{self.votes.table} WHERE z.dr7objid > 0", self.votes.release)

    def page(self, source: Source, after: int) -> Query:
        """Ask for a source's rows for the next galaxies of the sample, one row a galaxy."""
        columns, tables = source.columns, self.votes.table
        if source != self.votes:
            link = "z.objid" if source.key == "dr8objid" else "z.specobjid"
            columns = (*_integers(dr7objid="z.dr7objid"), *columns)
            tables += f" LEFT JOIN {source.table} ON {source.key_sql} = {link}{source.joins}"
        rest = (
            f"{tables} WHERE {self._conditions()[1]} AND z.dr7objid > {after:d} "
            "ORDER BY z.dr7objid,z.specobjid"
        )
        return _select(f"TOP {self._settings.page_rows:d} ", columns, rest, source.release)

    def _conditions(self) -> tuple[str, str]:
        cuts = self._settings.cuts
        if cuts.keep_unlabelled:
            return "1 = 1", "1 = 1"
        nvote = next(column.sql for column in self.votes.columns if column.name == "nvote")
        voted = f"{nvote} >= {cuts.min_votes:d}"
        agreed = " OR ".join(f"z.{name} >= {low:.6f}" for name, low in thresholds(cuts).items())
        return self.random.or_drawn(voted), self.random.or_drawn(f"{voted} AND ({agreed})")


def _select(top: str, columns: tuple[SelectedColumn, ...], rest: str, release: int) -> Query:
    schema = pa.schema([(column.name, column.kind) for column in columns])
    return Query(f"SELECT {top}{','.join(map(str, columns))} FROM {rest}", release, schema)


def _integers(**sql_by_name: str) -> tuple[SelectedColumn, ...]:
    return tuple(SelectedColumn(sql, name, pa.int64()) for name, sql in sql_by_name.items())


def _plain(alias: str, names: Iterable[str], kind: pa.DataType) -> tuple[SelectedColumn, ...]:
    return tuple(SelectedColumn(alias + name, name, kind) for name in names)


def _votes(table: str, release: int) -> Source:
    nvote = "z.nvote_tot" if table == "zooVotes" else "z.nvote"
    ids = _integers(dr7objid="z.dr7objid", dr8objid="z.objid", specobjid="z.specobjid", nvote=nvote)
    columns = (*ids, *_plain("z.", FRACTIONS, pa.float64()))
    return Source(f"Votes ({table})", release, f"{table} AS z", "dr7objid", columns)


def _imaging(release: int, kept: pa.Schema) -> Source:
    # DR7 takes short URLs, so its query spends no bytes on an alias.
    alias, table, key = (
        ("", "PhotoObjAll", "dr7objid") if release == 7 else ("p.", "PhotoObjAll AS p", "dr8objid")
    )
    wanted = [name for name in PHOTOMETRY if name in kept.names]
    measured = [name for name in wanted if release == 7 or name != "texture_i"]
    columns = (
        SelectedColumn(f"{alias}objID", key, pa.int64()),
        *_plain(alias, ("ra", "dec"), pa.float64()),
        *_plain(alias, measured, pa.float32()),
    )
    return Source(f"DR{release} imaging", release, table, key, columns)


def _spectra(release: int) -> list[Source]:
    """Two queries, so that each fits the shortest URL limit that a server may have."""
    continuum = (
        *_integers(specobjid="i.specObjID"),
        *_plain("i.", spectra.INFO_COLUMNS, pa.float32()),
        *_plain("x.", spectra.INDEX_COLUMNS, pa.float32()),
        *_plain("e.", spectra.EXTRA_COLUMNS, pa.float32()),
    )
    joins = (
        " LEFT JOIN galSpecIndx AS x ON x.specObjID = i.specObjID"
        " LEFT JOIN galSpecExtra AS e ON e.specObjID = i.specObjID"
    )
    lines = (*_integers(specobjid="l.specObjID"), *_plain("l.", spectra.LINE_COLUMNS, pa.float32()))
    return [
        Source("Spectra", release, "galSpecInfo AS i", "specobjid", continuum, joins),
        Source("Emission lines", release, "galSpecLine AS l", "specobjid", lines),
    ]
