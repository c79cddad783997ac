"""Dividing a batch among random rows, rows where labels are scarce, and doubtful ones."""

import numpy as np
import pyarrow as pa

from lupi_core.arrays import Floats, Ints
from lupi_core.inputs import Inputs
from lupi_core.shift.record import Record
from lupi_core.suggestion import varied_draw
from lupi_flows.forecast.sides import compared
from lupi_flows.intake.rows_file import inputs_in
from lupi_flows.intake.sheets import DOUBT, RANDOM, SCARCE
from lupi_flows.model.labeller import Labeller

RANDOM_SHARE = 1 / 3
SCARCE_SHARE = 1 / 4  # only where the labels are unlike the table


def choose(model: Labeller, rows: pa.Table, count: int, seed: int) -> tuple[Ints, list[str]]:
    """Give places in a random sample of the unlabelled rows, and how each was drawn.

    The ways are interleaved, so that a sheet which is left half done is still a sound batch.
    """
    # Another model draws other rows, so that those which were skipped do not all come back.
    rng = np.random.default_rng([seed, sum(model.origin["class_sizes"])])
    inputs, left = inputs_in(rows), rng.permutation(len(rows))
    drawn = {RANDOM: left[: round(RANDOM_SHARE * count)]}
    left = left[len(drawn[RANDOM]) :]
    if (scarcity := _scarcity(model, rows)) is not None:
        keys = scarcity[left] + rng.gumbel(size=len(left))
        drawn[SCARCE] = left[np.argsort(-keys)[: round(SCARCE_SHARE * count)]]
        left = np.setdiff1d(left, drawn[SCARCE])
    rest = count - sum(map(len, drawn.values()))
    drawn = {DOUBT: left[_doubtful(model, inputs[left], rest, rng)], **drawn}
    order = np.argsort(
        np.hstack([np.arange(len(n)) / len(n) for n in drawn.values()]), kind="stable"
    )
    ways = np.repeat(list(drawn), list(map(len, drawn.values())))
    return np.hstack(list(drawn.values()))[order], ways[order].tolist()


def _doubtful(model: Labeller, inputs: Inputs, count: int, rng: np.random.Generator) -> Ints:
    doubt = model.target.doubt(model.estimator.judge(inputs))
    return varied_draw(inputs.values, doubt**2, count, rng)


def _scarcity(model: Labeller, rows: pa.Table) -> Floats | None:
    """Give the log of the table's density over the labels', if the two differ."""
    if not isinstance(model.record, Record):
        return None
    shift = compared(model, rows).shift
    if not (shift.differs and shift.selecting):
        return None
    scarcity = shift.scarcity(shift.sample.levels, shift.sample.outlying)
    # Rows with no labels nearby come first, but not so far ahead that they take every draw.
    most = np.max(scarcity, where=np.isfinite(scarcity), initial=0) + 1
    return np.asarray(np.minimum(scarcity, most))
