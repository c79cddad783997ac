"""Whether the figures that `predict` states are true, on real tables with simulated selections.

python -m benchmarks.figures [selections] [unselected] [others] [two_surveys] [noise]
"""

import tempfile
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import lupi
from benchmarks import photometry
from benchmarks import selections as hidden
from benchmarks.learning import show
from benchmarks.sections import run_sections
from benchmarks.surveys import DATA
from lupi_core.evaluation.class_shares import ClassResponse

PURITY = 0.8


def predicted(model: lupi.Labeller, table: pd.DataFrame, **settings: Any) -> tuple[Any, Any]:
    """Return what was stated, and the usable rows' labels beside their true `kind`."""
    with tempfile.TemporaryDirectory() as folder:
        out, settings = f"{folder}/labels.parquet", settings | {"id": "row", "keep": ["kind"]}
        return lupi.predict(model, table, out=out, **settings), pd.read_parquet(out).query(
            "not unusable"
        )


def judged(model: lupi.Labeller, table: pd.DataFrame) -> dict:
    """Compare each figure with the truth. The values are lists, to be pooled over cases."""
    found, rows = predicted(model, table)
    of = {name: rows["kind"] == name for name in model.classes}
    given = {name: rows["label"] == name for name in model.classes}
    pairs = {
        "error": [(found.error, np.mean(rows["label"] != rows["kind"]))] * bool(found.error),
        "shares": [(each, of[name].mean()) for name, each in found.shares.items()],
        "classes": [(each, of[n][given[n]].mean()) for n, each in found.purity.items()]
        + [(each, given[n][of[n]].mean()) for n, each in found.completeness.items()],
    }
    outcome: dict[str, list] = {"withheld": [found.withheld], "reached": [], "given": []}
    outcome["log loss"] = [log_loss(rows)]
    for figure, both in pairs.items():
        both = [(each, truth) for each, truth in both if not np.isnan(truth)]
        outcome[figure] = [each.low <= truth <= each.high for each, truth in both]
        outcome[f"{figure} width"] = [each.high - each.low for each, _ in both]
    for name in model.classes:
        try:
            flagged = predicted(model, table, pure={name: PURITY})[1][f"pure_{name}"]
            outcome["reached"].append(of[name][flagged].mean() >= PURITY)
        except lupi.LupiError:
            flagged = None
        # The truth allows a sample if some threshold gives one with a tenth of the class.
        hits = of[name].to_numpy()[np.argsort(-rows[f"p_{name}"].to_numpy())].cumsum()
        if ((hits >= PURITY * np.arange(1, len(hits) + 1)) & (hits > hits[-1] / 10)).any():
            outcome["given"].append(flagged is not None)
    return outcome


def log_loss(rows: pd.DataFrame) -> float:
    chances = sum(rows.get(f"p_{name}", 0) * (rows["kind"] == name) for name in set(rows["kind"]))
    return -np.log(np.clip(chances, 1e-9, 1)).mean()


def tabulate(cases: pd.DataFrame, *groupings: str) -> None:
    def cells(part: pd.DataFrame) -> list[str]:
        def count(name: str) -> str:
            return f"{sum(part[name].sum())} of {len(part[name].sum())}"

        def cover(name: str) -> str:
            if not part[name].sum():
                return ""
            return (
                f"{np.mean(part[name].sum()):.0%}, {100 * np.mean(part[f'{name} width'].sum()):.1f}"
            )

        return [*map(cover, ("shares", "error", "classes")), *map(count, counted)]

    counted = "reached", "given", "withheld"
    show("", "Shares", "Error", "Purity and completeness", *map(str.capitalize, counted))
    for name, part in [("all", cases), *(pair for by in groupings for pair in cases.groupby(by))]:
        show(name, *cells(part))
    if len(groupings) > 1:
        pairs = cases.groupby(list(groupings))
        for figure in ("shares", "error"):
            name, part = min(pairs, key=lambda pair: np.mean(pair[1][figure].sum() or 1))
            show(f"worst for {figure}: {', '.join(name)}", *cells(part))


def selected_cases(tables: Iterable[str], kinds: Iterable[str], seeds: Iterable[int]) -> Any:
    for seed, name, selection in product(seeds, tables, kinds):
        whole = hidden.survey(name)
        labelled, others = hidden.selected(whole, selection, seed)
        try:
            result = lupi.train(labelled, **whole.roles, seed=seed)
        except lupi.LupiError:  # a class has under three labels
            continue
        yield {"table": name, "selection": selection}, result, others


def selections() -> None:
    """Five tables, selections and seeds: the share of intervals that cover, and their width."""
    cases = []
    for case, result, others in selected_cases(hidden.SURVEYS, hidden.SELECTIONS, range(5)):
        case |= judged(result.model, others)
        adapted = predicted(result.model, others, adapt=True)[1]
        cases.append(case | {"adapted": log_loss(adapted) / case["log loss"][0]})
    tabulate(cases := pd.DataFrame(cases), "selection", "table")
    print("\nLog loss with --adapt, over that without")
    for name, ratios in cases.groupby("selection")["adapted"]:
        changes = f"lower in {(ratios < 1).sum()}", f"higher in {(ratios > 1).sum()}"
        show(name, f"mean {ratios.mean():.3f}", f"most {ratios.max():.3f}", *changes)


