"""Asking for the objects of a list: by upload where the service allows it, or else in batches."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.spatial import KDTree

from lupi_catalogs.archives.pages import Pages
from lupi_catalogs.errors import ArchiveUnavailable, CatalogError
from lupi_catalogs.formats.opening import open_table
from lupi_catalogs.recipe.cleaning import Floats
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.tables.angles import Positions, ra_dec
from lupi_catalogs.tables.fields import described
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.positions import find_position
from lupi_catalogs.tap import adql
from lupi_catalogs.tap.client import Client, Columns
from lupi_catalogs.tap.settings import LIST_POSITION

logger = logging.getLogger(__name__)

# How many go in one upload, which a direct request may limit to 500 kB, and in one statement.
_IDS, _POSITIONS = (5000, 500), (2500, 50)
_LIST = f"TAP_UPLOAD.{adql.UPLOAD}"


def by_ids(client: Client, columns: Columns, ids: pa.Array) -> list[Path]:
    def fetch(batch: Sequence[Any]) -> list[Path]:
        if client.uploads:
            among = f"{client.key} IN (SELECT lupi_id FROM {_LIST})"
            return client.fetch(columns, among, {"lupi_id": list(batch)})
        return client.fetch(columns, f"{client.key} IN ({', '.join(map(adql.literal, batch))})")

    return _in_batches(client, "IDs", ids.drop_null().unique().sort().to_pylist(), fetch, *_IDS)


def near(
    client: Client, vectors: Floats, radius: float, names: Sequence[str] | None
) -> tuple[pa.Array, pa.Table]:
    """Give the IDs of all objects within `radius` arcseconds of a place, and each place's nearest.

    The service is asked for a little more, and the distances are measured here, so that every
    service gives the same objects.
    """
    if not (names := names or find_position(client.probe([]).schema)):
        raise CatalogError(f"{client.table} has no ra and dec; name its columns with --position")
    columns, position = client.probe(names), list(map(adql.column, names))
    wider = (1.001 * radius + 0.001) / 3600

    def fetch(batch: Sequence[Any]) -> list[Path]:
        if client.uploads and client.geometry:
            upload = {"lupi_ra": [ra for ra, _ in batch], "lupi_dec": [dec for _, dec in batch]}
            cone = adql.cone(position, "lupi_ra", "lupi_dec", wider)
            return client.fetch(columns, cone, upload, f"{client.table}, {_LIST}")
        shape = adql.cone if client.geometry else adql.box
        shapes = (shape(position, ra, dec, wider) for ra, dec in batch)
        return client.fetch(columns, " OR ".join(shapes))

    placed, places = np.isfinite(vectors).all(axis=1), ra_dec(vectors)
    sizes = _POSITIONS if client.geometry else (_POSITIONS[1],) * 2
    distinct = np.unique(places[placed], axis=0).tolist()
    files = _in_batches(client, "Positions", distinct, fetch, *sizes)
    found = Pages(files, columns.schema, columns.key).read()
    if not len(found):
        raise CatalogError(f"{client.table} has no row within {radius:g} arcseconds of a position")
    ids = exact_ids(found[columns.key], columns.key)
    served = Positions(open_table(found), found.column_names[-2:], Cleaning())
    theirs, ours = served.all_vectors(), vectors[placed]
    nearest, arcseconds = np.zeros(len(places), np.intp), np.full(len(places), np.inf)
    nearest[placed], arcseconds[placed] = _nearest(ours, theirs)
    alone = arcseconds > radius
    matches = {
        pa.field(columns.key, ids.type): ids.take(pa.array(nearest, mask=alone)),
        described("separation", pa.float64(), "arcsec", ""): pa.array(arcseconds, mask=alone),
    }
    for name, angles in zip(LIST_POSITION, places.T, strict=True):
        matches[described(name, pa.float64(), "deg", "ICRS")] = pa.array(angles, mask=~placed)
    within = _nearest(theirs, ours)[1] <= radius
    return pc.filter(ids, within), pa.table([*matches.values()], schema=pa.schema([*matches]))


def _nearest(vectors: Floats, among: Floats) -> tuple[Any, Floats]:
    chords, places = KDTree(among).query(vectors)
    return places, np.degrees(2 * np.arcsin(chords / 2)) * 3600


def _in_batches(
    client: Client,
    step: str,
    items: list[Any],
    fetch: Callable[[Sequence[Any]], list[Path]],
    uploaded: int,
    written: int,
) -> list[Path]:
    files, done = [], 0
    while batch := items[done : done + (uploaded if client.uploads else written)]:
        try:
            files += fetch(batch)
        except CatalogError as error:
            # Some services offer uploads, and refuse them for their largest tables.
            if not client.uploads or isinstance(error, ArchiveUnavailable):
                raise
            logger.info("%s; asking without an upload.", error)
            client.uploads = False
            continue
        done += len(batch)
        client.progress(step, done, len(items))
    return files
