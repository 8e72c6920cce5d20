"""Small symmetric matrices. At these sizes a call into LAPACK costs more than the work."""

import math

import numpy as np

from shadowcat_solvers.compiled import Floats, allocating, inlined, routine


@routine
def cholesky(matrix: Floats, root: Floats) -> bool:
    """Fill the lower triangle of ``root``; False if the matrix is not positive definite."""
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column]
            for k in range(column):
                rest -= root[row, k] * root[column, k]
            if row != column:
                root[row, column] = rest / root[column, column]
            elif rest > 1e-14 * abs(matrix[row, row]):
                root[row, row] = math.sqrt(rest)
            else:
                return False
    return True


@routine
def solve(root: Floats, vector: Floats) -> None:
    """Divide the vector in place by the matrix with this Cholesky root."""
    for row in range(len(root)):
        for k in range(row):
            vector[row] -= root[row, k] * vector[k]
        vector[row] /= root[row, row]
    for row in range(len(root) - 1, -1, -1):
        for k in range(row + 1, len(root)):
            vector[row] -= root[k, row] * vector[k]
        vector[row] /= root[row, row]


@routine
def invert(root: Floats, result: Floats) -> None:
    """Fill in the inverse of the matrix with this Cholesky root."""
    for row in range(len(root)):
        for column in range(len(root)):
            result[row, column] = row == column
        solve(root, result[row])


@allocating
def inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix."""
    root, result = np.zeros(matrix.shape), np.empty(matrix.shape)
    cholesky(matrix, root)
    invert(root, result)
    return result


@inlined
def copy(source: Floats, target: Floats) -> None:
    """As ``target[:] = source``, for which numba compiles much more."""
    for k in range(len(source)):
        target[k] = source[k]


@inlined
def combine(constant: float, weights: Floats, rows: Floats, first: int, result: Floats) -> None:
    """Fill ``result`` with ``constant + weights @ rows``, from the column ``first`` on."""
    for p in range(len(result)):
        result[p] = constant
    for k in range(len(weights)):
        weight, row = weights[k], rows[k, first:]
        for p in range(len(result) if weight else 0):
            result[p] += weight * row[p]


@inlined
def add_outer(matrix: Floats, amount: float, vector: Floats) -> None:
    for row in range(len(vector)):
        if vector[row] != 0:  # Most items load on few dimensions.
            for column in range(len(vector)):
                matrix[row, column] += amount * vector[row] * vector[column]


@inlined
def quadratic(matrix: Floats, vector: Floats) -> float:
    total = 0.0
    for row in range(len(vector)):
        if vector[row] != 0:
            for column in range(len(vector)):
                total += vector[row] * matrix[row, column] * vector[column]
    return total
