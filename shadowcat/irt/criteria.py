"""Criteria built on Fisher information at the estimate.

An item with slopes a has the information matrix ``w a a'``, where w is the sum over its scores of
P'^2 / P, with derivatives in ``z = a'theta``. B is the sum of these matrices over the items given,
plus the prior's precision (Segall, 1996). V is the inverse of B, and ``q = a'V a``.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from shadowcat.irt import optimality
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import information
from shadowcat.irt.prior import composite_of, dimension_weights
from shadowcat.irt.standing import Standing
from shadowcat.irt.weights import InformationWeights
from shadowcat_solvers.compiled import Floats, Ints

# Until the items given span every dimension, this share of the prior's precision stands in.
_PRIOR_SHARE = 0.01


class Criterion(Protocol):
    """An item selection criterion: it says how much each item would add to the measurement.

    It is built from the bank's `Items` and its keyword-only settings. One object serves all
    examinees and threads, so it must keep nothing about an examinee.
    """

    def gains(self, standing: Standing) -> Floats:
        """The gain of every item in the bank, if it came next.

        Parameters
        ----------
        standing
            The examinee's responses, prior and estimates so far.

        Returns
        -------
        numpy.ndarray
            A finite number for each item, never negative. Larger is better.
        """


@runtime_checkable
class PlanAware(Protocol):
    """A criterion whose gains do not add up, and which gives shadow tests another objective."""

    def plan_gains(self, standing: Standing, planned: Ints) -> Floats | None:
        """Each item's coefficient in the objective of the next shadow test.

        Parameters
        ----------
        standing
            The examinee's responses, prior and estimates so far.
        planned
            The items of the last shadow test.

        Returns
        -------
        numpy.ndarray or None
            None if the shadow test should sum the ordinary gains.
        """


def information_matrix(items: Items, chosen: Ints, standing: Standing, prior: bool) -> Floats:
    """B for the chosen items, with or without the prior's precision; it always has an inverse."""
    theta, precision = standing.estimate.theta, standing.prior.precision
    if prior:
        return information(items, chosen, theta, precision)
    alone = information(items, chosen, theta, np.zeros_like(precision))
    spans = np.linalg.eigvalsh(alone)[0] > 1e-6 * precision.max()
    return alone if spans else alone + _PRIOR_SHARE * precision


class _Optimality(ABC):
    """A criterion of optimal design: a function of B, so that items' gains do not simply add."""

    usual_objective = "summed"  # As measured in docs/benchmarks.md.

    def __init__(self, items: Items, *, prior: bool = True, objective: str | None = None) -> None:
        self._items, self._prior, self._weights = items, prior, InformationWeights(items)
        # In one dimension the linearised objective is exact: it sums Fisher information.
        usual = "linearised" if items.dimensions == 1 else self.usual_objective
        self._linearised = (objective or usual) == "linearised"

    @abstractmethod
    def _item_gains(self, w: Floats, matrix: Floats) -> Floats:
        """The gain from adding each item to the matrix, given the items' information weights."""

    @abstractmethod
    def _gradient(self, matrix: Floats) -> Floats:
        """The function's derivative in the matrix."""

    def gains(self, standing: Standing) -> Floats:
        w = self._weights(standing.estimate.theta)
        matrix = information_matrix(self._items, standing.responses.items, standing, self._prior)
        return self._item_gains(w, matrix)

    def plan_gains(self, standing: Standing, planned: Ints) -> Floats | None:
        if not self._linearised:
            return None
        gradient = self._gradient(information_matrix(self._items, planned, standing, self._prior))
        w = self._weights(standing.estimate.theta)
        return optimality.quadratic_gains(self._items.slopes, w, gradient)


class Determinant(_Optimality):
    """D-optimality (Segall, 1996): the rise in log det B, which is ``log(1 + w q)``.

    The linearised objective is ``w q``. In one dimension the criterion ``d`` is Fisher information,
    ``w a^2``, which ranks items in the same order.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether B includes the prior's precision. Without it, 1% of that precision stands in until
        the items given span every dimension.
    objective
        What a shadow test sums: ``"summed"``, these gains; or ``"linearised"``, each item's
        first-order gain at the information matrix of the last shadow test. The default is
        ``"summed"``, but ``"linearised"`` in one dimension.
    """

    def _item_gains(self, w: Floats, matrix: Floats) -> Floats:
        return optimality.determinant_gains(self._items.slopes, w, matrix)

    def _gradient(self, matrix: Floats) -> Floats:
        return np.asarray(np.linalg.inv(matrix))


