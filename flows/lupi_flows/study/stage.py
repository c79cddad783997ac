"""The study stage: a table in; results, verdicts, a report and a model out."""

import json
import logging
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from lupi_catalogs import open_table
from lupi_core import Labeller, save_model
from lupi_flows.cluster import require_visible
from lupi_flows.errors import LupiError
from lupi_flows.files import exclusive, keep_input_safe, write_json
from lupi_flows.fingerprint import versions
from lupi_flows.progress import Progress, silent
from lupi_flows.report import write_report
from lupi_flows.study.arms import Arm, chosen_variants, curve_arms, saved_variant, study_arms
from lupi_flows.study.outputs import MODEL, SUMMARY, WRITTEN, write_tables
from lupi_flows.study.portrait import Portrait
from lupi_flows.study.rows import ALL_ROWS, Rows, prepare_rows
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.steps import Steps, Unit
from lupi_flows.study.summary import Summary, Tally
from lupi_flows.study.work import Point

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)


def run_study(
    table: str | Path,
    out: str | Path,
    settings: StudySettings,
    client: "Client",
    progress: Progress = silent,
) -> Summary:
    """Run a study into the folder `out`, reusing whatever an earlier run finished there."""
    source, out = open_table(table), Path(out).expanduser().resolve()
    keep_input_safe(table, [out / name for name in WRITTEN])
    with exclusive(out):
        work = out / "work"
        rows, path = prepare_rows(source, settings, settings.scratch or str(work))
        variants = chosen_variants(settings, has_spectra=bool(rows.columns.privileged))
        if any(Arm(name).recipe.uses_spectra for name in variants):
            _require_spectra(rows)
        saved = Arm(name) if (name := saved_variant(settings, variants)) else None
        arms = study_arms(variants, settings.controls)
        units = _units(arms, variants, rows, settings)
        require_visible(client, [path])
        _remove_earlier_rows(work, path)

        steps = Steps(rows, path, settings, work, client, progress)
        splits = [*range(settings.splits), *([ALL_ROWS] if saved else [])]
        setups = steps.setups(splits, any(arm.recipe.uses_thresholds for arm in arms))
        outcomes = steps.outcomes(units, setups, saved)
        labeller, portrait = steps.model(saved, setups[ALL_ROWS]) if saved else (None, None)
        if not steps.fitted:
            log.info("Nothing had changed, so nothing was fitted.")

        tally = Tally(outcomes, rows, settings.goal)
        verdicts, gains = tally.judge(variants) if settings.controls else ({}, {})
        used = [place for split in range(settings.splits) for place in setups[split].privileged]
        summary = Summary(
            table=Path(source.source).name,
            simulated=source.simulated,
            verdicts=verdicts,
            variants={name: tally.scores(Arm(name)) for name in variants},
            controls={str(arm): tally.scores(arm) for arm in arms if str(arm) not in variants},
            gains=gains,
            curves=tally.curves(),
            model=tally.saved_model(saved, labeller.origin["parameters"])
            if saved and labeller
            else None,
            selected=dict(Counter(rows.columns.privileged[place] for place in used).most_common()),
            percentile_rank_error=steps.rank_error,
            warnings=tally.warnings(),
            rows=rows,
            settings=settings,
            versions=versions(),
        )
        for warning in summary.warnings:
            log.warning("%s", warning)

        write_tables(out, outcomes, variants, summary)
        if labeller:
            privileged = [rows.columns.privileged[place] for place in setups[ALL_ROWS].privileged]
            save_model(_with_origin(labeller, portrait, privileged, summary), out / MODEL)
        elif (out / MODEL).exists():
            (out / MODEL).replace(out / f"earlier-{MODEL}")
            log.warning(
                "none of these variants can be saved; the last model is now earlier-%s", MODEL
            )
        metrics = {
            unit.arm.variant: o.metric
            for unit, o in outcomes.items()
            if o.metric and not unit.point
        }
        write_report(out, summary, labeller, portrait, metrics)
        # Only pydantic's own JSON spells out the infinite end of a range.
        write_json(out / SUMMARY, json.loads(summary.model_dump_json()), indent=1)
    return summary


def _require_spectra(rows: Rows) -> None:
    columns = rows.columns
    if columns.privileged and not columns.select and rows.counts["labelled_with_spectra"] < 4:
        raise LupiError(
            f"only {rows.counts['labelled_with_spectra']} labelled rows have all the privileged "
            f"columns ({', '.join(columns.privileged)}); leave out the emptiest"
        )


def _units(arms: list[Arm], variants: list[str], rows: Rows, settings: StudySettings) -> list[Unit]:
    if too_many := [count for count in settings.label_curve if count > rows.n_train]:
        raise LupiError(
            f"the label curve asks for {too_many[0]:,} labels, but a split has {rows.n_train:,}"
        )
    points = [Point("spectra", share) for share in sorted(set(settings.spectra_curve))]
    points += [Point("labels", count) for count in sorted(set(settings.label_curve))]
    splits = range(settings.splits)
    units = [Unit(arm, split) for arm in arms for split in splits]
    on_curves = curve_arms(variants, settings.controls)
    return units + [
        Unit(a, split, point) for point in points for a in on_curves for split in splits
    ]


def _remove_earlier_rows(work: Path, current: str) -> None:
    for file in work.glob("rows-*"):
        if str(file) != current:
            file.unlink()


def _with_origin(
    labeller: Labeller, portrait: Portrait | None, privileged: list[str], summary: Summary
) -> Labeller:
    rows, columns = summary.rows, summary.rows.columns
    assert summary.model is not None
    recipe = Arm(summary.model.variant).recipe
    # Validation can choose to do without the teacher.
    taught = recipe.learner.uses_spectra or hasattr(labeller.classifier, "metric_")
    labeller.features, labeller.classes = columns.features, list(rows.classes)
    labeller.origin |= {
        "table": summary.table,
        "content": rows.content,
        "simulated": summary.simulated,
        "label": columns.label,
        "id": columns.id,
        "privileged": privileged if taught else [],
        "class_sizes": rows.class_sizes,
        "goal": summary.settings.goal,
        "seed": summary.settings.seed,
        "cleaning": summary.settings.cleaning.model_dump(),
        "test": summary.model.model_dump(include={"error", "balanced_error", "calibration_error"}),
        "verdict": summary.verdicts.get(summary.model.variant),
        "portrait": portrait and portrait.brief(columns.features),
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": summary.versions,
    }
    return labeller
