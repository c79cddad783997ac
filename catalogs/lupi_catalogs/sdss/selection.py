"""Deciding which galaxies a catalogue is about, with their votes and their other identifiers."""

from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.archives.pages import Pages, first_of_each
from lupi_catalogs.sdss.archive.fetcher import Fetcher
from lupi_catalogs.sdss.archive.queries import Source
from lupi_catalogs.sdss.columns.identifiers import spec_obj_id
from lupi_catalogs.sdss.columns.votes import FRACTIONS, labels
from lupi_catalogs.sdss.id_list import ID_KINDS
from lupi_catalogs.sdss.sampling import RandomSample
from lupi_catalogs.sdss.settings import Cuts

_OBJECT_SCHEMA = pa.schema(
    [
        *((name, pa.int64()) for name in (*ID_KINDS, "nvote")),
        *((n, pa.float64()) for n in FRACTIONS),
    ]
)


@dataclass(frozen=True)
class Census:
    """The rows of the votes table that are left after each cut."""

    n_all: int
    n_voted: int
    n_sampled: int
    n_ids: int

    @property
    def lost(self) -> dict[str, int]:
        return {
            "too few votes": self.n_all - self.n_voted,
            "votes disagree": self.n_voted - self.n_sampled,
            "repeated galaxy": self.n_sampled - self.n_ids,
        }


def cut_votes(votes: pa.Table, cuts: Cuts, random: RandomSample) -> tuple[pa.Table, Census]:
    """Do to a file of votes what the sample's SQL does to the archive's table."""
    voted = sampled = votes
    if not cuts.keep_unlabelled:
        drawn = random.holds(votes)
        voted = votes.filter(pc.or_kleene(drawn, pc.greater_equal(votes["nvote"], cuts.min_votes)))
        sampled = votes.filter(pc.or_(drawn, labels(votes, cuts).is_valid()))
    objects = first_of_each(sampled, "dr7objid")
    return as_objects(objects), Census(len(votes), len(voted), len(sampled), len(objects))


def resolve_ids(ids: pa.Table, fetcher: Fetcher, votes_file: pa.Table | None) -> pa.Table:
    """Find the DR7 objID, then the votes, of each listed ID; what is unknown stays null."""
    sources = fetcher.sources
    zoo = sources.all_votes if votes_file is None else []
    objects = as_objects(ids)
    # Galaxy Zoo's own matches come first, so that a galaxy is linked as it is in a sample.
    for source in [
        *(replace(table, key="dr8objid", one_row_a_key=False) for table in zoo),
        *(replace(table, key="specobjid", one_row_a_key=False) for table in zoo[:1]),
        sources.dr7_of_dr8,
        sources.dr7_of_spectrum,
    ]:
        objects = complete(objects, "dr7objid", source, fetcher)
    for source in zoo:
        objects = complete(objects, "nvote", source, fetcher)
    if votes_file is not None:
        objects = _fill(objects, objects["dr7objid"], as_objects(votes_file), "dr7objid")
    return objects


def complete(objects: pa.Table, column: str, source: Source, fetcher: Fetcher) -> pa.Table:
    """Look up the objects that lack a column, and fill in whatever the source knows of them."""
    keys = pc.if_else(objects[column].is_null(), objects[source.key], None)
    return _fill(objects, keys, read_objects(fetcher.lookup(source, keys)), source.key)


def read_objects(pages: Pages) -> pa.Table:
    rows = pages.read()
    if "plate" in rows.column_names:
        parts = [rows[name].fill_null(0).to_numpy() for name in ("plate", "mjd", "fiber")]
        rows = rows.append_column("specobjid", pa.array(spec_obj_id(*parts), mask=parts[0] <= 0))
    return as_objects(rows)


def as_objects(rows: pa.Table) -> pa.Table:
    """Give the rows every column of an object, null where they have none."""
    columns = {field.name: pa.nulls(len(rows), field.type) for field in _OBJECT_SCHEMA}
    for name in columns.keys() & rows.column_names:
        if name in ID_KINDS:  # The archive writes 0 for "no match".
            columns[name] = pc.if_else(pc.greater(rows[name], 0), rows[name], None)
        else:  # Fractions get their published three decimals, without single precision's noise.
            columns[name] = pc.round(rows[name], 3)
    return pa.table(columns, _OBJECT_SCHEMA)


def _fill(objects: pa.Table, keys: pa.ChunkedArray, rows: pa.Table, key: str) -> pa.Table:
    """Fill each object's nulls from the first row that has its key."""
    matches = rows.take(pc.index_in(keys, rows[key], skip_nulls=True))
    return pa.table({n: pc.coalesce(objects[n], matches[n]) for n in objects.column_names})
