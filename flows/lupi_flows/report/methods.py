"""A paragraph for a paper's methods section, filled in from the run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lupi_catalogs import Recipe
from lupi_flows.forecast.figures import Forecast
from lupi_flows.forecast.sentence import ASSUMPTION
from lupi_flows.report import words
from lupi_flows.report.formatting import GOALS, counted, listed, stated
from lupi_flows.report.references import REFERENCES, SURVEYS, cited
from lupi_flows.report.summary import Summary
from lupi_flows.targets.scores import ModelScores

_NAMES_LISTED = 30
# The first words of descriptions that are not names, and so lose their capital in a sentence.
_OPENING = re.compile(r"^(An?|The|Local|Prototypes)\b")


class Clause(NamedTuple):
    """Some text, the works that are cited at its end, and the mark that follows them."""

    text: str
    cites: tuple[str, ...] = ()
    end: str = "."

    def __str__(self) -> str:
        return f"{self.text}{f' ({cited(self.cites)})' if self.cites else ''}{self.end}"


def paragraph(summary: Summary) -> list[Clause]:
    clauses = [*_data(summary), *_variants(summary)]
    if summary.kind == "study":
        clauses += _comparison(summary)
    if summary.model and summary.model.rows:
        clauses += _validation(summary, summary.model)
    if summary.forecast:
        clauses += _correction(summary, summary.forecast)
    return clauses


def works_cited(clauses: list[Clause]) -> list[str]:
    return sorted({key for clause in clauses for key in clause.cites} & REFERENCES.keys())


def _data(summary: Summary) -> Iterator[Clause]:
    rows, columns, recipe = summary.rows, summary.rows.columns, summary.recipe
    if summary.simulated:
        yield Clause(words.SIMULATED, end="")
    sizes = [f"{name} ({n:,})" for name, n in zip(rows.classes, rows.class_sizes, strict=True)]
    quantity = recipe and recipe.quantity
    where = f" where {recipe.where}" if recipe and recipe.where else ""
    yield Clause(
        f"We used lupi {summary.versions['lupi']}, with seed {summary.settings.seed}, on the "
        f"{rows.counts['labelled']:,} labelled rows of {summary.table}{where}"
        + ("" if quantity else f", in the classes {listed(sizes, _NAMES_LISTED)}")
    )
    surveys = [SURVEYS[source] for source in summary.sources if source in SURVEYS]
    for place, (name, cites) in enumerate(surveys):
        to_come = len(surveys) - 1 - place
        opening = "" if place else "The data come from "
        yield Clause(opening + name, tuple(cites), {0: ".", 1: " and"}.get(to_come, ","))
    if recipe and recipe.votes:
        yield Clause(
            f"The classes came from the votes in {listed([*recipe.votes.values()], _NAMES_LISTED)}"
            ", and errors are counted against the class with most votes"
        )
    else:
        what = "quantity" if quantity else "classes"
        yield Clause(f"The {what} came from the column {columns.label}")
    if recipe and recipe.bands:
        kind = "magnitudes" if recipe.mags else "fluxes"
        errors = ", with their errors" if any(recipe.bands.values()) else ""
        yield Clause(
            f"The photometry was the {kind} {listed([*recipe.bands], _NAMES_LISTED)}{errors}"
        )
    yield Clause(f"The features were {listed(columns.features, _NAMES_LISTED)}")
    if gappy := rows.counts.get("with_gaps"):
        only = ", and served only the methods that take missing values"
        use = only if summary.kind == "study" else ""
        yield Clause(f"Of the labelled rows, {gappy:,} lacked a feature{use}")
    if columns.privileged:
        chosen = bool(columns.select and columns.select < len(columns.privileged))
        yield Clause(
            f"The privileged columns (the spectra) were {listed(columns.privileged, _NAMES_LISTED)}"
            + (f", of which each fit kept the {columns.select} most relevant" if chosen else "")
            + "; they were available in training, and are not needed to label a row"
        )
    if recipe:
        yield from _preparation(recipe)
    if recipe and recipe.weight:
        yield Clause(f"Rows were weighted by {recipe.weight}")
    if recipe and recipe.group and summary.kind != "evaluate":
        yield Clause(f"Rows that share a value of {recipe.group} were never split up")


def _preparation(recipe: Recipe) -> Iterator[Clause]:
    used = {name for _, name in recipe.columns()}
    if defined := [f"{name} = {sql}" for name, sql in recipe.define.items()]:
        yield Clause(f"We defined {listed(defined, _NAMES_LISTED)}")
    missing = [f"{value:.12g}" for value in recipe.cleaning.sentinels]
    missing += [
        f"{code} in {name}" for name, each in recipe.cleaning.columns.items() for code in each.found
    ]
    missing += [
        f"values of {name} outside {low:g} to {high:g}"
        for name, (low, high) in recipe.cleaning.ranges.items()
        if name in used
    ]
    if missing:
        yield Clause(f"We read {listed(missing, _NAMES_LISTED)} as missing")
    if recipe.magnitude:
        yield Clause(f"We took {recipe.magnitude} as the magnitude")
    if recipe.vote_count:
        yield Clause(f"The number of votes came from {recipe.vote_count}")


def _variants(summary: Summary) -> Iterator[Clause]:
    if summary.kind == "study":
        references = [name for name in summary.about if name not in summary.variants]
        beside = f", beside {listed(references)}" if references else ""
        yield Clause(f"We tested the variants named {listed([*summary.variants])}{beside}")
    for name, about in summary.about.items():
        if summary.kind == "study" or name == summary.lead:
            subject = f"Variant {name}" if summary.kind == "study" else "The model"
            what = _OPENING.sub(lambda word: word[0].lower(), about.description.removesuffix("."))
            yield Clause(f"{subject} was {what or 'our own'}", tuple(about.cites))
    if summary.kind != "evaluate" and summary.settings.tune:
        yield Clause("Any search for parameters used training rows alone")


def _comparison(summary: Summary) -> Iterator[Clause]:
    settings, rows = summary.settings, summary.rows
    sizes = f"{rows.n_train:,} labelled rows for training and {rows.n_test:,} for testing"
    if samples := words.two_samples(summary):
        yield Clause(samples, end="")
    if settings.test_where:
        yield Clause(
            f"Every variant was fitted {counted(settings.splits, 'time')} and tested on the rows "
            f"where {settings.test_where}, with {sizes}"
        )
    else:
        splits = counted(settings.splits, "stratified random split")
        yield Clause(f"Every variant met the same {splits}, of {sizes}")
        if settings.splits > 1:
            yield Clause("The 95% intervals allow for the overlap of the splits", ("nadeau2003",))
    if summary.verdicts:
        yield Clause(
            f"The spectra were judged to help only if a variant's {GOALS[settings.goal]} was "
            "lower than both that of its baseline, which has no spectra, and that of the same "
            "method with shuffled spectra, in paired t-tests with a Bonferroni correction for the "
            "number of variants"
        )
    if counts := sorted({point.value for point in summary.curves if point.curve == "labels"}):
        judged = any(point.verdict for point in summary.curves)
        yield Clause(
            f"The comparison was repeated with {listed([f'{n:,.0f}' for n in counts])} labels"
            + (
                ", correcting for every point, in one family of tests for the saved variant and "
                "one for the others"
                if judged
                else ""
            )
        )
    if summary.gains:
        yield Clause(words.headline(summary), end="")


def _validation(summary: Summary, model: ModelScores) -> Iterator[Clause]:
    goal, folds = summary.settings.goal, summary.settings.folds
    result = f"{GOALS[goal]} was {stated(words.model_score(model, goal), goal)}"
    if summary.kind == "evaluate":
        yield Clause(f"On {model.rows:,} of these rows its {result}{words.doubt(summary)}")
    else:
        # Few groups or few rows make fewer folds than were asked for.
        unsure = (summary.recipe and summary.recipe.group) or max(summary.rows.class_sizes) < folds
        yield Clause(
            f"The saved model, variant {model.variant}, was fitted on all rows; in "
            f"{'' if unsure else f'{folds}-fold '}cross-validation on {model.rows:,} rows its "
            f"{result}"
        )
    if model.teaching == "none" and summary.rows.columns.privileged:
        yield Clause("That fit declined the spectra, and learned from the labels alone")
    yield from _of_densities(summary, model) if model.quantity else _of_classes(summary)
    if summary.recalibration:
        yield Clause(words.recalibrated(summary, summary.recalibration), end="")


def _correction(summary: Summary, forecast: Forecast) -> Iterator[Clause]:
    names = listed(forecast.selecting)
    yield Clause(
        "We modelled the density of the unlabelled rows over that of the labelled ones as a "
        "change in the mix of classes times a sum of splines in a few features"
        + (f" (here {names})" if names else ""),
        ("chen2022",),
    )
    if not forecast.withheld:
        yield Clause(
            "Figures for the unlabelled rows are the model's expectation plus the weighted mean of "
            "its held-out residuals",
            ("robins1994",),
            ",",
        )
        yield Clause("and their intervals span the explanations that fit about equally well")
    said = [words.expected(summary), forecast.difference, not forecast.withheld and ASSUMPTION]
    yield from (Clause(sentence, end="") for sentence in said if sentence)


def _of_classes(summary: Summary) -> Iterator[Clause]:
    yield Clause("Purity and completeness have binomial 95% intervals", ("clopper1934",))
    if summary.recalibration:
        yield Clause(
            "We recalibrated the probabilities on this table with one temperature and an offset "
            "for each class",
            ("alexandari2020",),
        )


def _of_densities(summary: Summary, model: ModelScores) -> Iterator[Clause]:
    scatter = stated(words.model_score(model, "scatter"), "scatter")
    yield Clause(f"The scatter, 1.4826 times the median absolute deviation, was {scatter}")
    yield from (Clause(sentence, end="") for sentence in words.of_densities(summary, model))
    if summary.recalibration:
        yield Clause(
            "We recalibrated the densities on this table with a shift, a slope and a width"
        )
