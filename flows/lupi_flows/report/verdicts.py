"""Whether the spectra helped, in sentences."""

from lupi_core.evaluation.intervals import Gain
from lupi_flows.report.formatting import GOALS, gain_unit, listed, number, score, with_interval
from lupi_flows.report.summary import BASELINE, CurvePoint, Summary

_DEFAULT_MODEL = 'the default model ("best")'


def named(variant: str) -> str:
    """Name a variant in a sentence, where a bare "best" would read as a claim."""
    return _DEFAULT_MODEL if variant == "best" else variant


def detectable(gains: dict[str, Gain]) -> float | None:
    """The smallest gain that would probably pass both tests of a verdict."""
    sizes = [gains[control].detectable for control in (BASELINE, "shuffled")]
    return max((size for size in sizes if size is not None), default=None)


def worth(point: CurvePoint) -> str:
    """The labels that the baseline needs to do as well; empty unless they are more."""
    labels = point.worth_labels or 0
    if not point.worth_more:
        labels = round(float(f"{labels:.2g}"))  # read off a noisy curve, so no more digits
    if labels <= point.value:
        return ""
    return f"{'more than' if point.worth_more else 'about'} {labels:,}"


def headline(summary: Summary) -> str:
    helped, hurt = _with_verdict(summary, "helped"), _with_verdict(summary, "hurt")
    few = [point for point in summary.curves if point.verdict == "helped"]
    # The saved variant at its fewest labels, so that the largest gain is not picked out.
    point = min(few, key=lambda p: (p.variant != summary.lead, p.value), default=None)
    if point and helped:
        return f"The spectra helped {helped}. With few labels, {_exchange(point)}."
    if point:
        with_all = f" With all the labels, they hurt {hurt}." if hurt else ""
        return f"The spectra helped with few labels: {_exchange(point)}.{with_all}"
    if helped:
        return f"The spectra helped {helped}."
    if not summary.gains:
        reason = "none used spectra" if summary.settings.controls else "the controls were not run"
        return f"No verdict on the variants: {reason}."
    if not summary.verdicts:
        return "One split cannot tell whether the spectra helped."
    if set(summary.verdicts.values()) == {"hurt"}:
        return f"The spectra hurt {hurt}."
    return f"The spectra gave no measurable gain{f', and hurt {hurt}' if hurt else ''}."


def details(summary: Summary) -> list[str]:
    """The evidence for the headline."""
    sentences = [*_on_the_label_curve(summary), *_with_all_labels(summary)]
    goal, scores = summary.settings.goal, summary.variants | summary.controls
    if seeing := scores.get("boosted-trees (sees-spectra)"):
        sentences.append(
            f"Boosted trees have {score(scores['boosted-trees'].by(goal).mean, goal)} "
            f"{GOALS[goal]} from the features alone, and {score(seeing.by(goal).mean, goal)} when "
            "they also see the test rows' spectra, which shows how much the spectra know."
        )
    has_curve = any(point.curve == "labels" for point in summary.curves)
    if summary.verdicts and not has_curve and "helped" not in summary.verdicts.values():
        sentences.append(
            "Spectra tend to help most when labels are few: try --label-curve 30,100,300."
        )
    return sentences


def _exchange(point: CurvePoint) -> str:
    if not worth(point):
        return f"{named(point.variant)} gains with {point.value:,.0f} of them"
    return f"{point.value:,.0f} labels with the spectra are worth {worth(point)} labels without"


def _on_the_label_curve(summary: Summary) -> list[str]:
    goal, sentences = summary.settings.goal, []
    judged = [point for point in summary.curves if point.verdict]
    for name in dict.fromkeys(point.variant for point in judged):
        own = [point for point in judged if point.variant == name]
        sentences += [
            f"With {point.value:,.0f} labels the spectra helped {named(name)}: it gained "
            f"{with_interval(point.gains[BASELINE], goal)} {gain_unit(goal)} on its baseline"
            + (f", which needs {worth(point)} labels to do as well." if worth(point) else ".")
            for point in own
            if point.verdict == "helped"
        ]
        if hurt := [f"{point.value:,.0f}" for point in own if point.verdict == "hurt"]:
            sentences.append(f"With {listed(hurt)} labels the spectra hurt {named(name)}.")
    if judged and not sentences:
        tried = [f"{value:,.0f}" for value in sorted({point.value for point in judged})]
        sentences.append(f"With {listed(tried)} labels, no gain could be told from chance.")
    return sentences


def _with_all_labels(summary: Summary) -> list[str]:
    goal, sentences = summary.settings.goal, []
    opening = f"With all {summary.rows.n_train:,} training labels,"
    for name, gains in summary.gains.items():
        if summary.verdicts.get(name) == "helped":
            sentences.append(
                f"{opening} {named(name)} gained {with_interval(gains[BASELINE], goal)} "
                f"{gain_unit(goal)} on its baseline, and {with_interval(gains['shuffled'], goal)} "
                "on the same method with shuffled spectra."
            )
    undecided = [n for n, verdict in summary.verdicts.items() if verdict == "no measurable gain"]
    if sizes := sorted(size for name in undecided if (size := detectable(summary.gains[name]))):
        span = " to ".join(dict.fromkeys(number(size, goal) for size in (sizes[0], sizes[-1])))
        sentences.append(
            f"{opening} {_with_verdict(summary, 'no measurable gain')} did not clearly beat both "
            f"the baseline and shuffled spectra. Gains under {span} {gain_unit(goal)} could have "
            "been missed."
        )
    if hurt := _with_verdict(summary, "hurt"):
        sentences.append(f"{opening} {hurt} did clearly worse than the baseline.")
    return sentences


def _with_verdict(summary: Summary, verdict: str) -> str:
    return listed([named(name) for name, found in summary.verdicts.items() if found == verdict])
