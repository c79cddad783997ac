"""GMLVQ's forerunners. Their parameters and attributes mean what GMLVQ's do."""

from numpy.typing import ArrayLike

from lupi_core.arrays import Seed
from lupi_core.lvq.base import ClassWeight, PrototypeClassifier
from lupi_core.lvq.gmlvq import sigmoid_steepness
from lupi_core.lvq.start import Counts
from lupi_core.lvq.training import Objective


class LVQ1(PrototypeClassifier):
    """Kohonen's rule: the nearest prototype moves toward a row of its class, and from others."""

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
    """The relative-margin cost under the Euclidean distance (Sato & Yamada 1995)."""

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
    """GLVQ that learns a weight for each column (Hammer & Villmann 2002): a diagonal Omega."""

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
