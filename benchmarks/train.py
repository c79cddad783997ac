"""`lupi train` on hubble_class with spectra, against CatBoost's five folds and final fit."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

from benchmarks.command import run_lupi, run_python
from benchmarks.surveys import DATA, SDSS, SDSS_SPECTRA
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


def main() -> None:
    if not find_spec("catboost"):
        print("Skipped: CatBoost is not installed; pip install -e '.[bench]'")
        return
    columns = ["--label", "hubble_class", "--features", SDSS.replace(" ", ",")]
    columns += ["--privileged", SDSS_SPECTRA.replace(" ", ",")]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The first run compiles whatever is not cached.
        run_lupi("train", TABLE, *columns, "--where", "ra < 20", "--out", folder / "warm")
        ours = run_lupi("train", TABLE, *columns, "--out", folder / "model")
        peer = run_python("-c", CATBOOST, TABLE, SDSS, folder / "loss.txt")
        losses = read_summary(folder / "model").model.log_loss, (folder / "loss.txt").read_text()
    print("Training and scoring on hubble_class, as whole processes")
    print(f"  lupi, report included: {ours}; log loss {losses[0]:.4f}")
    print(f"  default CatBoost:      {peer}; log loss {float(losses[1]):.4f}")
    print(f"  {ours.cpu_seconds / peer.cpu_seconds:.2f}x its CPU time")


if __name__ == "__main__":
    main()
