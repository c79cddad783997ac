"""Whether a study says that shuffled spectra helped, on a real table."""

import logging
from collections import Counter

import pandas as pd

import lupi
from benchmarks.surveys import DATA, TABLES
from lupi_flows.cluster import ClusterSettings, connect


def survey(name: str) -> tuple[pd.DataFrame, dict]:
    """Return a table, and the arguments that name its columns."""
    file, label, *patterns = TABLES[name]
    table = pd.read_parquet(DATA / file)
    features, privileged = (
        [column for pattern in each.split() for column in table.filter(regex=f"^{pattern}$")]
        for each in patterns
    )
    return table, {"label": label, "features": features, "privileged": privileged}


def false_alarms(studies: int = 40, rows: int = 800) -> None:
    table, columns = survey("agn_eboss")
    verdicts: Counter[str] = Counter()
    with connect(ClusterSettings()) as client:
        for seed in range(studies):
            sample = table.sample(rows, random_state=seed)
            spectra = sample[columns["privileged"]].sample(frac=1, random_state=seed).to_numpy()
            sample[columns["privileged"]] = spectra
            settings = {"label_curve": [30, 100], "splits": 5, "folds": 2, "seed": seed}
            found = lupi.study(sample, **columns, variants=["best"], client=client, **settings)
            said = {*found.summary.verdicts.values(), *(p.verdict for p in found.summary.curves)}
            verdicts.update(said & {"helped", "hurt"})
    print(f"{studies} studies of {rows} agn_eboss rows with shuffled spectra, at any point:")
    print(f"  helped in {verdicts['helped']}, hurt in {verdicts['hurt']}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    false_alarms()
