"""How often the verdict is right, on simulated problems whose answer is known."""

import logging
import tempfile
from collections import Counter
from pathlib import Path

from lupi_flows.cluster import ClusterSettings, connect
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from tests.problems import hidden_subspace, write_problem

ROWS = 800


def main() -> None:
    logging.disable(logging.WARNING)
    print(f"The paper's eight, untuned, on simulated problems of {ROWS} rows")
    with connect(ClusterSettings()) as client:
        for name, informative, problems in (("a hidden subspace", True, 5), ("noise", False, 20)):
            helped, studies = Counter(), 0
            for seed in range(problems):
                with tempfile.TemporaryDirectory() as folder:
                    table = Path(folder, "t.parquet")
                    columns = write_problem(
                        table, *hidden_subspace(ROWS, seed, informative=informative)
                    )
                    settings = StudySettings(**columns, seed=seed, tune=False)
                    verdicts = run_study(table, folder, settings, client, report=False).verdicts
                helped.update(variant for variant, found in verdicts.items() if found == "helped")
                studies += "helped" in verdicts.values()
            print(f"  Z shows {name}: helped in {studies} of {problems}, {dict(helped)}")


if __name__ == "__main__":
    main()
