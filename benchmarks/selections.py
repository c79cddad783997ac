"""Real tables whose labels are hidden by a simulated selection."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.surveys import DATA, SDSS, VOTE_FEATURES

SURVEYS = ("candels", "vipers", "vipers classes", "sdss_main", "hubble_class")
OTHER_SURVEYS = ("gz1_banerji", "gz1_votes", "jwst", "agn_eboss")
SELECTIONS = ("none", "mix", "bright", "bright and mix", "bright and colour")
OTHER_SELECTIONS = ("limit", "wedge", "equal classes", "80 labels", "30 rows", "faint end")
ROWS = 9_000
_COLOURS = {f"{a}_{b}": f"{a} - {b}" for a, b in zip("ugri", "griz", strict=True)}


class Survey(NamedTuple):
    """A table whose truth is the column `kind`, and the columns that select its labels."""

    table: pd.DataFrame
    roles: dict[str, Any]  # for lupi.train
    magnitude: str
    colour: str  # an expression


@cache
def survey(name: str) -> Survey:
    def read(file: str) -> pd.DataFrame:
        return pd.read_parquet(DATA / f"{file}.parquet")

    def of(table: pd.DataFrame, kind: Any, patterns: str, magnitude: str, colour: str) -> Survey:
        features = [c for pattern in patterns.split() for c in table.filter(regex=f"^{pattern}$")]
        roles = {"label": "kind", "features": features, "magnitude": magnitude}
        return Survey(table.assign(kind=kind).dropna(subset="kind"), roles, magnitude, colour)

    if name == "candels":
        table, colour = read("others/candels_goodsn"), "ACS_F606W_mag - ACS_F775W_mag"
        return of(table, table["label"], "(KPNO_U|LBC_U|ACS_).*", "ACS_F775W_mag", colour)
    if name == "hubble_class":
        table = read("galaxies/sdss_clean")
        return of(table, table[name], SDSS, "mag_r", "g_r")
    if name == "agn_eboss":  # it has no magnitude, so a colour stands in
        table = read("others/agn_eboss")
        return of(table, table["label"], "._.", "r_i", "u_g")
    if name == "gz1_banerji":  # nor has this, but a size
        table = read("galaxies/gz1_banerji")
        return of(table, table["label"], ".*_[ugriz]", "mRrCc_i", "model_g_r")
    if name == "gz1_votes":
        table = read("galaxies/gz1_votes").query("p_el_debiased != p_cs_debiased")
        kind = np.where(table["p_el_debiased"] > table["p_cs_debiased"], "elliptical", "spiral")
        found = of(table, kind, VOTE_FEATURES, "mag_r", "g_r")
        votes = {"elliptical": "p_el_debiased", "spiral": "p_cs_debiased"}
        return found._replace(roles=found.roles | {"label": None, "votes": votes})
    if name == "jwst":
        table = read("redshifts/jwst").eval("faintness = -f277w")
        fluxes = {band: f"{band}_err" for band in table.filter(regex=r"^f\d+.$")}
        table["kind"] = np.where(table["redshift"] > 2, "far", "near")
        return Survey(table, {"label": "kind", "fluxes": fluxes}, "faintness", "f150w / f200w")
    table = read(f"redshifts/{name.split()[0]}")
    table = table.assign(**{colour: table.eval(text) for colour, text in _COLOURS.items()})
    edge, band = (0.13, "r") if name == "sdss_main" else (0.8, "i")
    by_redshift = np.where(table["redshift"] > edge, "far", "near")
    kind = table["class"] if name == "vipers classes" else by_redshift
    return of(table, kind, f"{band} ._.", band, "g_r")


def selected(whole: Survey, selection: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows that keep their labels, and the others."""
    rng = np.random.default_rng([seed, (SELECTIONS + OTHER_SELECTIONS).index(selection)])
    table = whole.table.sample(min(ROWS, len(whole.table)), random_state=rng)
    rank, colour = (table.eval(column).rank(pct=True) for column in (whole.magnitude, whole.colour))
    sizes = table["kind"].value_counts()
    chance = {
        "none": 0.25,
        "mix": 0.25,
        "bright and colour": _bright(0.6 * rank) * np.where(colour > 0.5, 1, 0.2),
        "limit": 0.3 * (rank < 0.85),
        "wedge": np.where((rank < 0.5) & (colour > rank), 0.6, 0.06),
        "equal classes": (min(sizes.min() / 2, 500) / sizes)[table["kind"]].to_numpy(),
        "80 labels": (1.6 - 1.2 * rank) * 80 / len(table),
    }.get(selection, _bright(rank))
    labelled = rng.random(len(table)) < chance
    others = ~labelled & ((rank > 0.7) | (selection != "faint end"))
    if "mix" in selection:
        thinned = sizes.index[seed % 2]  # either of the two commonest
        others &= (table["kind"] != thinned) | (rng.random(len(table)) < 0.25)
    return table[labelled], table[others][: 30 if selection == "30 rows" else None]


def _bright(rank: pd.Series) -> pd.Series:
    return 0.03 + 0.77 * expit((0.25 - rank) / 0.08)
