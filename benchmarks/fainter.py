"""Train on the brighter half of a table, and test on the fainter half.

python -m benchmarks.fainter TABLE LABEL FEATURES PRIVILEGED, where the table has mag_r
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingClassifier

from lupi_core.evaluation.scores import calibration_error, reliability
from lupi_flows.cluster import ClusterSettings, connect
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study


def main(path: str, label: str, features: str, privileged: str) -> None:
    table, names = pq.read_table(path), features.split(",")
    median = np.median(table.filter(table[label].is_valid())["mag_r"])
    bright = table.filter(pc.field("mag_r") <= median)
    faint = table.filter((pc.field("mag_r") > median) & pc.field(label).is_valid())
    settings = StudySettings(
        label=label,
        features=names,
        privileged=privileged.split(","),
        variants=["best"],
        controls=False,
        splits=3,
    )
    with tempfile.TemporaryDirectory() as name, connect(ClusterSettings()) as client:
        folder = Path(name)
        pq.write_table(bright, folder / "bright.parquet")
        pq.write_table(faint, folder / "faint.parquet")
        at_home = run_study(folder / "bright.parquet", folder, settings, client).model
        model, out = folder / "model.lupi", folder / "labels.parquet"
        found = run_predict(model, folder / "faint.parquet", out, PredictSettings(), client)
        labels = pq.read_table(out)

    right = labels["label"].to_numpy() == faint[label].to_numpy()
    confidence = np.max([labels[f"p_{name}"] for name in found.labels], axis=0)
    taught = bright.filter(bright[label].is_valid())
    trees = HistGradientBoostingClassifier(random_state=0)
    trees.fit(np.column_stack(taught.select(names).columns), taught[label].to_numpy())
    trees_error = 1 - trees.score(
        np.column_stack(faint.select(names).columns), faint[label].to_numpy()
    )
    calibration = calibration_error(reliability(confidence, right))
    print(f"{label}, divided at mag_r = {median:.2f}: error and calibration error")
    print(f"  best, bright test rows  {at_home.error:.2%}  {at_home.calibration_error:.3f}")
    print(f"  best, fainter half      {1 - right.mean():.2%}  {calibration:.3f}")
    print(f"  trees, fainter half     {trees_error:.2%}")
    print(f"  {found.unfamiliar / found.rows:.1%} unfamiliar, {len(found.warnings)} warning(s)")


if __name__ == "__main__":
    main(*sys.argv[1:])
