"""The model. It lies above the estimators and the recipes, since it holds one of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from pydantic import TypeAdapter

from lupi_catalogs import CatalogError, Recipe, View
from lupi_catalogs.recipe.units import unit_of
from lupi_catalogs.tables.fields import described
from lupi_core.arrays import Bools, Floats, Ints, Labels
from lupi_core.checks.fitted import fitted_floats, require
from lupi_core.evaluation.explanation import Portrait
from lupi_core.inputs import Inputs
from lupi_core.model.contract import Estimator
from lupi_core.model.familiarity import Familiarity
from lupi_core.storage.kinds import Description
from lupi_flows.errors import LupiError
from lupi_flows.intake.inputs import InputReader
from lupi_flows.model.migrations import from_format_1_or_2
from lupi_flows.model.origin import Origin
from lupi_flows.targets import Target


class Assessment(NamedTuple):
    codes: Ints  # indices into the model's classes
    probabilities: Floats
    nearest: Ints | None  # None for a model without prototypes
    unfamiliar: Bools


@dataclass(frozen=True, repr=False, eq=False)
class Labeller:
    """A trained model: a recipe, a target, a fitted estimator and a record of held-out rows.

    `lupi.train` makes one and `lupi.load_model` opens one. Its methods take the features
    themselves; `lupi.predict` also computes them from a raw table by the model's recipe.

    Attributes
    ----------
    recipe : Recipe
        How a table's columns become inputs.
    target : Target
        What it predicts.
    estimator : estimator
        Takes raw inputs; its scaling and calibration are inside it.
    familiarity : Familiarity
        The region that the training rows occupy.
    origin : dict
        The variant, table, held-out scores and versions.
    record : object or None
        What held-out rows showed, for figures about other tables. None in format 1.
    portrait : Portrait or None
        Its prototypes, and the relevance of each feature.
    trained_ids : ndarray or None
        The sorted IDs of the labelled rows, as bytes or integers.
    trained_rows : ndarray or None
        A checksum of each labelled row's inputs.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> model.predict([[1], [18]]).tolist()
    ['low', 'high']
    """

    recipe: Recipe
    target: Target
    estimator: Estimator
    familiarity: Familiarity
    origin: Origin
    record: Any = None
    portrait: Portrait | None = None
    trained_ids: NDArray[Any] | None = None
    trained_rows: NDArray[np.uint64] | None = None

    def __repr__(self) -> str:
        variant = self.origin.get("variant", "model")
        learned = self.classes or self.recipe.quantity
        return f"<Labeller {variant}: {learned} from {', '.join(self.features)}>"

    @property
    def features(self) -> list[str]:
        """The columns that it needs: any bands, their errors, and the other features."""
        return self.recipe.needed

    @property
    def classes(self) -> list[Any]:
        """The classes, in the order of the probabilities. A quantity has none."""
        return self.target.classes

    @property
    def classes_(self) -> Labels:
        return np.array(self.classes)

    def assess(self, X: ArrayLike) -> Assessment:
        """Give each row's class, probabilities and nearest prototype, and whether it is odd.

        Parameters
        ----------
        X : table or array-like of shape (n_rows, n_features)
            A table's columns are found by name. An array's must be in the order of `features`.
            Sentinels and values out of range count as missing, as they did in training.

        Returns
        -------
        Assessment

        Raises
        ------
        ValueError
            If a row lacks too many features. `lupi.predict` flags such rows instead.
        """
        inputs = self._inputs(X)
        if len(lacking := np.flatnonzero(~inputs.usable(self.estimator.takes_gaps))):
            first = self.recipe.gap_names[inputs.first_gap[lacking[0]]]
            raise ValueError(
                f"{len(lacking):,} rows cannot be labelled: row {lacking[0]} has no valid {first}; "
                "lupi.predict labels the others and flags these"
            )
        found = self.estimator.judge(inputs)
        unfamiliar = self.familiarity.excludes(inputs.values)
        return Assessment(found.labels, found.p, found.nearest, unfamiliar)

    def predict(self, X: ArrayLike) -> Labels:
        """Return the class, or the median quantity, of each row of X, which is as for `assess`."""
        return self.target.answers(self.assess(X).codes)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return probabilities of shape (n_rows, n_classes) for X, which is as for `assess`."""
        if not self.classes:
            raise ValueError("a quantity has no classes; use lupi.densities, or predict with bins")
        return self.assess(X).probabilities

    def binned(self, edges: Sequence[float]) -> Self:
        """Return a model whose classes are the ranges of this one's quantity between `edges`."""
        return replace(self, **self.target.binned(edges, self.estimator, self.record))

    def _inputs(self, X: Any) -> Inputs:
        batch = _as_batch(X, self.features)
        as_given = self.recipe.model_copy(update={"define": {}, "derive": {}, "where": None})
        try:
            reader = InputReader(as_given, view := View(batch.schema, "X", as_given))
            return reader.read(view.apply(batch)[0])[0]
        except (CatalogError, LupiError) as error:
            cause = str(error).partition(" To rename one")[0].rstrip(".")
            raise ValueError(f"{cause}. lupi.predict prepares a raw table") from None

    @classmethod
    def migrated(cls, old: Description, version: int) -> Description:
        """Bring what an older file holds up to today's format."""
        return old._replace(parameters=from_format_1_or_2(old.parameters))

    def check_fitted_arrays(self) -> None:
        """Raise ValueError unless the parts agree. Each estimator has checked its own arrays."""
        width, region = len(self.recipe.input_names), self.familiarity
        require(
            self, len(set(self.recipe.gap_names)) == width, "the features are not all different"
        )
        takes_them = self.estimator.n_features_in_ == width
        require(self, takes_them, f"the estimator does not take {width} features")
        fitted_floats(region, "mean", width)
        fitted_floats(region, "whitening", width, width)
        positive = (fitted_floats(region, "spread", width) > 0).all() and 0 <= region.limit < np.inf
        require(region, positive, "a spread or the limit is out of range")
        self.target.check_model(self.estimator, self.record)
        if (ids := self.trained_ids) is not None:
            listed = ids.ndim == 1 and ids.dtype.kind in "iS" and (ids[1:] >= ids[:-1]).all()
            require(self, listed, "the training IDs are not a sorted list")
        if (sums := self.trained_rows) is not None:
            require(self, sums.ndim == 1 and len(sums) > 0, "the checksums are not a list")
        for each in self.portrait.prototypes if self.portrait else []:
            fits = 0 <= each.code < len(self.target.strata) and len(each.typical) == width
            require(self, fits, "its portrait does not describe this model")
        if "content" in self.origin:  # a user may have built the model, with notes of their own
            sizes = TypeAdapter(Origin).validate_python(self.origin, strict=True)["class_sizes"]
            require(self, len(sizes) == len(self.target.strata), "its origin is another model's")


