"""A normal distribution of ability."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shadowcat.errors import InputError
from shadowcat_solvers.compiled import Floats


class Prior(NamedTuple):
    """A multivariate normal distribution of ability. Make one with `Prior.of`.

    Attributes
    ----------
    mean
        The mean on each dimension.
    covariance
        The covariance matrix.
    precision
        Its inverse.
    """

    mean: Floats
    covariance: Floats
    precision: Floats

    @classmethod
    def of(
        cls, dimensions: int, mean: ArrayLike | None = None, covariance: ArrayLike | None = None
    ) -> "Prior":
        """Check a mean and a covariance, and make the prior.

        Parameters
        ----------
        dimensions
            The number of dimensions of ability.
        mean
            A number for each dimension, or one for all; by default 0.
        covariance
            By default, the identity matrix.

        Returns
        -------
        Prior

        Raises
        ------
        InputError
            If a shape is wrong, a value is not finite, or the covariance is not symmetric and
            positive definite.
        """
        centre = np.zeros(dimensions) if mean is None else per_dimension("mean", mean, dimensions)
        stated = np.eye(dimensions) if covariance is None else covariance
        try:
            matrix = np.array(stated, float, ndmin=2)
        except ValueError:
            raise InputError("the covariance's rows must be numbers, all of one length") from None
        if matrix.shape != (dimensions, dimensions):
            raise InputError(
                f"the covariance must be {dimensions} by {dimensions}, a row and a column for each "
                "of the bank's dimensions"
            )
        if not (np.isfinite(matrix).all() and np.allclose(matrix, matrix.T)):
            raise InputError("the covariance must be finite and symmetric")
        matrix = (matrix + matrix.T) / 2
        if np.linalg.eigvalsh(matrix)[0] <= 1e-9 * np.abs(matrix).max():
            raise InputError("the covariance must be positive definite")
        return cls(centre, matrix, np.ascontiguousarray(np.linalg.inv(matrix)))

    @property
    def sd(self) -> Floats:
        """The standard deviation on each dimension."""
        return np.sqrt(self.covariance.diagonal())

    def widened(self, factor: float) -> "Prior":
        """A prior with the same mean and a larger covariance.

        Parameters
        ----------
        factor
            What the covariance is multiplied by.

        Returns
        -------
        Prior
        """
        return Prior(self.mean, self.covariance * factor, self.precision / factor)


def per_dimension(name: str, values: ArrayLike, dimensions: int) -> Floats:
    """A number for each dimension; a single number stands for all."""
    try:
        vector = np.array(values, float)
    except (TypeError, ValueError):
        vector = np.array(np.nan)
    if vector.shape not in ((), (dimensions,)) or not np.isfinite(vector).all():
        raise InputError(
            f"{name} needs {dimensions} finite number(s), one for each of the bank's dimensions"
        )
    return np.full(dimensions, vector)


def dimension_weights(weights: ArrayLike | None, dimensions: int) -> Floats:
    """Checked weights for the dimensions; by default all 1."""
    vector = per_dimension("weights", 1 if weights is None else weights, dimensions)
    if (vector < 0).any() or not vector.any():
        raise InputError("weights cannot be negative, or all 0")
    return vector


def composite_of(weights: ArrayLike | None, dimensions: int) -> Floats:
    """Checked weights of a composite; by default those of the dimensions' mean."""
    vector = per_dimension("composite", 1 / dimensions if weights is None else weights, dimensions)
    if not vector.any():
        raise InputError("a composite's weights cannot all be 0")
    return vector
