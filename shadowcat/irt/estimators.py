"""Estimators of ability. Each depends on the set of responses alone, not on their order."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from shadowcat.errors import InputError, warn
from shadowcat.irt import posterior
from shadowcat.irt.items import PARTIAL_CREDIT, Items
from shadowcat.irt.likelihood import Responses, information
from shadowcat.irt.modes import Penalty, mode
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats

_MOST_GRID_POINTS = 2_000_000
# A direction that no item measures gets this many times the scale's variance.
_UNMEASURED = 1e8


class Estimate(NamedTuple):
    """An estimate of ability, with its uncertainty.

    Attributes
    ----------
    theta
        The estimate on each dimension.
    covariance
        Its error covariance matrix: the posterior's for EAP, otherwise the inverse of the expected
        information, which for MAP includes the prior's precision.
    flagged
        True if the responses do not determine the value, so that it is a convention: the likelihood
        has no finite maximum, or the items leave a direction unmeasured.
    """

    theta: Floats
    covariance: Floats
    flagged: bool = False

    @property
    def se(self) -> Floats:
        """The standard error on each dimension: the root of the covariance's diagonal."""
        return np.sqrt(self.covariance.diagonal())


class Estimator(Protocol):
    """A way to estimate ability from responses."""

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        """Estimate one examinee's ability.

        Parameters
        ----------
        responses
            The items answered, and their scores.
        prior
            The examinee's prior. Only Bayesian estimators use it.
        start
            The ability at which the test began.

        Returns
        -------
        Estimate
        """


class Map:
    """Maximum a posteriori (MAP): the mode of the likelihood times the normal prior.

    It is found by damped Newton steps. Guessing allows several modes, so with it the search starts
    from each peak on a line from low to high ability, and the highest is taken. The covariance is
    the inverse of the expected information plus the prior's precision.

    Parameters
    ----------
    items
        The bank's item parameters.
    scale
        The design's prior, which sets the scale of ability.
    """

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items, self._sd = items, scale.sd

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        penalty = Penalty(prior.mean, prior.precision, self._sd)
        theta, covariance, _ = mode(self._items, responses, penalty)
        return Estimate(theta, covariance)


class Eap:
    """Expected a posteriori (EAP; Bock and Mislevy, 1982): the posterior's mean and covariance.

    The quadrature adapts to the posterior. In one dimension an even grid is refined where the mass
    lies. In several, Gauss-Hermite or quasi-random points are centred on the mode.

    Parameters
    ----------
    items
        The bank's item parameters.
    scale
        The design's prior, which sets the scale of ability.
    """

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items, self._map = items, Map(items, scale)
        self._arrays = items[:]
        # A prior, items, scores and their density. It is replaced whole, so threads can share it.
        self._latest = scale, b"", b"", posterior.PRIOR_DENSITY

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        if len(start) == 1:
            return self._on_line(responses, prior)
        mean, covariance, _ = self._map(responses, prior, start)
        # If it proves far from normal, many more points move to the moments just found.
        for rule in [posterior.standard_points, *[posterior.dense_points] * 4]:
            given = self._items, responses, prior, (mean, covariance), rule(len(start))
            mean, covariance, close = posterior.adapted_moments(*given)
            if close:
                break
        return Estimate(mean, covariance)

    def _on_line(self, responses: Responses, prior: Prior) -> Estimate:
        """A pattern that extends the latest goes on from its density, to the very same result."""
        items, scores = responses.items.tobytes(), responses.scores.tobytes()
        last_prior, last_items, last_scores, density = self._latest
        known = len(last_items) // responses.items.itemsize
        if not (
            prior is last_prior and items.startswith(last_items) and scores.startswith(last_scores)
        ):
            density, known = posterior.PRIOR_DENSITY, 0
        density, theta, covariance = density.copy(), np.empty(1), np.empty((1, 1))
        theta[0], covariance[0, 0] = posterior.line_moments(
            self._arrays, responses[:], prior.mean.item(), prior.covariance.item(), density, known
        )
        self._latest = prior, items, scores, density
        return Estimate(theta, covariance)


class GridEap:
    """EAP (Bock and Mislevy, 1982) on a fixed, even grid, for matching published values.

    Each point's weight is the likelihood times the prior's density.

    Parameters
    ----------
    items
        The bank's item parameters.
    low, high
        The grid's ends, on every dimension.
    points
        The number of points on each dimension.

    Raises
    ------
    InputError
        If the grid has no width, fewer than two points, or over two million in all.
    """

    def __init__(self, items: Items, low: float, high: float, points: int) -> None:
        size = items.dimensions
        if low >= high or points < 2:
            raise InputError("a grid is [lowest, highest, points], with two points or more")
        if points**size > _MOST_GRID_POINTS:
            raise InputError(
                f"a grid of {points} points in {size} dimensions is over the limit of "
                f"{_MOST_GRID_POINTS:,} in all; without a grid, EAP places its own points"
            )
        places = np.indices([points] * size).reshape(size, -1)
        self._items, self._spacing = items, (high - low) / (points - 1)
        self._points = np.ascontiguousarray(np.linspace(low, high, points)[places])

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        found = Estimate(*posterior.grid_moments(self._items, responses, prior, self._points))
        if found.se.min() < self._spacing / 2:
            warn("estimation.grid is too coarse for some posteriors, whose errors come out wrong")
        return found