class Variance(_Optimality):
    """A-optimality: the drop in the weighted sum of the dimensions' error variances.

    The gain is ``w sum_k h_k (V a)_k^2 / (1 + w q)``. The linearised objective is its numerator.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether B includes the prior's precision. Without it, 1% of that precision stands in until
        the items given span every dimension.
    objective
        What a shadow test sums: ``"summed"``, these gains; or ``"linearised"``, each item's
        first-order gain at the information matrix of the last shadow test. The default is
        ``"summed"``, but ``"linearised"`` in one dimension.
    weights
        The weight h_k of each dimension; by default all 1.

    Raises
    ------
    InputError
        If the weights are not a finite number for each dimension, are negative, or are all 0.
    """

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

    def _item_gains(self, w: Floats, matrix: Floats) -> Floats:
        return optimality.variance_gains(self._items.slopes, w, matrix, self._targets)

    def _gradient(self, matrix: Floats) -> Floats:
        covariances = self._targets @ np.linalg.inv(matrix)
        return np.asarray(covariances.T @ covariances)


class CompositeVariance(Variance):
    """c-optimality (van der Linden, 1999): the drop in the error variance of a composite.

    The gain is ``w (h'V a)^2 / (1 + w q)``. The linearised objective is its numerator.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether B includes the prior's precision. Without it, 1% of that precision stands in until
        the items given span every dimension.
    objective
        What a shadow test sums: ``"summed"``, these gains; or ``"linearised"``, each item's
        first-order gain at the information matrix of the last shadow test. The default is
        ``"summed"``, but ``"linearised"`` in one dimension.
    composite
        The composite's weights h; by default those of the dimensions' mean.

    Raises
    ------
    InputError
        If the composite is not a finite number for each dimension, or is all 0.
    """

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
    """E-optimality: the rise in the least eigenvalue of B when ``w a a'`` is added.

    While that eigenvalue is repeated every rise is 0, so a trace of the D gain is added to break
    ties. The linearised objective is ``w sum_k (l_1 / l_k)^4 (v_k'a)^2``, over B's eigenvalues l_k,
    least first, and eigenvectors v_k. In one dimension the criterion ``e`` is Fisher information.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether B includes the prior's precision. Without it, 1% of that precision stands in until
        the items given span every dimension.
    objective
        What a shadow test sums: ``"summed"``, these gains; or ``"linearised"``, each item's
        first-order gain at the information matrix of the last shadow test. The default is
        ``"linearised"``.
    """

    usual_objective = "linearised"

    def _item_gains(self, w: Floats, matrix: Floats) -> Floats:
        values, vectors = np.linalg.eigh(matrix)
        tie_break = 1e-7 * values[0] * optimality.determinant_gains(self._items.slopes, w, matrix)
        rise = optimality.eigenvalue_gains(w, self._items.slopes @ vectors, values)
        return np.asarray(rise + tie_break)

    def _gradient(self, matrix: Floats) -> Floats:
        # Nearly weakest directions count too, or each plan would neglect all but one.
        values, vectors = np.linalg.eigh(matrix)
        return np.asarray(vectors * (values[0] / values) ** 4 @ vectors.T)


class Trace:
    """T-optimality: the weighted trace of the item's own information, ``w sum_k h_k a_k^2``.

    It ignores what has been measured so far. In one dimension it is maximum Fisher information.

    Parameters
    ----------
    items
        The bank's item parameters.
    weights
        The weight h_k of each dimension; by default all 1.

    Raises
    ------
    InputError
        If the weights are not a finite number for each dimension, are negative, or are all 0.
    """

    def __init__(self, items: Items, *, weights: Sequence[float] | None = None) -> None:
        sizes = items.slopes**2 @ dimension_weights(weights, items.dimensions)
        self._information = InformationWeights(items, sizes)

    def gains(self, standing: Standing) -> Floats:
        return self._information(standing.estimate.theta)


class CompositeInformation(Trace):
    """The W rule: the item's own information along a composite, ``w (h'a)^2``.

    Unlike c-optimality, it ignores what has been measured so far.

    Parameters
    ----------
    items
        The bank's item parameters.
    composite
        The composite's weights h; by default those of the dimensions' mean.

    Raises
    ------
    InputError
        If the composite is not a finite number for each dimension, or is all 0.
    """

    def __init__(self, items: Items, *, composite: Sequence[float] | None = None) -> None:
        sizes = (items.slopes @ composite_of(composite, items.dimensions)) ** 2
        self._information = InformationWeights(items, sizes)


def _or_information(criterion: type[_Optimality]) -> Callable[..., Criterion]:
    """In one dimension D and E rank tests as Fisher information does, and that adds up exactly."""

    def build(items: Items, *, prior: bool = True, objective: str | None = None) -> Criterion:
        if items.dimensions == 1:
            return Trace(items)
        return criterion(items, prior=prior, objective=objective)

    return build


d_criterion, e_criterion = _or_information(Determinant), _or_information(Eigenvalue)
