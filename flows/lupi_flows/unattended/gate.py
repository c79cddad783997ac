"""Whether a new model is clearly worse than the published one.

Their own scores cannot say: a catalogue that has grown harder raises any model's error, and the new
labels may be the spoiled ones. So both are scored on the same rows against the same labels, and
each by predictions that were made without those rows.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.stats import ks_2samp, ttest_rel

from lupi_catalogs import CatalogError, Table
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_catalogs.tables.ids import without_placeholders
from lupi_core.arrays import Floats
from lupi_flows.errors import LupiError
from lupi_flows.model.labeller import Labeller
from lupi_flows.model.opening import open_model
from lupi_flows.model.training_rows import among_ids
from lupi_flows.predict.labelling import Labelling
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.run.folder import HELDOUT

# A large catalogue makes any loss significant, so it must be large too. A model that must also
# serve rows of another kind, which may be harder, is expected to lose more on the earlier ones.
_TOLERATED_RATIO, _TOLERATED_WITH_UNLIKE_ROWS = 1.5, 2.5
_UNLIKE_DISTANCE = 0.1  # Kolmogorov-Smirnov's, in any feature
_SIGNIFICANCE = 0.005
_FEWEST_ROWS = 20


class Contest(NamedTuple):
    """One loss of both models, row for row."""

    loss: str
    rows: str
    new: Floats
    published: Floats
    tolerated: float = _TOLERATED_RATIO

    @property
    def is_lost(self) -> bool:
        if self.new.mean() <= self.tolerated * self.published.mean():
            return False
        test = ttest_rel(self.new, self.published, alternative="greater")
        return bool(test.pvalue < _SIGNIFICANCE)

    def __str__(self) -> str:
        return (
            f"On {len(self.new):,} {self.rows}, the new model's {self.loss.replace('_', ' ')} is "
            f"{self.new.mean():.3g}, against {self.published.mean():.3g} for the published one."
        )


def contests(published: Path, its_heldout: Path | None, study: Path, table: Table) -> list[Contest]:
    """Compare a study of `table` with the published model. Empty if they cannot be compared."""
    old, new = open_model(published).labeller, open_model(study).labeller
    same_task = old.origin["label"] == new.origin["label"] and _outputs(old) == _outputs(new)
    if not (same_task and new.recipe.id and old.recipe.id == new.recipe.id):
        return []
    try:
        today = _predictions(old, table)
    except (CatalogError, LupiError):
        return []  # the table no longer has its features
    candidate, today = _paired(_read_heldout(study / HELDOUT, new), today, "row")
    found: list[Contest] = []
    if its_heldout:
        found += _on_shared_rows(new, candidate, today, _read_heldout(its_heldout, old))
    if old.trained_ids is not None:
        unseen = ~among_ids(candidate["id"], old.trained_ids)
        found += _on_new_rows(new, candidate.filter(unseen), today.filter(unseen))
    return found


def _read_heldout(file: Path, model: Labeller) -> pa.Table:
    """Give the IDs, which come first, one name and one type."""
    rows = pq.read_table(file)
    ids = without_placeholders(rows[0].combine_chunks(), model.recipe.cleaning.sentinels)
    return rows.set_column(0, "id", ids.cast(pa.string()))


def _on_shared_rows(
    model: Labeller, candidate: pa.Table, today: pa.Table, earlier: pa.Table
) -> Iterator[Contest]:
    candidate, earlier = _paired(candidate, earlier, "id")
    if len(candidate) < _FEWEST_ROWS:
        return
    added = today.filter(pc.invert(pc.is_in(today["row"], candidate["row"].combine_chunks())))
    _, today = _paired(candidate, today, "row")
    tolerated = _TOLERATED_WITH_UNLIKE_ROWS if _are_unlike(added, today) else _TOLERATED_RATIO
    # Labels that have changed were either mended or spoiled. Trust the set that is more predictable
    # by the published model.
    truth = min(
        candidate, earlier, key=lambda rows: np.sum([*_losses(model, rows, earlier).values()])
    )
    then, now = _losses(model, truth, earlier), _losses(model, truth, today)
    for name, losses in _losses(model, truth, candidate).items():
        # Today's predictions are flattered by training, so are worse only if the inputs are.
        published = max(then[name], now[name], key=np.sum)
        yield Contest(name, "rows that both catalogues label", losses, published, tolerated)


def _on_new_rows(model: Labeller, candidate: pa.Table, today: pa.Table) -> Iterator[Contest]:
    if len(candidate) >= _FEWEST_ROWS:
        published = _losses(model, candidate, today)
        for name, losses in _losses(model, candidate, candidate).items():
            yield Contest(name, "newly labelled rows", losses, published[name])


def _are_unlike(added: pa.Table, shared: pa.Table) -> bool:
    if len(added) < _FEWEST_ROWS:
        return False
    for these, those in zip(matrix(added["inputs"]).T, matrix(shared["inputs"]).T, strict=True):
        gaps_last = (np.nan_to_num(values, nan=np.inf) for values in (these, those))
        test = ks_2samp(*gaps_last, method="asymp")
        if test.statistic > _UNLIKE_DISTANCE and test.pvalue < _SIGNIFICANCE:
            return True
    return False


def _losses(model: Labeller, truth: pa.Table, predicted: pa.Table) -> dict[str, Floats]:
    columns = {name: truth[name] for name in truth.column_names}
    columns |= {name: predicted[name] for name in _outputs(model)}
    return model.target.row_losses(pa.table(columns), model.origin["goal"])


def _outputs(model: Labeller) -> list[str]:
    return [field.name for field in model.target.fields(model.recipe)]


def _predictions(model: Labeller, table: Table) -> pa.Table:
    """Predict every usable row, and give its number and its inputs too."""
    labelling, parts, first = Labelling(model, table, PredictSettings()), [], 0
    for batch in table.batches(labelling.inputs):
        found = labelling.label(batch, first)
        rows = found.output.select(_outputs(model)).append_column("row", pa.array(found.rows))
        rows = rows.append_column("inputs", matrix_column(found.features))
        parts.append(rows.filter(pc.invert(found.output["unusable"])))
        first += len(batch)
    return pa.Table.from_batches(parts)


def _paired(left: pa.Table, right: pa.Table, key: str) -> tuple[pa.Table, pa.Table]:
    """Keep the rows that both have, in the order of the first."""
    places = pc.index_in(left[key], right[key].combine_chunks(), skip_nulls=True)
    return left.filter(places.is_valid()), right.take(places.drop_null())
