"""What a run found, as text for the terminal, the page, a notebook and Prefect alike."""

from lupi_core.evaluation.intervals import Interval
from lupi_flows.forecast.sentence import ASSUMPTION
from lupi_flows.report import verdicts
from lupi_flows.report.formatting import GOALS, listed, number, scale, score, stated, with_interval
from lupi_flows.report.summary import BASELINE, Recalibration, Summary
from lupi_flows.targets.scores import ModelScores, QuantityScores

SIMULATED = "SIMULATED DATA: these figures say nothing about real galaxies."
_MOST_ROWS_SCORED = 500_000
_CLASSES_NAMED = 6
_RARE = 0.1  # of an equal share


def headline(summary: Summary) -> str:
    """Give the one thing to know: a study's verdict, or a model's score."""
    model, goal = summary.model, summary.settings.goal
    if summary.kind == "study" or model is None:
        return verdicts.headline(summary)
    goal = "scatter" if model.quantity else goal
    found = f"{GOALS[goal]} is {stated(model_score(model, goal), goal)} on {model.rows:,} rows"
    measured = f"The held-out {found}."
    if summary.kind == "evaluate":
        measured = f"The model's {found} of {summary.table}{doubt(summary)}."
    return " ".join(filter(None, [_rare_class(summary, model), expected(summary), measured]))


def _rare_class(summary: Summary, model: ModelScores) -> str | None:
    """Say what the top of the list yields, since an error that ignores a rare class is low too."""
    if not model.classes:
        return None
    code, rarest = min(enumerate(model.classes), key=lambda pair: pair[1].share)
    top, size = rarest.top, summary.rows.class_sizes[code]
    if not top or rarest.share * len(model.classes) >= _RARE:
        return None
    count = round(size * (model.rows or 0) / sum(summary.rows.class_sizes))
    rows = "rows" if summary.kind == "evaluate" else "held-out rows"
    return (
        f"Of the {count:,} {rows} likeliest to be {summary.rows.classes[code]}, {top.mean:.0%} "
        f"({top.low:.0%} to {top.high:.0%}) are, against {rarest.share:.1%} of all rows."
    )


def expected(summary: Summary) -> str | None:
    """Say what to expect on the unlabelled rows."""
    if not (summary.forecast and summary.selection):
        return None
    rows = f"the {summary.selection.unlabelled:,} unlabelled rows"
    if error := summary.forecast.error:
        return f"The error to expect on {rows} is {stated(error.interval, 'error')}."
    if outliers := summary.forecast.outliers:
        found = f"{stated(outliers.interval, 'outliers')} outliers"
        if scatter := summary.forecast.scatter:
            found = f"a scatter of {stated(scatter.interval, 'scatter')} and {found}"
        return f"On {rows}, expect {found}."
    return f"Too little is known of {rows} to give a figure." if summary.forecast.withheld else None


def findings(summary: Summary) -> list[str]:
    """Give the sentences that follow the headline."""
    model, forecast = summary.model, summary.forecast
    compared = [forecast.difference if forecast else selection_warning(summary)]
    compared += [ASSUMPTION] if forecast and not forecast.withheld else []
    if summary.kind == "study":
        saved = _saved_by_study(summary, model) if model else None
        sentences = [_test_rows(summary), *verdicts.details(summary), two_samples(summary)]
        sentences += [saved, expected(summary), *compared]
    else:
        sentences = [*compared, _other_scores(summary, model) if model else None]
    if model:
        sentences += [say(summary, model) for say in (_never_called, _rows_left_out, _untaught)]
        sentences += [*_vote_shares(summary, model), *of_densities(summary, model)]
    if summary.recalibration:
        sentences.append(recalibrated(summary, summary.recalibration))
    return [sentence for sentence in sentences if sentence]


def results_table(summary: Summary) -> list[dict[str, str]]:
    """Give one row of text for each variant."""
    goal, rows = summary.settings.goal, []
    for name, scores in summary.variants.items():
        first, *others = summary.goals
        row = {
            "variant": name,
            f"{_short(first)} (95% interval)": with_interval(scores.by(first), first),
        }
        for other in others:
            if any(each.by(other) for each in summary.variants.values()):
                row[_short(other)] = (
                    number(found.mean, other) if (found := scores.by(other)) else ""
                )
        if summary.gains:
            gains = summary.gains.get(name)
            for title, control in (("gain", BASELINE), ("on placebo", "shuffled")):
                row[title] = number(gains[control].mean, goal, signed=True) if gains else ""
        if summary.verdicts:
            row["verdict"] = summary.verdicts.get(name, "")
        rows.append(row)
    return rows


def _short(goal: str) -> str:
    name = GOALS[goal].removeprefix("share of ").removesuffix(" error")
    return name + " %" * (scale(goal) > 1)


def selection_warning(summary: Summary) -> str | None:
    """Say how the labelled rows differ from the others, if they do."""
    if not (summary.selection and summary.selection.differs):
        return None
    if summary.forecast:
        return summary.forecast.difference
    return "The labelled rows differ from the others; train again to get figures for those."


def two_samples(summary: Summary) -> str | None:
    """Say why a study's model has another error than its variant."""
    if not summary.rows.compared:
        return None
    return (
        f"The variants were compared on the {summary.rows.compared:,} rows whose votes agree, "
        "which are the easy ones. The saved model learned from, and is scored on, the votes of "
        f"{summary.rows.counts['labelled']:,} rows that were not chosen for agreeing."
    )


