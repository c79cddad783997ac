"""Tables of the saved model, and of the rows that it met."""

from lupi_core.evaluation.explanation import Prototype
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables.table import Cell, Column, Table, percentage, score_column

_FATES = {
    "read": "Read",
    "filtered": "Left out by the row filter",
    "bad_features": "Left out: features are missing or bad",
    "weightless": "Left out: the weight is 0",
    "unused": "Unlabelled and unused",
    "unlabelled": "Unlabelled, with spectra that can teach",
    "labelled": "Labelled",
    "labelled_with_spectra": "Labelled, with every privileged column",
    "with_gaps": "Labelled, but lacking a feature",
}


def selection(summary: Summary) -> Table:
    found = summary.selection.features if summary.selection else []
    medians = [Column(f"{kind} median", ".3g") for kind in ("Labelled", "Unlabelled")]
    return Table(
        "selection",
        "The features in which labelled and unlabelled rows differ. The Kolmogorov-Smirnov "
        "distance runs from 0, for one distribution, to 1, for no overlap.",
        [Column("Feature"), *medians, Column("Distance", ".2f")],
        [[f.name, f.labelled_median, f.unlabelled_median, f.distance] for f in found],
    )


def recalibration(summary: Summary) -> Table:
    effect = summary.recalibration
    stages = {"Before": effect.before, "After": effect.after} if effect else {}
    return Table(
        "recalibration",
        "Scores before and after recalibrating, without any row that the model is known to have "
        "been trained on. No row was corrected by its own label.",
        [Column("Model"), *map(score_column, effect.before if effect else [])],
        [[stage, *scores.values()] for stage, scores in stages.items()],
    )


def mistakes(summary: Summary) -> Table:
    rows: list[list[Cell]] = []
    for each in summary.model.mistakes if summary.model else []:
        position = each.position if len(each.position) == 2 else [None, None]
        rows.append([each.id, *position, each.truth, each.label, each.probability])
    return Table(
        "mistakes",
        "The wrong labels with the highest probability. Some may be faults in the table itself.",
        [
            *map(Column, ("ID", "RA", "Dec", "True class", "Called")),
            Column("Probability", ".3f"),
        ],
        rows,
        links=[each.sky for each in summary.model.mistakes] if summary.model else [],
    ).without_empty_columns()


def prototypes(summary: Summary) -> Table:
    columns, found = summary.rows.columns, summary.portrait.prototypes if summary.portrait else []
    units = {name: f" ({unit})" for name, unit in columns.units.items()}
    told, own = "how many of those are of its class", (Column("Class"), percentage("Purity", ".0f"))
    if any(each.quantity for each in found):
        told = f"their median {columns.label} with its central 68%"
        own = Column(f"Median {columns.label}", ".3g"), Column("Central 68%")

    def cells(each: Prototype) -> tuple[Cell, Cell, Cell]:
        if not each.quantity:
            return str(summary.rows.classes[each.code]), each.share, each.purity
        low, median, high = each.quantity
        return median, each.share, f"{low:.3g} to {high:.3g}"

    return Table(
        "prototypes",
        f"Each prototype, with the share of labelled rows that are nearest to it, {told}, and "
        "their median features.",
        [
            *(Column("Prototype", ".0f"), own[0], percentage("Share"), own[1]),
            *(Column(name + units.get(name, ""), ".4g") for name in columns.features),
            Column("Examples"),
        ],
        [
            [
                number,
                *cells(each),
                *each.typical,
                ", ".join(each.examples),
            ]
            for number, each in enumerate(found)
            if each.share
        ],
        keys=2,
    )


def rows(summary: Summary) -> Table:
    account = summary.rows
    counts = [(text, n) for key, text in _FATES.items() if (n := account.counts.get(key))]
    sizes = zip(account.classes, account.class_sizes, strict=True)
    counts += [(f"Labelled as {name}", size) for name, size in sizes]
    if summary.kind == "study":
        counts += [("For training, in a split", account.n_train)]
        counts += [("For testing, in a split", account.n_test)]
    columns = [Column("Rows"), Column("Number", ",.0f")]
    return Table("rows", "What became of the table's rows.", columns, counts)
