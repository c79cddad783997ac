"""`lupi train` on hubble_class with spectra, against CatBoost's five folds and final fit."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.command import Cost, judge, run_lupi, run_python
from benchmarks.surveys import DATA, SDSS, SDSS_SPECTRA
from lupi_flows.report.summary import Summary
from lupi_flows.study.outputs import read_summary

TABLE = DATA / "galaxies/sdss_clean.parquet"
CATBOOST = """
import sys, pandas
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

table = pandas.read_parquet(sys.argv[1]).dropna(subset="hubble_class")
X, y = table[sys.argv[2].split()], table["hubble_class"]
model = CatBoostClassifier(verbose=False, allow_writing_files=False)
folds = StratifiedKFold(5, shuffle=True, random_state=0)
p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
model.fit(X, y)
open(sys.argv[3], "w").write(str(log_loss(y, p)))
"""


def train(table: Path, *flags: object, privileged: str = SDSS_SPECTRA) -> tuple[Cost, Summary]:
    """Train on hubble_class in a new folder, so that no stored fit is used."""
    with tempfile.TemporaryDirectory() as out:
        columns = ["--label", "hubble_class", "--privileged", privileged.replace(" ", ",")]
        columns += [] if "--features" in flags else ["--features", SDSS.replace(" ", ",")]
        return run_lupi("train", table, *columns, *flags, "--out", out), read_summary(out)


def main() -> None:
    print("Training and scoring on hubble_class, as whole processes")
    # The first run also compiles whatever is not cached.
    losses = {train(TABLE, "--workers", 1)[1].model.log_loss}
    runs = [train(TABLE) for _ in range(3)]
    losses |= {summary.model.log_loss for _, summary in runs}
    assert len(losses) == 1, "the result depends on where the fits ran"
    ours = sorted(cost for cost, _ in runs)[1]
    print(f"  lupi, report included, the median of 3: {ours}; log loss {losses.pop():.4f}")
    judge("wall time over CPU time", ours.seconds / ours.cpu_seconds, 0.65)
    if not find_spec("catboost"):
        print("Skipped: CatBoost is not installed; pip install -e '.[bench]'")
        return
    with tempfile.NamedTemporaryFile("r") as loss:
        peer = run_python("-c", CATBOOST, TABLE, SDSS, loss.name)
        print(f"  default CatBoost: {peer}; log loss {float(loss.read()):.4f}")
    judge("CPU time over CatBoost's", ours.cpu_seconds / peer.cpu_seconds, 0.4)


if __name__ == "__main__":
    main()
