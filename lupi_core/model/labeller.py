"""A finished model: raw feature values in; labels, probabilities and warnings out."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lupi_core.arrays import Bools, Floats, Ints, Labels
from lupi_core.model.calibration import calibrated, class_scores
from lupi_core.model.familiarity import Familiarity
from lupi_core.model.origin import Origin
from lupi_core.model.scaling import Standardiser

if TYPE_CHECKING:
    from lupi_core.evaluation.class_shares import ClassResponse
    from lupi_core.evaluation.purity import PurityCurves

LARGEST_VALUE = 1e100  # squares of larger ones could overflow


class Assessment(NamedTuple):
    codes: Ints  # indices into the model's classes
    probabilities: Floats
    nearest: Ints | None  # None for a model without prototypes
    unfamiliar: Bools


def log_probabilities(probabilities: Floats) -> Floats:
    return np.asarray(np.log(probabilities.clip(1e-300)))


@dataclass(repr=False)
class Labeller:
    """A classifier with its scaling, calibration, column names and origin.

    `lupi.train` makes one and `lupi.load_model` opens one. Its methods take the features
    themselves; `lupi.predict` also computes them from a raw table by the model's recipe.

    Attributes
    ----------
    features : list of str
        The columns that it needs.
    classes : list
        In the order of the probabilities.
    scaler, classifier, calibration
        Applied in turn. With `raw`, the classifier does its own scaling, takes missing values and
        gives probabilities, and a calibration (if any) acts on their logarithms.
    class_values : ndarray of shape (n_classes,)
        The label is the class with the greatest probability times this. They are all 1 unless
        the model was asked for the least balanced error.
    familiarity : Familiarity
        The region that the training rows occupy.
    origin : dict
        The variant, table, recipe, held-out scores and versions.
    raw : bool
    purity, response
        What held-out rows showed, for pure samples and class shares. None in format 1.
    trained_ids : ndarray or None
        The sorted IDs of the labelled rows, as bytes or integers.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> model.predict([[1], [18]]).tolist()
    ['low', 'high']
    """

    features: list[str]
    classes: list[Any]
    scaler: Standardiser
    classifier: Any
    calibration: Floats | None
    class_values: Floats
    familiarity: Familiarity
    origin: Origin = field(default_factory=lambda: cast(Origin, {}))
    raw: bool = False
    purity: "PurityCurves | None" = None
    response: "ClassResponse | None" = None
    trained_ids: NDArray[Any] | None = None

    def __repr__(self) -> str:
        variant = self.origin.get("variant", type(self.classifier).__name__)
        return f"<Labeller {variant}: {self.classes} from {', '.join(self.features)}>"

    @property
    def classes_(self) -> Labels:
        return np.array(self.classes)

    @property
    def spread(self) -> Floats:
        """The standard deviation of each feature in training."""
        return self.scaler.scale_ if self.familiarity.spread is None else self.familiarity.spread

    @property
    def prototype_model(self) -> Any:
        """The prototype classifier inside, if any, which takes rows as `basis` gives them."""
        wrapped = (getattr(self.classifier, n, None) for n in ("gmlvq_", "student_", "classifier_"))
        inner = self.classifier if self.raw else next(filter(None, wrapped), self.classifier)
        return inner if hasattr(inner, "prototype_labels_") else None

    def basis(self, X: Floats) -> Floats:
        """Return rows of raw feature values as the innermost classifier sees them."""
        if self.raw:
            return X
        scaled = self.scaler.transform(X)
        return self.classifier.in_basis(scaled) if hasattr(self.classifier, "in_basis") else scaled

    def standardised(self, X: Floats) -> Floats:
        """Return rows in standard deviations from the training mean, with 0 for a missing value."""
        return np.nan_to_num((X - self.familiarity.mean) / self.spread, copy=False)

    def unusable(self, X: Floats) -> Bools:
        """Mark the rows that lack too many features (NaN) to be labelled."""
        allowed = len(self.features) // 2 if self.raw else 0
        return np.asarray(np.isnan(X).sum(axis=1) > allowed)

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
        rows = self._cleaned(self._by_name(X))
        if len(lacking := np.flatnonzero(self.unusable(rows))):
            first = self.features[np.isnan(rows[lacking[0]]).argmax()]
            raise ValueError(
                f"{len(lacking):,} rows cannot be labelled: row {lacking[0]} has no valid {first}; "
                "lupi.predict labels the others and flags these"
            )
        return self.judge(rows)

    def predict(self, X: ArrayLike) -> Labels:
        """Return the class of each row of X, which is as for `assess`."""
        return self.classes_[self.assess(X).codes]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return probabilities of shape (n_rows, n_classes) for X, which is as for `assess`."""
        return self.assess(X).probabilities

    def judge(self, rows: Floats) -> Assessment:
        """Assess an array that is already in order, clean and usable."""
        nearest = None
        if self.raw:
            probabilities, nearest = self.classifier.probabilities_and_nearest(rows)
            if self.calibration is not None:
                probabilities = calibrated(log_probabilities(probabilities), self.calibration)
        else:
            if self.prototype_model is None:
                scores = class_scores(self.classifier, self.scaler.transform(rows))
            else:
                scores, nearest = self.prototype_model.scores_and_nearest(self.basis(rows))
            probabilities = calibrated(scores, cast(Floats, self.calibration))
        return Assessment(
            codes=(probabilities * self.class_values).argmax(axis=1),
            probabilities=probabilities,
            nearest=nearest,
            unfamiliar=self.familiarity.distances(rows) > self.familiarity.limit,
        )

    def _by_name(self, X: Any) -> list[Any]:
        """Return the features' columns, from a DataFrame, astropy or Arrow table, or array."""
        listed = getattr(X, "column_names", getattr(X, "columns", None))
        if listed is None:
            listed = getattr(getattr(X, "dtype", None), "names", None) or []
        names = [name for name in listed if isinstance(name, str)]
        if not names:
            rows = X if np.ma.isMaskedArray(X) else np.asarray(X)
            if rows.ndim != 2 or rows.shape[1] != len(self.features):
                wanted = f"a column for each of {', '.join(self.features)}"
                raise ValueError(f"X has the shape {rows.shape}, but needs {wanted}")
            return list(rows.T)
        # Another letter case will do, unless it spells another feature, as m_r does for M_r.
        others = {name.lower(): name for name in names if name not in self.features}
        found = {
            name: name if name in names else others.get(name.lower()) for name in self.features
        }
        if lacking := [name for name, column in found.items() if column is None]:
            raise ValueError(
                f"X has no column {lacking[0]}; lupi.predict computes the features of a raw table"
            )
        return [X[column] for column in found.values()]

    def _cleaned(self, columns: list[Any]) -> Floats:
        rules = self.origin.get("cleaning", {"sentinels": [], "ranges": {}})
        ranges = {name.lower(): span for name, span in rules["ranges"].items()}
        rows = np.empty((len(columns[0]), len(columns)))
        for values, name, column in zip(rows.T, self.features, columns, strict=True):
            values[:] = np.asarray(column, dtype=np.float64)
            if isinstance(mask := getattr(column, "mask", None), np.ndarray):
                values[mask] = np.nan
            # A number typed by the user must equal the same number stored in single precision.
            stored = np.float32 if np.asarray(column).dtype == np.float32 else np.float64
            with np.errstate(over="ignore"):
                low, high = np.array(ranges.get(name.lower(), (-np.inf, np.inf)), stored)
                bad = np.isin(values, np.array(rules["sentinels"], stored))
            values[bad | (values < low) | (values > high) | (abs(values) >= LARGEST_VALUE)] = np.nan
        return rows
