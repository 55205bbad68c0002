"""The input and the result of a solver."""

from dataclasses import dataclass

from smaftsvm.support.arrays import Array


@dataclass(frozen=True)
class Problem:
    """Minimize ``½ Σ penalty θ² - linear_term θ + Σ loss_i(response_i - design_i θ)`` over θ.

    With ``width = 0`` the loss is ``max(upper_i r, lower_i r)``. With a positive width, and
    ``lower = -upper``, it is `upper` times Huber's loss: ``r² / (2 width) + width / 2`` inside
    ±width and ``|r|`` outside. An infinite width means ``upper_i r² / 2``.

    Attributes
    ----------
    design : ndarray of shape (rows, columns)
        Includes the intercept's column of ones.
    response : ndarray
    lower, upper : ndarray
        Slopes of each row's loss, with ``lower < upper``; `lower` may be positive.
    penalty : ndarray
        1 / C for kernel columns and 0 for the others.
    linear_term : ndarray
        The linear coefficients of the objective, which can represent omitted rows.
    width : float
    """

    design: Array
    response: Array
    lower: Array
    upper: Array
    penalty: Array
    linear_term: Array
    width: float = 0.0


@dataclass(frozen=True)
class Optimum:
    """The coefficients, the convergence flag and the iteration count."""

    coef: Array
    converged: bool
    iterations: int
