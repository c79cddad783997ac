"""SVMs without a correcting function: the ordinary one, and one whose slacks are given."""

import numpy as np
from numpy.typing import ArrayLike

from lupi_core.arrays import Floats, check_privileged
from lupi_core.svm.base import Pair, PairwiseSVM
from lupi_core.svm.dual import Dual


class SMOClassifier(PairwiseSVM):
    """The ordinary SVM, by sequential minimal optimisation (SMO) or its conjugate form.

    `fit` ignores `privileged`, so that this can stand in for `SVMPlus`.

    Parameters
    ----------
    C : float, default=1.0
        The price of slack.
    gamma : float or {"scale", "auto"}, default="scale"
        The coefficient of the kernel on X, as in scikit-learn's `SVC`.
    solver : {"auto", "smo", "csmo"}, default="auto"
        "smo" takes cheap steps, and "csmo" dearer ones that are conjugate to earlier steps.
        "auto" turns from the first to the second if progress is slow.
    tol : float, default=1e-3
        The largest violation of optimality to accept, in units of the margin.
    kernel : {"rbf", "linear", "poly"}, default="rbf"
        The kernel on X.
    degree : int, default=3
        The degree of a polynomial kernel on X.
    coef0 : float, default=0.0
        The constant of a polynomial kernel on X; not negative.
    class_weight : dict or "balanced", default=None
        Multiplies `C` for each class.
    n_conjugate : int, default=None
        The most earlier steps that a step is conjugate to. None is as many as fit in the cache.
    cache_size : float, default=500
        MiB for the solver's matrices.
    max_iter : int, default=None
        The steps for each pair of classes, after which `fit` warns and stops. None allows the
        work of ten million plain steps.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes. Their pairs come in the order (0, 1), (0, 2), ..., (1, 2), ...
    support_ : ndarray of shape (n_vectors,)
        The numbers of the training rows that are support vectors.
    support_vectors_ : ndarray of shape (n_vectors, n_features)
        Those rows.
    dual_coef_ : ndarray of shape (n_class_pairs, n_vectors)
        Their coefficients y alpha, where y is +1 for the pair's later class.
    intercept_ : ndarray of shape (n_class_pairs,)
        The offsets b.
    objective_, n_iter_ : ndarray of shape (n_class_pairs,)
        The optimal values, and the steps that they took.

    References
    ----------
    Platt (1998), "Sequential minimal optimization: a fast algorithm for training support vector
    machines", Microsoft Research report MSR-TR-98-14.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from lupi_core import SMOClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> SMOClassifier().fit(X, y).predict(X[::50]).tolist()
    [0, 1, 2]
    """

    def _fit(self, points: Floats, pairs: list[Pair], privileged: ArrayLike | None) -> None:
        self._fit_pairs(points, pairs, [Dual(pair.space, pair.y, pair.cost) for pair in pairs])


class OracleSVM(SMOClassifier):
    """The widest margin with y f(x) >= 1 - slack, where the slacks are given.

    The slacks are `privileged`, of shape (n_rows,) or (n_rows, n_class_pairs). A row whose slack
    is NaN gets an ordinary one, at the price `C`. The parameters and fitted attributes are those
    of `SMOClassifier`.

    References
    ----------
    Vapnik & Vashist (2009), "A new learning paradigm: learning using privileged information",
    Neural Networks 22, 544.

    Examples
    --------
    The third row's slack lets it be misclassified:

    >>> from lupi_core import OracleSVM
    >>> X, y, slacks = [[0], [1], [2], [5], [6]], [0, 0, 1, 1, 1], [0, 0, 3, 0, 0]
    >>> OracleSVM(kernel="linear").fit(X, y, privileged=slacks).predict([[2], [4]]).tolist()
    [0, 1]
    """

    _advice = "give larger slacks (no function may fit these), standardise X, lower C"

    def _fit(self, points: Floats, pairs: list[Pair], privileged: ArrayLike | None) -> None:
        slacks, _ = check_privileged(privileged, len(points))
        if privileged is None:
            slacks = np.full((len(points), 1), np.nan)
        if slacks.shape[1] not in (1, len(pairs)):
            raise ValueError(
                f"privileged has {slacks.shape[1]} columns; OracleSVM takes one column of slacks, "
                f"or one for each pair of classes ({len(pairs)} here)"
            )
        duals = []
        columns = np.broadcast_to(slacks.T, (len(pairs), len(points)))
        for pair, column in zip(pairs, columns, strict=True):
            slack = column[pair.rows]
            cost = np.where(np.isnan(slack), pair.cost, np.inf)
            duals.append(Dual(pair.space, pair.y, cost, margin=1 - np.nan_to_num(slack)))
        self._fit_pairs(points, pairs, duals)
