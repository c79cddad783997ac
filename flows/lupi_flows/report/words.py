"""The verdict and the main table as text, for the terminal, the page and Prefect alike."""

from lupi_flows.results.summary import BASELINE, Gain, Interval, Summary

SIMULATED = "SIMULATED DATA: these figures come from the sandbox, and say nothing about galaxies."
GOALS = {"error": "error", "balanced_error": "balanced error", "log_loss": "log loss"}


def percent(value: Interval, signed: bool = False) -> str:
    """Format a fraction and its interval in percentage points."""
    style = "+.2f" if signed else ".2f"
    if value.low is None or value.high is None:
        return f"{100 * value.mean:{style}}"
    return f"{100 * value.mean:{style}} ({100 * value.low:{style}} to {100 * value.high:{style}})"


def detectable(gains: dict[str, Gain]) -> float | None:
    """The smallest gain that would probably pass both tests of a verdict."""
    sizes = [gains[control].detectable for control in (BASELINE, "shuffled")]
    return max((size for size in sizes if size is not None), default=None)


def headline(summary: Summary) -> str:
    helped = _with_verdict(summary, "helped")
    if helped:
        return f"The spectra helped {_listed(helped)}."
    if not summary.verdicts:
        reason = (
            "the controls were not run" if not summary.settings.controls else "none used spectra"
        )
        return f"No verdict on the variants: {reason}."
    if summary.settings.splits < 2:
        return "One split cannot tell whether the spectra helped."
    return "The spectra gave no measurable gain."


def findings(summary: Summary) -> list[str]:
    """The sentences that follow the headline."""
    goal, sentences = summary.settings.goal, []
    for name in _with_verdict(summary, "helped"):
        gains = summary.gains[name]
        sentences.append(
            f"{name} gained {percent(gains[BASELINE])} points on its baseline, and "
            f"{percent(gains['shuffled'])} on the same method with shuffled spectra."
        )
    undecided = _with_verdict(summary, "no measurable gain")
    sizes = sorted(100 * size for name in undecided if (size := detectable(summary.gains[name])))
    if sizes:
        span = " to ".join(dict.fromkeys(f"{size:.1f}" for size in (sizes[0], sizes[-1])))
        sentences.append(
            f"{_listed(undecided)} did not clearly beat both the baseline and shuffled spectra. "
            f"Gains under {span} points could have been missed."
        )
    if hurt := _with_verdict(summary, "hurt"):
        sentences.append(f"{_listed(hurt)} did clearly worse than the baseline.")

    everything = summary.variants | summary.controls
    if teacher := everything.get("boosted-trees (sees-spectra)"):
        sentences.append(
            f"Boosted trees have {100 * everything['boosted-trees'].by(goal).mean:.2f}% "
            f"{GOALS[goal]} from the features alone, and {100 * teacher.by(goal).mean:.2f}% when "
            "they also see the test rows' spectra, which shows how much there is to transfer."
        )
    if model := summary.model:
        sentences.append(
            f"The saved model is {model.variant}: {100 * model.error:.2f}% error and "
            f"{100 * model.balanced_error:.1f}% balanced error on test rows."
        )
    return sentences


def results_table(summary: Summary) -> list[dict[str, str]]:
    """One row of text for each variant."""
    rows = []
    for name, scores in summary.variants.items():
        row = {
            "variant": name,
            "error % (95% interval)": percent(scores.error),
            "balanced %": f"{100 * scores.balanced_error.mean:.1f}",
        }
        if summary.verdicts:
            gains = summary.gains.get(name)
            row["gain"] = f"{100 * gains[BASELINE].mean:+.2f}" if gains else ""
            row["on placebo"] = f"{100 * gains['shuffled'].mean:+.2f}" if gains else ""
            row["verdict"] = summary.verdicts.get(name, "")
        rows.append(row)
    return rows


def _with_verdict(summary: Summary, verdict: str) -> list[str]:
    return [name for name, found in summary.verdicts.items() if found == verdict]


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
