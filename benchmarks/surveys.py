"""The real tables that the learning benchmark uses, and their fixed splits."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

DATA = Path(os.environ.get("LUPI_TEST_DATA", Path(__file__).parents[2] / "shared")) / "data"

SDSS = "u_g g_r r_i i_z axis_ratio sersic_g sersic_r mu_g mag_r concentration"
SDSS_SPECTRA = "v_disp sigma log_sfr log_ssfr log_mass"
BANERJI = (
    "model_g_r model_r_i deVAB_i expAB_i lnLExp_i lnLDeV_i lnLStar_i concentration_i mRrCc_i "
    "mE1_i mCr4_i"
)
# File, label, and patterns for the names of the features and of the privileged columns.
TABLES = {
    "zoo_class": ("galaxies/sdss_clean.parquet", "zoo_class", SDSS, SDSS_SPECTRA),
    "hubble_class": ("galaxies/sdss_clean.parquet", "hubble_class", SDSS, SDSS_SPECTRA),
    "gz1_banerji": ("galaxies/gz1_banerji.parquet", "label", BANERJI, ""),
    "agn_eboss": (
        "others/agn_eboss.parquet",
        "label",
        "u_g g_r r_i i_z",
        "redshift O3_Hb O2_Hb sigma_o3",
    ),
    "candels": (
        "others/candels_goodsn.parquet",
        "label",
        "KPNO_U_mag LBC_U_mag ACS_.*",
        "WFC3_.* MOIRCS_K_mag CFHT_Ks_mag",
    ),
}
VOTE_FEATURES = "mag_. u_g g_r r_i i_z deVRad_r deVAB_r expRad_r expAB_r"


class Rows(NamedTuple):
    """Features, class indices and privileged columns."""

    X: np.ndarray
    y: np.ndarray
    privileged: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(*(part[rows] for part in self))


def _columns(table: pd.DataFrame, patterns: str) -> np.ndarray:
    names = [name for p in patterns.split() for name in table.filter(regex=f"^{p}$")]
    return table[names].to_numpy(float)


def split(rows: Rows, seed: int = 0) -> tuple[Rows, Rows]:
    """Return three quarters of the rows for training, and the rest for testing."""
    train, test = train_test_split(np.arange(len(rows.y)), stratify=rows.y, random_state=seed)
    return rows.take(train), rows.take(test)


def survey(name: str) -> tuple[Rows, Rows]:
    """Return a table's training rows and test rows."""
    file, label, features, privileged = TABLES[name]
    table = pd.read_parquet(DATA / file).dropna(subset=label)
    y = np.unique(table[label], return_inverse=True)[1]
    return split(Rows(_columns(table, features), y, _columns(table, privileged)))


def votes() -> tuple[np.ndarray, np.ndarray]:
    """Return the features of gz1_votes, and its shares of elliptical and spiral."""
    table = pd.read_parquet(DATA / "galaxies/gz1_votes.parquet")
    table = table[table.p_el_debiased + table.p_cs_debiased > 0]
    shares = _columns(table, "p_el_debiased p_cs_debiased")
    return _columns(table, VOTE_FEATURES), shares / shares.sum(axis=1, keepdims=True)


def other_fields() -> dict[str, Rows]:
    """Return tables from outside astronomy, which have no privileged columns."""
    pima, abalone = (pd.read_csv(DATA / f"uci/{name}.csv") for name in ("pima", "abalone"))
    shells = pd.get_dummies(abalone.drop(columns="rings"))
    tables = {
        "pima": (pima.iloc[:, :-1], pima.iloc[:, -1]),
        "abalone": (shells, np.digitize(abalone["rings"], [9, 11])),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
    }
    return {
        name: Rows(np.asarray(X, float), np.asarray(y), np.empty((len(y), 0)))
        for name, (X, y) in tables.items()
    }


def draw(rows: Rows, n_labels: int, seed: int, n_rows: int = 5000) -> tuple[Rows, np.ndarray]:
    """Return random rows, and their labels with -1 for all but the first `n_labels`.

    Every class has at least two labels.
    """
    order = np.random.default_rng(seed).permutation(len(rows.y))
    first = np.concatenate([order[rows.y[order] == c][:2] for c in np.unique(rows.y)])
    missing = np.setdiff1d(first, order[: n_labels - len(first)])
    rest = order[~np.isin(order, missing)]
    drawn = rows.take(np.concatenate([missing, rest])[:n_rows])
    return drawn, np.where(np.arange(len(drawn.y)) < n_labels, drawn.y, -1)
