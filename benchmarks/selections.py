"""Real tables whose labels are hidden by a simulated selection."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.surveys import DATA, SDSS

SELECTIONS = ("none", "mix", "bright", "bright and mix", "bright and colour")
ROWS = 9_000
_COLOURS = {f"{a}_{b}": f"{a} - {b}" for a, b in zip("ugri", "griz", strict=True)}


class Survey(NamedTuple):
    """A table with the column `kind`, and the columns that select its labels."""

    table: pd.DataFrame
    features: list[str]
    magnitude: str
    colour: str  # an expression


def survey(name: str) -> Survey:
    if name == "candels":
        table = pd.read_parquet(DATA / "others/candels_goodsn.parquet")
        bands = list(table.filter(regex="^(KPNO_U|LBC_U|ACS_)"))
        colour = "ACS_F606W_mag - ACS_F775W_mag"
        return Survey(table.assign(kind=table["label"]), bands, "ACS_F775W_mag", colour)
    if name == "hubble_class":
        table = pd.read_parquet(DATA / "galaxies/sdss_clean.parquet").dropna(subset=name)
        return Survey(table.assign(kind=table[name]), SDSS.split(), "mag_r", "g_r")
    file, _, by_class = name.partition(" ")
    table = pd.read_parquet(DATA / f"redshifts/{file}.parquet")
    table = table.assign(**{colour: table.eval(text) for colour, text in _COLOURS.items()})
    if by_class:
        return Survey(table.assign(kind=table["class"]), ["i", *_COLOURS], "i", "g_r")
    edge, band = {"vipers": (0.8, "i"), "sdss_main": (0.13, "r")}[file]
    kind = np.where(table["redshift"] > edge, "far", "near")
    return Survey(table.assign(kind=kind), [band, *_COLOURS], band, "g_r")


def selected(whole: Survey, selection: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows that keep their labels, and the others."""
    rng = np.random.default_rng([seed, SELECTIONS.index(selection)])
    table = whole.table.sample(min(ROWS, len(whole.table)), random_state=rng)
    rank, colour = (table.eval(column).rank(pct=True) for column in (whole.magnitude, whole.colour))
    chance = 0.25
    if "colour" in selection:
        chance = _bright(0.6 * rank) * np.where(colour > 0.5, 1, 0.2)
    elif "bright" in selection:
        chance = _bright(rank)
    labelled = rng.random(len(table)) < chance
    others = ~labelled
    if "mix" in selection:
        thinned = table["kind"].value_counts().index[seed % 2]  # either of the two commonest
        others &= (table["kind"] != thinned) | (rng.random(len(table)) < 0.25)
    return table[labelled], table[others]


def _bright(rank: pd.Series) -> pd.Series:
    return 0.03 + 0.77 * expit((0.25 - rank) / 0.08)