def doubt(summary: Summary) -> str:
    """Give the clause that qualifies an evaluation whose rows are not all held out."""
    return ", but it may have been trained on them" if summary.seen_in_training else ""


def model_score(model: ModelScores, goal: str) -> Interval:
    """Give a score with its interval, which a format 1 summary lacks."""
    return model.intervals.get(goal) or Interval(mean=getattr(model, goal))


def true_shares(model: ModelScores) -> list[float]:
    """Give what each class's mean probability estimates: its share of the rows, or of the votes."""
    return [sum(successes) / sum(rows) for rows, _, successes in model.reliability]


def _saved_by_study(summary: Summary, model: ModelScores) -> str:
    name = "lupi's default" if model.variant == "best" else model.variant
    which = ' (the variant named "best", whatever its rank here)' if model.variant == "best" else ""
    how = "In cross-validation" if model.rows else "On test rows"
    goals = [goal for goal in summary.goals if getattr(model, goal) is not None]
    first, *others = sorted(goals, key=lambda goal: goal != summary.settings.goal)
    scores = [f"its {GOALS[first]} is {stated(model_score(model, first), first)}"]
    scores += [f"its {GOALS[goal]} {score(getattr(model, goal), goal)}" for goal in others]
    return f"The saved model is {name}{which}. {how} {listed(scores)}."


def _other_scores(summary: Summary, model: ModelScores) -> str:
    others = [goal for goal in summary.goals if goal != summary.settings.goal]
    first, second = ("outliers", "bias") if model.quantity else others
    scores = (
        f"The {GOALS[first]} is {stated(model_score(model, first), first)}, "
        f"and the {GOALS[second]} {stated(model_score(model, second), second)}."
    )
    if summary.kind == "evaluate":
        return scores
    return f"{scores} Each row was predicted by a fit that never saw it."


def _test_rows(summary: Summary) -> str | None:
    if not summary.settings.test_where:
        return None
    rows = summary.rows
    sentence = (
        f"Every variant was tested on the {rows.n_test:,} labelled rows where "
        f"{summary.settings.test_where}, and trained on"
    )
    if not (unused := (rows.compared or rows.counts["labelled"]) - rows.n_test - rows.n_train):
        return f"{sentence} the others."
    return (
        f"{sentence} {rows.n_train:,} others. A further {unused:,} were left out: they share a "
        "group or an ID with a row that meets the condition, or meet it but lack a feature."
    )


def _never_called(summary: Summary, model: ModelScores) -> str | None:
    """A low error can hide a rare class that is never found."""
    missed = [
        str(name)
        for code, (name, counts) in enumerate(
            zip(summary.rows.classes, model.confusion, strict=False)
        )
        if sum(counts) and not any(row[code] for row in model.confusion)
    ]
    return f"The model never predicted {listed(missed, _CLASSES_NAMED)}." if missed else None


def _rows_left_out(summary: Summary, model: ModelScores) -> str | None:
    labelled = summary.rows.counts["labelled"]
    if model.rows is None or model.rows >= labelled:
        return None
    if labelled > _MOST_ROWS_SCORED or model.quantity:
        how = f"come from a sample of {model.rows:,} of the {labelled:,} labelled rows"
    else:
        how = (
            f"leave out {labelled - model.rows:,} of the {labelled:,} labelled rows, "
            "which lack a feature that it needs"
        )
    return f"The model's scores {how}."


def _untaught(summary: Summary, model: ModelScores) -> str | None:
    if model.teaching == "none" and summary.rows.columns.privileged:
        return "Fitted on all the labels, the saved model made no use of the spectra."
    return None


def _vote_shares(summary: Summary, model: ModelScores) -> list[str]:
    if model.share_error is None:
        return []
    shares = [
        f"{name} {true:.1%} against {found.predicted_share:.1%}"
        for name, true, found in zip(
            summary.rows.classes, true_shares(model), model.classes, strict=True
        )
    ]
    return [
        "A row's true class is the one with most votes. The probabilities match the shares of "
        f"the votes with an rms error of {model.share_error:.3f}.",
        "Each class's true share of the votes, against its mean probability: "
        f"{listed(shares, _CLASSES_NAMED)}.",
    ]


def error_scale(summary: Summary, quantity: QuantityScores) -> str:
    """Name what a quantity's errors are measured in."""
    unit = f" ({quantity.unit})" if quantity.unit else ""
    return "dz / (1 + z)" if quantity.redshift else f"{summary.rows.columns.label}{unit}"


def of_densities(summary: Summary, model: ModelScores) -> list[str]:
    if not (quantity := model.quantity):
        return []
    return [
        f"Errors are those of the median, in {error_scale(summary, quantity)}, and an outlier's is "
        f"over {quantity.outlier:g}.",
        f"The 68% intervals hold the truth for {model.coverage_68:.1%} of the rows, and the 95% "
        f"intervals for {model.coverage_95:.1%}. The CRPS is {model.crps:#.3g}, and the CDE loss "
        f"{model.cde_loss:#.3g}.",
    ]


def recalibrated(summary: Summary, effect: Recalibration) -> str:
    changes = [
        f"the {GOALS[goal]} from {score(before, goal)} to {score(effect.after[goal], goal)}"
        for goal, before in effect.before.items()
    ]
    rows = " on the rows that the model was not trained on" if summary.seen_in_training else ""
    return f"Recalibrating{rows} took {listed(changes)}; no row was corrected by its own label."
