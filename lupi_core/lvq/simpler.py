"""GMLVQ's forerunners. Their parameters and attributes mean what GMLVQ's do."""

from numpy.typing import ArrayLike

from lupi_core.arrays import Seed
from lupi_core.lvq.base import ClassWeight, PrototypeClassifier
from lupi_core.lvq.gmlvq import sigmoid_steepness
from lupi_core.lvq.start import Counts
from lupi_core.lvq.training import Objective


class LVQ1(PrototypeClassifier):
    """Kohonen's rule: the nearest prototype moves toward a row of its class, and from others.

    The fitted attributes are those of `GMLVQ`.

    Parameters
    ----------
    prototypes_per_class : int, list of int or dict, default=1
        One count for all classes, a count for each in sorted order, or a mapping from class.
    max_iter : int, default=200
        The most epochs.
    tol : float, default=1e-3
        The least progress that keeps training going; see `GMLVQ`. With 0, all `max_iter` are run.
    random_state : int or RandomState, default=None
        Seeds the starting prototypes and the order of the rows.
    learning_rate : float, default=0.01
        The prototypes' online rate, for X scaled to a mean variance of 1.
    decay : float, default=1e-5
        In epoch e = 0, 1, ... rates are divided by 1 + decay * e.
    shuffle : bool, default=True
        False visits the rows in the order given.
    initial_prototypes : array-like of shape (n_prototypes, n_features), default=None
        Sorted by class. None starts them at means of random subsets of each class.

    References
    ----------
    Kohonen (1990), "The self-organizing map", Proceedings of the IEEE 78, 1464.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import LVQ1
    >>> X, y = load_iris(return_X_y=True)
    >>> LVQ1(random_state=0).fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    solver = "sgd"
    metric_learning_rate = 0.0
    class_weight: ClassWeight = None

    def __init__(
        self,
        prototypes_per_class: Counts = 1,
        *,
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Seed = None,
        learning_rate: float = 0.01,
        decay: float = 1e-5,
        shuffle: bool = True,
        initial_prototypes: ArrayLike | None = None,
    ) -> None:
        self.prototypes_per_class = prototypes_per_class
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.decay = decay
        self.shuffle = shuffle
        self.initial_prototypes = initial_prototypes

    def _objective(self) -> Objective:
        return Objective(cost="lvq1", learned="nothing")


class GLVQ(LVQ1):
    """The relative-margin cost under the Euclidean distance (Sato & Yamada 1995).

    The fitted attributes are those of `GMLVQ`.

    Parameters
    ----------
    prototypes_per_class : int, list of int or dict, default=1
        One count for all classes, a count for each in sorted order, or a mapping from class.
    solver : {"sgd", "lbfgs"}, default="sgd"
        The online rule, or minimisation of the cost of all rows together.
    max_iter : int, default=200
        The most epochs (sgd) or iterations (lbfgs).
    tol : float, default=1e-3
        The least progress that keeps training going; see `GMLVQ`. With 0, all `max_iter` are run.
    random_state : int or RandomState, default=None
        Seeds the starting prototypes and the order of the rows.
    activation : {"identity", "sigmoid"}, default="identity"
        The function of the relative margin whose mean is minimised.
    beta : float, default=5.0
        The sigmoid's steepness.
    learning_rate : float, default=0.01
        The prototypes' online rate, for X scaled to a mean variance of 1.
    decay : float, default=1e-5
        In epoch e = 0, 1, ... rates are divided by 1 + decay * e.
    shuffle : bool, default=True
        False visits the rows in the order given.
    class_weight : dict or "balanced", default=None
        A weight for each class. "balanced" gives all classes the same total.
    initial_prototypes : array-like of shape (n_prototypes, n_features), default=None
        Sorted by class. None starts them at means of random subsets of each class.

    References
    ----------
    Sato & Yamada (1995), "Generalized learning vector quantization", NIPS 8, 423.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import GLVQ
    >>> X, y = load_iris(return_X_y=True)
    >>> GLVQ(random_state=0).fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    def __init__(
        self,
        prototypes_per_class: Counts = 1,
        *,
        solver: str = "sgd",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Seed = None,
        activation: str = "identity",
        beta: float = 5.0,
        learning_rate: float = 0.01,
        decay: float = 1e-5,
        shuffle: bool = True,
        class_weight: ClassWeight = None,
        initial_prototypes: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            prototypes_per_class,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
            learning_rate=learning_rate,
            decay=decay,
            shuffle=shuffle,
            initial_prototypes=initial_prototypes,
        )
        self.solver = solver
        self.activation = activation
        self.beta = beta
        self.class_weight = class_weight

    def _objective(self) -> Objective:
        return Objective(steepness=sigmoid_steepness(self.activation, self.beta), learned="nothing")


class GRLVQ(GLVQ):
    """GLVQ that learns a weight for each column (Hammer & Villmann 2002): a diagonal Omega.

    The fitted attributes are those of `GMLVQ`.

    Parameters
    ----------
    prototypes_per_class : int, list of int or dict, default=1
        One count for all classes, a count for each in sorted order, or a mapping from class.
    solver : {"sgd", "lbfgs"}, default="sgd"
        The online rule, or minimisation of the cost of all rows together.
    max_iter : int, default=200
        The most epochs (sgd) or iterations (lbfgs).
    tol : float, default=1e-3
        The least progress that keeps training going; see `GMLVQ`. With 0, all `max_iter` are run.
    random_state : int or RandomState, default=None
        Seeds the starting prototypes and the order of the rows.
    activation : {"identity", "sigmoid"}, default="identity"
        The function of the relative margin whose mean is minimised.
    beta : float, default=5.0
        The sigmoid's steepness.
    learning_rate : float, default=0.01
        The prototypes' online rate, for X scaled to a mean variance of 1.
    metric_learning_rate : float, default=0.001
        The online rate of the columns' weights, likewise.
    decay : float, default=1e-5
        In epoch e = 0, 1, ... rates are divided by 1 + decay * e.
    shuffle : bool, default=True
        False visits the rows in the order given.
    class_weight : dict or "balanced", default=None
        A weight for each class. "balanced" gives all classes the same total.
    initial_prototypes : array-like of shape (n_prototypes, n_features), default=None
        Sorted by class. None starts them at means of random subsets of each class.

    References
    ----------
    Hammer & Villmann (2002), "Generalized relevance learning vector quantization", Neural
    Networks 15, 1059.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import GRLVQ
    >>> X, y = load_iris(return_X_y=True)
    >>> GRLVQ(random_state=0).fit(X, y).predict(X[:2]).tolist()
    [0, 0]
    """

    def __init__(
        self,
        prototypes_per_class: Counts = 1,
        *,
        solver: str = "sgd",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Seed = None,
        activation: str = "identity",
        beta: float = 5.0,
        learning_rate: float = 0.01,
        metric_learning_rate: float = 0.001,
        decay: float = 1e-5,
        shuffle: bool = True,
        class_weight: ClassWeight = None,
        initial_prototypes: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            prototypes_per_class,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            random_state=random_state,
            activation=activation,
            beta=beta,
            learning_rate=learning_rate,
            decay=decay,
            shuffle=shuffle,
            class_weight=class_weight,
            initial_prototypes=initial_prototypes,
        )
        self.metric_learning_rate = metric_learning_rate

    def _objective(self) -> Objective:
        steepness = sigmoid_steepness(self.activation, self.beta)
        return Objective(steepness=steepness, learned="diagonal")
