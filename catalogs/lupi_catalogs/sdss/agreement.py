"""Whether a catalogue's galaxies were chosen for how well their voters agreed."""

from pathlib import Path

from lupi_catalogs.building.manifest import read_manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.parquet import CATALOG_FILE


def agreement_cut_warning(source: str | Path) -> str | None:
    """Say why vote shares learned from a catalogue would mislead, if they would.

    Parameters
    ----------
    source : str or Path
        A catalogue's folder or its `catalog.parquet`. Any other table gets no warning.

    Returns
    -------
    str or None
        The warning, if the catalogue left out galaxies whose votes disagree.

    Examples
    --------
    >>> agreement_cut_warning("votes.csv") is None
    True
    """
    path = Path(source).expanduser()
    try:
        manifest = read_manifest(path.parent if path.name == CATALOG_FILE else path)
    except CatalogError:
        return None
    if not (lost := manifest.lost.get("votes disagree")):
        return None
    return (
        f"this catalogue holds {manifest.rows:,} galaxies whose votes agree and left out {lost:,} "
        "others, so a model of its vote shares will be overconfident and its errors too low; "
        "build it with cuts.keep_unlabelled = true"
    )