def unselected() -> None:
    """With no selection: widths over those of release 0.2.0, and warnings."""
    cases = []
    for case, result, others in selected_cases(hidden.SURVEYS, ["none"], range(11)):
        found, rows = predicted(result.model, others)
        columns = [f"p_{name}" for name in result.model.classes]
        earlier = earlier_shares(result.heldout, rows, columns)
        error = result.summary.model.intervals["error"]
        case["shares"] = sum(s.high - s.low for s in found.shares.values()) / earlier.sum()
        case["error"] = (found.error.high - found.error.low) / (error.high - error.low)
        cases.append(case | {"warned": bool(found.warnings)})
    cases = pd.DataFrame(cases)
    show("Table", "Shares", "Error", "Warned")
    for name, part in [("all", cases), *cases.groupby("table")]:
        widths = (f"{part[figure].mean():.2f}" for figure in ("shares", "error"))
        show(name, *widths, f"{part['warned'].sum()} of {len(part)}")


def earlier_shares(held: pd.DataFrame, rows: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Return the widths of 0.2.0's intervals, which assumed that only the mix could change."""
    p, truth = held[columns].to_numpy(), "p_" + held["truth"].astype(str).to_numpy()
    mix = np.array([np.mean(truth == name) for name in columns])
    n_bins = int(np.clip(np.sqrt(len(p)) / len(columns) / 3, 1, 6))
    odds = p / mix / (p / mix).sum(axis=1, keepdims=True)
    levels, codes = np.arange(1, n_bins) / n_bins, range(len(columns))
    edges = np.array([np.quantile(odds[odds.argmax(axis=1) == c, c], levels) for c in codes])
    response = ClassResponse(mix, edges, np.zeros((len(mix), len(mix) * n_bins)))
    response.counts[:] = [response.tally(p[truth == name]) for name in columns]
    found = response.shares(response.tally(rows[columns].to_numpy()))
    return found.high - found.low


def others() -> None:
    """Other tables with the five selections, and then other selections; one seed."""
    plans = (hidden.OTHER_SURVEYS, hidden.SELECTIONS), (hidden.SURVEYS, hidden.OTHER_SELECTIONS)
    for plan, by in zip(plans, ("table", "selection"), strict=True):
        found = selected_cases(*plan, [0])
        tabulate(pd.DataFrame([c | judged(r.model, rows) for c, r, rows in found]), by)


def two_surveys() -> None:
    """Trained on 3,000 rows of GAMA, and applied to VIPERS, alone or with the rest of GAMA."""
    table = pd.read_parquet(DATA / "redshifts/des_two_surveys.parquet")
    table = table.assign(kind=np.where(table["redshift"] > 0.2, "far", "near"))
    is_gama, bands = table["survey"] == "GAMA", [*"grizy"]
    labelled = table[is_gama].sample(3000, random_state=0)
    colours = {f"{a}_{b}": f"{a} - {b}" for a, b in zip("griz", "rizy", strict=True)}
    inputs = {
        "bands with errors": {"mags": {band: f"{band}_err" for band in bands}},
        "magnitudes": {"features": bands},
        "colours and --magnitude": {"features": [*colours], "define": colours, "magnitude": "r"},
        "colours alone": {"features": [*colours], "define": colours},
    }
    for name, roles in inputs.items():
        model = lupi.train(labelled, "kind", **roles).model
        both = pd.concat([table[is_gama].drop(labelled.index), table[~is_gama][:1000]])
        for which, rows in ("VIPERS", table[~is_gama]), ("both", both):
            found = judged(model, rows)
            stated = [ok for key in ("error", "shares", "classes", "reached") for ok in found[key]]
            counts = f"{len(stated)} figures, {len(stated) - sum(stated)} false"
            show(name, which, counts, predicted(model, rows)[0].difference)


def noise() -> None:
    """Trained on 2,250 rows of vipers, and applied to others with simulated noise; three seeds."""

    def magnitudes(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**dict(zip(plain, photometry.inputs(rows).values.T, strict=True)))

    cases, plain = [], ["r_mag", "u_g", "g_r", "r_i", "i_z"]
    for seed in range(3):
        rng, table = np.random.default_rng(seed), photometry.vipers()
        table["kind"] = np.where(table["kind"], "far", "near")
        table = magnitudes(table.sample(hidden.ROWS, random_state=seed))
        for name, roles in ("bands", {"fluxes": photometry.BANDS}), ("plain", {"features": plain}):
            model = lupi.train(table[:2250], "kind", **roles, seed=seed).model
            for title, depth in list(photometry.DEPTHS.items())[1:]:
                rows = magnitudes(photometry.shallower(table[2250:], depth, rng))
                cases.append({"case": f"{name}, {title}"} | judged(model, rows))
    tabulate(pd.DataFrame(cases), "case")


if __name__ == "__main__":
    run_sections(selections, unselected, others, two_surveys, noise)
