"""Criteria built on Fisher information at the estimate. Gains are never negative."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from shadowcat.irt.curves import weights as information_weights
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import information
from shadowcat.irt.optimality import (
    determinant_gains,
    eigenvalue_gains,
    quadratic_gains,
    variance_gains,
)
from shadowcat.irt.prior import composite_of, dimension_weights
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats, Ints

# Until the items given span every dimension, this share of the prior's precision stands in.
_FAINT_PRIOR = 0.01


class Criterion(Protocol):
    def gains(self, standing: Standing) -> Floats:
        """What each item of the bank would add if it came next; larger is better."""


@runtime_checkable
class PlanAware(Protocol):
    def plan_gains(self, standing: Standing, planned: Ints) -> Floats | None:
        """What a shadow test should sum, given the last plan's items; None for the gains."""


def known(items: Items, chosen: Ints, standing: Standing, prior: bool) -> Floats:
    """The information in these items at the estimate, as a matrix that can be inverted."""
    theta, precision = standing.estimate.theta, standing.prior.precision
    if prior:
        return information(items, chosen, theta, precision)
    alone = information(items, chosen, theta, np.zeros_like(precision))
    spans = np.linalg.eigvalsh(alone)[0] > 1e-6 * precision.max()
    return alone if spans else alone + _FAINT_PRIOR * precision


class _Optimality(ABC):
    """A function of the whole information matrix, so that items' gains do not simply add."""

    usual_objective = "summed"  # As measured in docs/benchmarks.md.

    def __init__(self, items: Items, *, prior: bool = True, objective: str | None = None) -> None:
        self._items, self._prior = items, prior
        # In one dimension the linearised objective is exact: it sums Fisher information.
        usual = "linearised" if items.dimensions == 1 else self.usual_objective
        self._linearised = (objective or usual) == "linearised"

    @abstractmethod
    def step(self, w: Floats, matrix: Floats) -> Floats:
        """The gain from adding each item to the matrix."""

    @abstractmethod
    def slope(self, matrix: Floats) -> Floats:
        """The function's derivative at the matrix."""

    def gains(self, standing: Standing) -> Floats:
        w = information_weights(self._items, standing.estimate.theta)
        return self.step(w, known(self._items, standing.responses.items, standing, self._prior))

    def plan_gains(self, standing: Standing, planned: Ints) -> Floats | None:
        if not self._linearised:
            return None
        slope = self.slope(known(self._items, planned, standing, self._prior))
        return quadratic_gains(self._items, standing.estimate.theta, slope)


class Determinant(_Optimality):
    """D: the rise in the log determinant."""

    def step(self, w: Floats, matrix: Floats) -> Floats:
        return determinant_gains(self._items, w, matrix)

    def slope(self, matrix: Floats) -> Floats:
        return np.asarray(np.linalg.inv(matrix))


class Variance(_Optimality):
    """A: the drop in the weighted sum of the dimensions' variances."""

    def __init__(
        self,
        items: Items,
        *,
        prior: bool = True,
        objective: str | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        super().__init__(items, prior=prior, objective=objective)
        self._targets = np.diag(np.sqrt(dimension_weights(weights, items.dimensions)))

    def step(self, w: Floats, matrix: Floats) -> Floats:
        return variance_gains(self._items, w, matrix, self._targets)

    def slope(self, matrix: Floats) -> Floats:
        pulls = self._targets @ np.linalg.inv(matrix)
        return np.asarray(pulls.T @ pulls)


class CompositeVariance(Variance):
    """c: the drop in the variance of a composite."""

    def __init__(
        self,
        items: Items,
        *,
        prior: bool = True,
        objective: str | None = None,
        composite: Sequence[float] | None = None,
    ) -> None:
        super().__init__(items, prior=prior, objective=objective)
        self._targets = composite_of(composite, items.dimensions)[None]


class Eigenvalue(_Optimality):
    """E: the rise in the least eigenvalue. While that is repeated all are 0, and D decides."""

    usual_objective = "linearised"

    def step(self, w: Floats, matrix: Floats) -> Floats:
        values, vectors = np.linalg.eigh(matrix)
        tie_break = 1e-7 * values[0] * determinant_gains(self._items, w, matrix)
        return np.asarray(eigenvalue_gains(w, self._items.slopes @ vectors, values) + tie_break)

    def slope(self, matrix: Floats) -> Floats:
        # Nearly weakest directions count too, or each plan would neglect all but one.
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * (values[0] / values) ** 4 @ vectors.T)


class Trace:
    """T: the weighted trace of the item's own information."""

    def __init__(self, items: Items, *, weights: Sequence[float] | None = None) -> None:
        self._items = items
        self._sizes = items.slopes**2 @ dimension_weights(weights, items.dimensions)

    def gains(self, standing: Standing) -> Floats:
        return np.asarray(information_weights(self._items, standing.estimate.theta) * self._sizes)


class CompositeInformation(Trace):
    """W: the item's own information along a composite."""

    def __init__(self, items: Items, *, composite: Sequence[float] | None = None) -> None:
        self._items = items
        self._sizes = (items.slopes @ composite_of(composite, items.dimensions)) ** 2


def _or_information(criterion: type[_Optimality]) -> Callable[..., Criterion]:
    """In one dimension D and E rank tests as Fisher information does, and that adds up exactly."""

    def build(items: Items, *, prior: bool = True, objective: str | None = None) -> Criterion:
        if items.dimensions == 1:
            return Trace(items)
        return criterion(items, prior=prior, objective=objective)

    return build


d_criterion, e_criterion = _or_information(Determinant), _or_information(Eigenvalue)
