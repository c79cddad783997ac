"""What the demo shows on the sandbox's sky, where the truth is known. All of it is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit
from sklearn.metrics import log_loss

from lupi_catalogs import Roles
from lupi_catalogs.outputs.atomic import replacing
from lupi_catalogs.tables.parquet import CATALOG_FILE, with_roles
from lupi_core import TaughtGMLVQ
from lupi_core.inputs import POGSON, colours
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict
from lupi_flows.train.stage import run_train

FEW_LABELS, DRAWS = 20, 4
_LIMITS = {"u": 19.0, "g": 18.0, "r": 17.5, "i": 17.0, "z": 16.5}  # at 5 sigma
_SPECTRA = {"d4000": "d4000_n", "log_sigma": "log_v_disp"}


def shallow_survey(catalog: Path) -> pd.DataFrame:
    """Observe a catalogue's spirals and ellipticals again, so that the faint ones are noisy."""
    rows = pd.read_parquet(catalog / CATALOG_FILE, filters=[("label", "!=", "merger")])
    rows, rng = rows.dropna(subset="dered_u"), np.random.default_rng(0)
    seen = {"objid": rows["dr7objid"], "ra": rows["ra"], "dec": rows["dec"]}
    for band, limit in _LIMITS.items():
        true = rows[f"dered_{band}"]
        error = np.minimum(POGSON / 5 * 10 ** (0.4 * (true - limit)), 0.5)
        seen |= {band: true + rng.normal(0, error), f"{band}_err": error}
    seen |= {name: rows[column] for name, column in _SPECTRA.items()}
    return pd.DataFrame(seen | {"redshift": rows["redshift"], "kind": rows["label"].astype(str)})


def few_labels(survey: pd.DataFrame) -> list[dict[str, str]]:
    """Learn from a few random labels, with and without spectra, and judge on the other rows."""
    X, spectra = colours(survey[[*_LIMITS]].to_numpy()), survey[[*_SPECTRA]].to_numpy()
    truth, (train, test) = survey["kind"].to_numpy(), np.array_split(np.arange(len(X)), 2)
    table = []
    for name, privileged in ("photometry alone", None), ("and the spectra", spectra[train]):
        scores = []
        for seed in range(DRAWS):
            known = np.random.default_rng(seed).permutation(len(train)) < FEW_LABELS
            model = TaughtGMLVQ(unlabelled="", random_state=seed)
            model.fit(X[train], np.where(known, truth[train], ""), privileged=privileged)
            wrong = model.predict(X[test]) != truth[test]
            scores.append([wrong.mean(), log_loss(truth[test], model.predict_proba(X[test]))])
        error, loss = np.mean(scores, axis=0)
        table.append({"taught by": name, "error": f"{error:.1%}", "log loss": f"{loss:.3f}"})
    return table


def bright_labels(survey: pd.DataFrame, file: Path, model: Path, out: Path) -> list[dict[str, str]]:
    """Hide most faint and blue labels, train, and set each stated figure beside the truth."""
    chance = 0.2 + 0.8 * expit((0.3 - survey["r"].rank(pct=True)) / 0.08)
    chance *= 0.4 + 0.6 * (survey["g"] - survey["r"]).rank(pct=True)
    hidden = np.random.default_rng(0).random(len(survey)) > chance
    given = survey.assign(**{name: survey[name].mask(hidden) for name in ("kind", "redshift")})
    table = pa.Table.from_pandas(given, preserve_index=False)
    with replacing(file) as temporary:
        pq.write_table(table.cast(with_roles(table.schema, Roles(simulated=True))), temporary)

    settings = TrainSettings(label="kind", mags={band: f"{band}_err" for band in _LIMITS})
    held_out = run_train(file, model, settings).model
    found = run_predict(model, file, out, PredictSettings(where="kind IS NULL"))
    truth, labels = survey["kind"][hidden].to_numpy(), pd.read_parquet(out)["label"].to_numpy()
    figures = {
        "error": (held_out and held_out.error, found.error, labels != truth),
        "share of spirals": (
            np.mean(survey["kind"][~hidden] == "spiral"),
            found.shares.get("spiral"),
            truth == "spiral",
        ),
    }
    return [
        {
            "figure": name,
            "on the labelled": f"{labelled:.1%}",
            "stated for the rest": str(stated or "withheld"),
            "true of the rest": f"{true.mean():.1%}",
        }
        for name, (labelled, stated, true) in figures.items()
    ]
