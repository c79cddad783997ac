"""Tables III and IV: a data set's more relevant half of the features is made privileged."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from distributed import Client

from lupi_catalogs import Cleaning, clean_numbers, open_table
from lupi_catalogs.outputs.atomic import replacing
from lupi_core.protocol.privileged_selection import by_relevance
from lupi_core.protocol.splits import held_out
from lupi_core.protocol.variants import PAPER_EIGHT
from lupi_core.seeds import seed_from
from lupi_flows.cluster.progress import Progress
from lupi_flows.errors import LupiError
from lupi_flows.reproduce.comparison import Tables, find_data
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study

# As printed, in the order of PAPER_EIGHT and of FEWER_VARIANTS.
TABLE_III = {
    "iris": [0.22, 0.16, 0.17, 0.18, 0.18, 0.45, 0.39, 0.41],
    "pima": [0.35, 0.30, 0.30, 0.33, 0.31, 0.37, 0.35, 0.35],
    "abalone": [0.45, 0.42, 0.43, 0.43, 0.44, 0.50, 0.48, 0.47],
}
TABLE_IV = {"iris": [0.22, 0.201, 0.204], "pima": [0.35, 0.34, 0.35], "abalone": [0.45, 0.43, 0.45]}
FEWER_VARIANTS, FEWER_SHARE = ["gmlvq", "it-tb", "mf-tb"], 0.6


def reproduce_uci(
    data: Path, out: Path, settings: StudySettings, client: Client, progress: Progress
) -> Tables:
    sources = {name: find_data(data, "uci", name) for name in TABLE_III}
    third = [{"variant": variant} for variant in PAPER_EIGHT]
    fourth = [{"variant": variant} for variant in FEWER_VARIANTS]
    divisions = []
    for name, source in sources.items():

        def named(step: str, done: int, total: int, name: str = name) -> None:
            progress(f"{name}: {step}", done, total)

        table = out / f"divided-{name}.parquet"
        features, privileged = _divide_features(name, source, table, settings.seed)
        columns = {"label": "class", "features": features, "privileged": privileged}
        wanted = settings.model_copy(update={**columns, "variants": PAPER_EIGHT})
        summary = run_study(table, out / name, wanted, client, named)
        curve = {"spectra_curve": [FEWER_SHARE], "tune_curves": True, "controls": False}
        wanted = wanted.model_copy(update={**curve, "variants": FEWER_VARIANTS})
        fewer = run_study(table, out / f"{name}-fewer", wanted, client, named)

        marks = {"helped": " helped", "hurt": " hurt"}
        for row, printed in zip(third, TABLE_III[name], strict=True):
            mark = marks.get(summary.verdicts.get(row["variant"], ""), "")
            row[name] = (
                f"{summary.variants[row['variant']].by('error').mean:.3f}{mark} ({printed:.2f})"
            )
        for row, point, printed in zip(fourth, fewer.curves, TABLE_IV[name], strict=True):
            row[name] = f"{point.score.mean:.3f} ({printed:g})"
        divisions.append(
            {"data": name, "features": ",".join(features), "privileged": ",".join(privileged)}
        )
    return {
        "Features, divided by relevance in one 75% sample, as in the paper": divisions,
        "Table III: our error, any verdict, and (the paper's error)": third,
        "Table IV: the same with privileged data for 60% of the rows": fourth,
    }


def _divide_features(
    name: str, source: Path, target: Path, seed: int
) -> tuple[list[str], list[str]]:
    """Write the table as numbers and a class, and return the less and the more relevant half."""
    opened = open_table(source)
    table = pa.Table.from_batches(list(opened.batches(opened.columns))).combine_chunks()
    *names, last = table.column_names
    columns, classes = {column: table[column] for column in names}, table[last].to_numpy()
    if name == "abalone":
        sex, rings = opened.resolve(["sex", "rings"])
        columns[sex] = pc.index_in(table[sex], pa.array(["I", "F", "M"]))
        classes = np.array(["1-8", "9-10", "11+"])[np.digitize(table[rings].to_numpy(), [9, 11])]
    values, bad = clean_numbers(
        pa.table(columns).combine_chunks().to_batches()[0], names, Cleaning()
    )
    if bad:
        raise LupiError(
            f"{source} has missing values in {next(iter(bad))[0]}; the original has none"
        )
    with replacing(target) as temporary:
        pq.write_table(
            pa.table({**dict(zip(names, values.T, strict=True)), "class": classes}), temporary
        )

    # As in the paper, one random 75% of the rows defines the problem for all splits.
    codes = np.unique(classes, return_inverse=True)[1]
    chosen = ~held_out(codes, 0.25, seed_from(seed, "division"))
    ranked = [names[place] for place in by_relevance(values[chosen], codes[chosen], seed)]
    return ranked[len(names) // 2 :], ranked[: len(names) // 2]
