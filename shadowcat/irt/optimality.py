"""Gains in a function of the information matrix from adding one item.

An item adds ``w a a'``, which has rank one, so each gain needs only one inverse for the bank.
"""

import numpy as np

from shadowcat.irt.matrices import add_outer, combine, inverse, quadratic
from shadowcat_solvers.compiled import Floats, kernel


def determinant_gains(slopes: Floats, w: Floats, matrix: Floats) -> Floats:
    """The change in the log determinant."""
    gains = w.copy()
    _times_variances(slopes, matrix, gains)
    return np.log1p(gains, out=gains)


@kernel
def _times_variances(slopes: Floats, matrix: Floats, values: Floats) -> None:
    """Multiply each item's value by the variance of its z, under the matrix's inverse."""
    covariance = inverse(matrix)
    for i in range(len(values)):
        values[i] *= quadratic(covariance, slopes[i])


@kernel
def variance_gains(slopes: Floats, w: Floats, matrix: Floats, targets: Floats) -> Floats:
    """The drop in the summed variances of the composites that are the rows of ``targets``."""
    covariance, gains = inverse(matrix), np.empty(len(w))
    product, spread = np.empty(len(matrix)), np.zeros(matrix.shape)
    for target in targets:
        combine(0.0, target, covariance, 0, product)
        add_outer(spread, 1.0, product)
    for i in range(len(w)):
        own = slopes[i]
        gains[i] = w[i] * quadratic(spread, own) / (1 + w[i] * quadratic(covariance, own))
    return gains


@kernel
def eigenvalue_gains(w: Floats, rotated: Floats, eigenvalues: Floats) -> Floats:
    """The rise in the least eigenvalue. ``rotated`` holds the slopes in the eigenvectors' basis.

    The rise x solves ``x (1 + sum of u_k / (gap_k - x)) = u_0``, with u = w * rotated ** 2. The
    left side is convex, so Newton's method closes in from above.
    """
    gains, size = np.zeros(len(w)), len(eigenvalues)
    ceiling = (eigenvalues[1] - eigenvalues[0]) * (1 - 1e-9)
    if ceiling <= 1e-12 * eigenvalues[size - 1]:
        return gains
    for i in range(len(w)):
        own = w[i] * rotated[i, 0] ** 2
        rise = min(own, ceiling)
        for _ in range(100):
            factor, slope = 1.0, 0.0
            for k in range(1, size):
                gap = eigenvalues[k] - eigenvalues[0] - rise
                term = w[i] * rotated[i, k] ** 2 / gap
                factor, slope = factor + term, slope + term / gap
            excess = rise * factor - own
            if excess <= 1e-10 * own:
                break
            rise -= excess / (factor + rise * slope)
        gains[i] = rise
    return gains


@kernel
def quadratic_gains(slopes: Floats, w: Floats, gradient: Floats) -> Floats:
    """The first-order gain in a function that has this derivative in the information matrix."""
    gains = np.empty(len(w))
    for i in range(len(w)):
        gains[i] = w[i] * quadratic(gradient, slopes[i])
    return gains
