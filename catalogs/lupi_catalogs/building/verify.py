"""Checking that a catalogue is what its manifest says."""

from pathlib import Path

from lupi_catalogs.building.contents import summarise
from lupi_catalogs.building.folder import settle
from lupi_catalogs.building.manifest import Manifest, read_manifest
from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.tables.parquet import CATALOG_FILE


def verify_catalog(folder: Path) -> list[str]:
    """Check a catalogue's checksums, schema and counts, and list what is wrong, if anything.

    Parameters
    ----------
    folder : pathlib.Path
        A catalogue.

    Returns
    -------
    list of str
    """
    folder = Path(folder)
    settle(folder)
    manifest = read_manifest(folder)
    problems = []
    for name, expected in manifest.files.items():
        if not (folder / name).is_file():
            problems.append(f"{name} is missing")
        elif checksum(folder / name) != expected:
            problems.append(f"{name} has changed since it was written")
    if (accounted := manifest.rows + sum(manifest.lost.values())) != manifest.candidates:
        problems.append(f"rows and losses add up to {accounted:,}, not {manifest.candidates:,}")
    try:
        with reading(CATALOG_FILE):
            return problems + _table_problems(folder / CATALOG_FILE, manifest)
    except CatalogError as error:
        return [*problems, str(error)]


def _table_problems(file: Path, manifest: Manifest) -> list[str]:
    found = summarise(file)
    problems = [
        f"column {name} is {found['columns'].get(name, 'absent')}, "
        f"but the manifest says {manifest.columns.get(name, 'absent')}"
        for name in manifest.columns | found["columns"]
        if manifest.columns.get(name) != found["columns"].get(name)
    ]
    problems += [
        f"{entry} is {found[entry]}, but the manifest says {getattr(manifest, entry)}"
        for entry in ("rows", "classes", "simulated", "content_hash")
        if found[entry] != getattr(manifest, entry)
    ]
    return problems