def _as_batch(X: Any, features: list[str]) -> pa.RecordBatch:
    """Take the columns that may be features from a DataFrame, astropy or Arrow table, or array."""
    listed = getattr(X, "column_names", getattr(X, "columns", None))
    if listed is None:
        listed = getattr(getattr(X, "dtype", None), "names", None) or []
    if names := [name for name in listed if isinstance(name, str)]:
        wanted = set(map(str.lower, features))
        columns = {name: X[name] for name in names if name.lower() in wanted}
    else:
        rows = X if np.ma.isMaskedArray(X) else np.asarray(X)
        if rows.ndim != 2 or rows.shape[1] != len(features):
            needs = f"a column for each of {', '.join(features)}"
            raise ValueError(f"X has the shape {rows.shape}, but needs {needs}")
        columns = dict(zip(features, rows.T, strict=True))

    def numbers(column: Any) -> pa.Array:
        # Single precision is kept, since sentinels are compared in the precision that was stored.
        kind = np.float32 if np.asarray(column).dtype.str.endswith("f4") else np.float64
        mask = getattr(column, "mask", None)
        return pa.array(
            np.asarray(column, kind), mask=mask if isinstance(mask, np.ndarray) else None
        )

    def unit(name: str) -> str:
        if isinstance(X, pa.Table | pa.RecordBatch):
            return unit_of(X.schema.field(name))
        return str(getattr(columns[name], "unit", None) or "")

    arrays = {name: numbers(column) for name, column in columns.items()}
    schema = pa.schema([described(name, array.type, unit(name)) for name, array in arrays.items()])
    return pa.record_batch(arrays, schema=schema)
