"""Generalised matrix learning vector quantisation."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats, Ints, Seed
from lupi_core.lvq.base import ClassWeight, PrototypeClassifier
from lupi_core.lvq.start import Counts, given_array, leading_map
from lupi_core.lvq.training import Examples, Objective
from lupi_core.parameters import require_at_least, require_choice


def sigmoid_steepness(activation: str, beta: float) -> float:
    require_choice("activation", activation, ("identity", "sigmoid"))
    require_at_least("beta", beta, 1e-6)
    return float(beta) if activation == "sigmoid" else 0.0


class GMLVQ(PrototypeClassifier):
    """Nearest-prototype classifier that learns its metric (Schneider, Biehl & Hammer 2009).

    Parameters
    ----------
    prototypes_per_class : a number, a list in the order of the sorted classes, or a mapping.
    solver : "sgd" is the online rule; "lbfgs" minimises the cost of all rows together.
    max_iter : most epochs (sgd) or iterations (lbfgs).
    tol : sgd stops when five epochs lower the mean cost by less than this, and lbfgs when an
        iteration lowers it by a hundredth of this. With 0, all `max_iter` are run.
    random_state : seeds the starting prototypes and the order of the rows.
    activation, beta : the function of the relative margin, "identity" or "sigmoid", and the
        sigmoid's steepness. A steep one attends to rows near a boundary.
    cost : "margin" is the paper's. "likelihood" (lbfgs only) makes the probability of a prototype
        the softmax of minus its distance, and maximises that of the right class.
    matrices : one "global" matrix, one per "class", or one per "prototype".
    rank : rows of each Omega; None is full rank.
    regularization : weight of (tr Lambda - log det Lambda) / 2, averaged over the matrices. It
        keeps them from collapsing onto a few directions.
    learn_metric : False keeps the starting matrices.
    learning_rate, metric_learning_rate, decay : in epoch e = 0, 1, ... the rates for prototypes and
        matrices are these over 1 + decay * e. They hold for X scaled to a mean variance of 1.
    shuffle : False visits the rows in the order given.
    class_weight : a mapping from class to weight, or "balanced".
    initial_prototypes : (L, m), sorted by class. By default, means of random subsets of each class.
    initial_omega : (r, m), or (G, r, m) for each matrix its own.

    Attributes
    ----------
    prototypes_ (L, m) and prototype_labels_ (L,); omegas_ (G, r, m) and prototype_maps_ (L,), the
    index of each prototype's Omega; offsets_ (L,), added to distances and zero under the margin
    cost; lambdas_, lambda_ and relevances_; n_iter_, converged_ and costs_ (n_iter_,).
    """

    def __init__(
        self,
        prototypes_per_class: Counts = 1,
        solver: str = "sgd",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Seed = None,
        *,
        activation: str = "identity",
        beta: float = 5.0,
        cost: str = "margin",
        matrices: str = "global",
        rank: int | None = None,
        regularization: float = 0.0,
        learn_metric: bool = True,
        learning_rate: float = 0.01,
        metric_learning_rate: float = 0.001,
        decay: float = 1e-5,
        shuffle: bool = True,
        class_weight: ClassWeight = None,
        initial_prototypes: ArrayLike | None = None,
        initial_omega: ArrayLike | None = None,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.activation = activation
        self.beta = beta
        self.cost = cost
        self.matrices = matrices
        self.rank = rank
        self.regularization = regularization
        self.learn_metric = learn_metric
        self.learning_rate = learning_rate
        self.metric_learning_rate = metric_learning_rate
        self.decay = decay
        self.shuffle = shuffle
        self.class_weight = class_weight
        self.initial_prototypes = initial_prototypes
        self.initial_omega = initial_omega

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

    def _initial_maps(self, examples: Examples, codes: Ints, scale: float) -> tuple[Floats, Ints]:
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
