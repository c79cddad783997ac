"""GMLVQ's forerunners."""

from lupi_core.checks.parameters import constructor
from lupi_core.lvq.base import ClassWeight, PrototypeClassifier
from lupi_core.lvq.gmlvq import sigmoid_steepness
from lupi_core.lvq.training import Objective


class LVQ1(PrototypeClassifier):
    """Kohonen's rule: the nearest prototype moves toward a row of its class, and from others.

    Its parameters and fitted attributes are among those of `GMLVQ`.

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

    def _objective(self) -> Objective:
        return Objective(cost="lvq1", learned="nothing")


@constructor(kw_only=True)
class GLVQ(LVQ1):
    """The relative-margin cost under the Euclidean distance (Sato & Yamada 1995).

    Its parameters and fitted attributes are among those of `GMLVQ`.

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

    solver: str = "sgd"
    activation: str = "identity"
    beta: float = 5.0
    class_weight: ClassWeight = None

    def _objective(self) -> Objective:
        return Objective(steepness=sigmoid_steepness(self.activation, self.beta), learned="nothing")


@constructor(kw_only=True)
class GRLVQ(GLVQ):
    """GLVQ that learns a weight for each column (Hammer & Villmann 2002): a diagonal Omega.

    Its parameters and fitted attributes are among those of `GMLVQ`.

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

    metric_learning_rate: float = 0.001

    def _objective(self) -> Objective:
        steepness = sigmoid_steepness(self.activation, self.beta)
        return Objective(steepness=steepness, learned="diagonal")
