"""Generalised matrix learning vector quantisation."""

from numbers import Integral

import numpy as np
from attrs import field
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats, Ints, Seed
from lupi_core.checks.parameters import constructor, require_at_least, require_choice
from lupi_core.lvq.base import ClassWeight, PrototypeClassifier
from lupi_core.lvq.start import given_array, leading_map
from lupi_core.lvq.training import Objective, WeightedRows


def sigmoid_steepness(activation: str, beta: float) -> float:
    require_choice("activation", activation, ("identity", "sigmoid"))
    require_at_least("beta", beta, 1e-6)
    return float(beta) if activation == "sigmoid" else 0.0


@constructor(kw_only=True)
class GMLVQ(PrototypeClassifier):
    """Nearest-prototype classifier that learns its metric (Schneider, Biehl & Hammer 2009).

    A row takes the class of its nearest prototype w under the distance `|Omega (x - w)|^2`.
    Training moves the prototypes and Omega together. Standardise the features first.

    Parameters
    ----------
    prototypes_per_class : int, list of int or dict, default=1
        One count for all classes, a count for each in sorted order, or a mapping from class.
    solver : {"sgd", "lbfgs"}, default="sgd"
        "sgd" is the online rule. "lbfgs" minimises the cost of all rows together.
    max_iter : int, default=200
        The most epochs (sgd) or iterations (lbfgs).
    tol : float, default=1e-3
        Online training stops when five epochs lower the mean cost by less than this, and lbfgs when
        an iteration lowers it by a hundredth of this. With 0, all `max_iter` are run.
    random_state : int or RandomState, default=None
        Seeds the starting prototypes and the order of the rows.
    activation : {"identity", "sigmoid"}, default="identity"
        The function of the relative margin (d+ - d-) / (d+ + d-) whose mean is minimised.
    beta : float, default=5.0
        The sigmoid's steepness. A steep one attends to rows near a boundary.
    cost : {"margin", "likelihood"}, default="margin"
        "margin" is the paper's. "likelihood" (lbfgs only) makes the probability of a prototype
        the softmax of minus its distance, and maximises that of the right class.
    matrices : {"global", "class", "prototype"}, default="global"
        One Omega in all, one for each class, or one for each prototype.
    rank : int, default=None
        The number of rows of each Omega. None is full rank.
    regularization : float, default=0.0
        The weight of (tr Lambda - log det Lambda) / 2, averaged over the matrices, where
        Lambda = Omega'Omega. It keeps them from collapsing onto a few directions.
    learn_metric : bool, default=True
        False keeps the starting matrices.
    learning_rate : float, default=0.01
        The prototypes' rate (sgd), for X scaled to a mean variance of 1.
    metric_learning_rate : float, default=0.001
        The matrices' rate (sgd), likewise.
    decay : float, default=1e-5
        In epoch e = 0, 1, ... both rates are divided by 1 + decay * e.
    shuffle : bool, default=True
        False visits the rows in the order given.
    class_weight : dict or "balanced", default=None
        A weight for each class. "balanced" gives all classes the same total.
    initial_prototypes : array-like of shape (n_prototypes, n_features), default=None
        Sorted by class. None starts them at means of random subsets of each class.
    initial_omega : array-like of shape (rank, n_features), default=None
        Or (n_matrices, rank, n_features). None is the identity or, at a lower rank, the
        directions that best separate the class means.
    keep_best : bool, default=False
        With sgd, keep the model of the epoch that ended with the least weighted training error,
        in place of the last one's. The training itself is unchanged.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        The prototypes, sorted by class, in the units of X.
    prototype_labels_ : ndarray of shape (n_prototypes,)
        Each prototype's class.
    omegas_ : ndarray of shape (n_matrices, rank, n_features)
        The maps Omega. The properties `lambdas_`, `lambda_` and `relevances_` follow from them.
    prototype_maps_ : ndarray of shape (n_prototypes,)
        The index of each prototype's Omega.
    offsets_ : ndarray of shape (n_prototypes,)
        Added to the distances. Zero under the margin cost.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes.
    n_iter_ : int
        The epochs or iterations run.
    converged_ : bool
        Whether `tol` ended the training.
    costs_ : ndarray of shape (n_iterations,)
        The mean cost in each epoch or iteration.

    References
    ----------
    Schneider, Biehl & Hammer (2009), "Adaptive relevance matrices in learning vector
    quantization", Neural Computation 21, 3532.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import GMLVQ
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GMLVQ(prototypes_per_class=2, random_state=0).fit(X, y)
    >>> model.prototypes_.shape, model.predict(X[::50]).tolist()
    ((6, 4), [0, 1, 2])
    """

    solver: str = field(default="sgd", kw_only=False)
    max_iter: int = field(default=200, kw_only=False)
    tol: float = field(default=1e-3, kw_only=False)
    random_state: Seed = field(default=None, kw_only=False)
    activation: str = "identity"
    beta: float = 5.0
    cost: str = "margin"
    matrices: str = "global"
    rank: int | None = None
    regularization: float = 0.0
    learn_metric: bool = True
    metric_learning_rate: float = 0.001
    class_weight: ClassWeight = None
    initial_omega: ArrayLike | None = None
    keep_best: bool = False

    def _objective(self) -> Objective:
        require_choice("cost", self.cost, ("margin", "likelihood"))
        require_at_least("regularization", self.regularization, 0)
        if self.cost == "likelihood" and self.solver != "lbfgs":
            raise ValueError('cost="likelihood" needs solver="lbfgs"')
        return Objective(
            cost="likelihood" if self.cost == "likelihood" else "margin",
            steepness=sigmoid_steepness(self.activation, self.beta),
            learned="matrix" if self.learn_metric else "nothing",
            regularization=self.regularization if self.learn_metric else 0.0,
        )

    def _initial_maps(
        self, examples: WeightedRows, codes: Ints, scale: float
    ) -> tuple[Floats, Ints]:
        sharing = {
            "global": np.zeros_like(codes),
            "class": codes,
            "prototype": np.arange(len(codes)),
        }
        require_choice("matrices", self.matrices, sharing)
        owners, m = sharing[self.matrices], examples.X.shape[1]
        if self.rank is not None:
            require_at_least("rank", self.rank, 1, Integral)
        shape = (int(owners.max()) + 1, min(self.rank or m, m), m)
        if self.initial_omega is None:
            omega = leading_map(examples, shape[1]) / np.sqrt(shape[1])
        else:
            omega = scale * given_array("initial_omega", self.initial_omega, shape[1:], shape)
            if not omega.any(axis=(-2, -1)).all():
                raise ValueError("initial_omega is all zero")
        return np.broadcast_to(omega, shape).copy(), owners

    def _class_score(self, distances: Floats) -> Floats:
        if self.cost == "margin":
            return super()._class_score(distances)
        nearest = distances.min(axis=0)
        score: Floats = np.log(np.exp(nearest - distances).sum(axis=0)) - nearest
        return score