class Mle:
    """Maximum likelihood, with fences (Han, 2016) for the patterns that have no maximum.

    On each dimension the likelihood is multiplied by that of a steep easy item passed and a steep
    hard one failed. These fences stand 5 SDs from the mean, or further out, so as to lie beyond
    every finite maximum that the items allow. An estimate that a fence holds is flagged. The
    covariance is the inverse of the expected information, without the fences.

    Parameters
    ----------
    items
        The bank's item parameters.
    scale
        The design's prior, which sets the scale of ability.
    """

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items = items
        # A prior that is narrow beside what the items can tell apart must not narrow the estimates.
        steepest = np.linalg.norm(items.slopes, axis=1).max()
        sd = np.maximum(scale.sd, 1 / steepest)
        self._penalty = Penalty(scale.mean, np.diag(1 / (_UNMEASURED * sd**2)), sd, fenced=True)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        return Estimate(*mode(self._items, responses, self._penalty))


class Wle(Mle):
    """Weighted likelihood (Warm, 1989), which removes the first-order bias of maximum likelihood.

    In one dimension it solves ``d log L / d theta + J / (2 I) = 0``, where I is the information and
    J the sum of P' P'' / P over the items and their scores. In several, the second term is the sum
    over items of ``a (a'V a) sum_k (P_k' P_k'' / P_k) / 2``, with derivatives in ``z = a'theta``
    and V the inverse of the information (compare Wang, 2015). Of several roots it takes the one
    with the highest weighted likelihood. It needs no fences. The covariance is V.

    Parameters
    ----------
    items
        The bank's item parameters.
    scale
        The design's prior, which sets the scale of ability.
    """

    def __init__(self, items: Items, scale: Prior) -> None:
        super().__init__(items, scale)
        # Steps are sized by the typical slope, since under a wide prior they would leave the items.
        sizes, squares = np.abs(items.slopes).sum(0), (items.slopes**2).sum(0)
        logit = np.divide(sizes, squares, out=scale.sd, where=squares > 0)
        self._penalty = self._penalty._replace(sd=logit, fenced=False, weighted=True)


class MleStep(Mle):
    """Maximum likelihood with fixed steps at first, as in Gilavert and Freire (2021).

    While all scores point to high ability, or all to low, the estimate moves that way from the
    start by a quarter SD for each item, up to 2 SDs, and is flagged. After that it is `Mle`. On an
    item whose largest slope is negative, the lowest score points to high ability.

    Parameters
    ----------
    items
        The bank's item parameters.
    scale
        The design's prior, which sets the scale of ability.
    """

    def __init__(self, items: Items, scale: Prior) -> None:
        super().__init__(items, scale)
        self._sd, scores = scale.sd, np.arange(items.scoring.shape[1])
        keys = items.directions()[:, None]
        self._signs = keys * np.sign(items.slopes)
        order = keys * np.where(items.form[:, :1] == PARTIAL_CREDIT, items.scoring, scores)
        # For each item and score: its place from low ability to high, and 1 or -1 at either end.
        self._order = order = np.where(scores < items.form[:, 1:], order, np.nan)
        lowest, highest = np.nanmin(order, 1, keepdims=True), np.nanmax(order, 1, keepdims=True)
        self._ends = (order == highest).astype(int) - (order == lowest)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        if (steps := self._steps(responses)) is None:
            return super().__call__(responses, prior, start)
        theta = start + np.clip(0.25 * steps, -2, 2) * self._sd
        matrix = information(self._items, responses.items, theta, self._penalty.precision)
        return Estimate(theta, np.linalg.inv(matrix).astype(float), True)

    def _steps(self, responses: Responses) -> Floats | None:
        """The net number of steps on each dimension; None unless all answers point one way."""
        ends = self._ends[responses.items, responses.scores]
        return ends @ self._signs[responses.items] if abs(ends.sum()) == len(ends) else None


class FinalMleStep(MleStep):
    """`MleStep` as a final score, which keeps the response patterns in order.

    Where the steps would leave an extreme pattern less extreme than one that differs from it by a
    single score category, the estimate is that of `Mle`.

    Parameters
    ----------
    items
        The bank's item parameters.
    scale
        The design's prior, which sets the scale of ability.
    """

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        stepped = super().__call__(responses, prior, start)
        if (steps := self._steps(responses)) is None:
            return stepped
        for place, (item, score) in enumerate(zip(*responses, strict=True)):
            distances = np.abs(self._order[item] - self._order[item, score])
            scores = responses.scores.copy()
            scores[place] = np.where(distances > 0, distances, np.inf).argmin()
            other = super().__call__(responses._replace(scores=scores), prior, start)
            if (steps * (other.theta - stepped.theta) > 0).any():
                return Mle.__call__(self, responses, prior, start)
        return stepped


# Each is built from the items and the design's prior, which sets the scale of ability.
ESTIMATORS: dict[str, Callable[[Items, Prior], Estimator]] = {
    "eap": Eap,
    "map": Map,
    "mle": Mle,
    "wle": Wle,
    "mle-step": MleStep,
}
