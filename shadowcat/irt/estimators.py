"""Ability estimates. Each depends on the set of responses alone, and has its own covariance."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from shadowcat.errors import InputError, warn
from shadowcat.irt.items import PARTIAL_CREDIT, Items
from shadowcat.irt.likelihood import Responses, information
from shadowcat.irt.modes import Penalty, mode
from shadowcat.irt.posterior import (
    adapted_moments,
    dense_points,
    grid_moments,
    line_posterior,
    standard_points,
)
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats

_MOST_GRID_POINTS = 2_000_000
# A direction that no item measures gets this many times the scale's variance.
_UNMEASURED = 1e8


class Estimate(NamedTuple):
    """``flagged`` says that the likelihood has no maximum, so the value is a convention."""

    theta: Floats
    covariance: Floats
    flagged: bool = False

    @property
    def se(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())


class Estimator(Protocol):
    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate: ...


class Map:
    """The posterior's mode."""

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items, self._sd = items, scale.sd

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        penalty = Penalty(prior.mean, prior.precision, self._sd, False, False)
        return Estimate(*mode(self._items, responses, penalty)[:2])


class Eap:
    """The posterior's mean, from points adapted to it."""

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items, self._map = items, Map(items, scale)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        given = self._items, responses, prior.mean, prior.precision
        if len(prior.mean) == 1:
            return Estimate(*line_posterior(*given, np.inf)[2:])
        moments = self._map(responses, prior, start)[:2]
        mean, covariance, fitted = adapted_moments(*given, *moments, *standard_points(len(start)))
        for _ in range(0 if fitted else 4):
            # It is far from normal, so many more points move to the moments just found.
            points = dense_points(len(start))
            mean, covariance, fitted = adapted_moments(*given, mean, covariance, *points)
            if fitted:
                break
        return Estimate(mean, covariance)


class GridEap:
    """The posterior's mean on an even grid, for matching published values."""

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
        given = self._items, responses, prior.mean, prior.precision
        found = Estimate(*grid_moments(*given, self._points))
        if found.se.min() < self._spacing / 2:
            warn("estimation.grid is too coarse for some posteriors, whose errors come out wrong")
        return found


class Mle:
    """Maximum likelihood. Fences beyond every finite maximum hold a pattern that has none."""

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items = items
        # A prior that is narrow beside what the items can tell apart must not narrow the estimates.
        steepest = np.linalg.norm(items.slopes, axis=1).max()
        sd = np.maximum(scale.sd, 1 / steepest)
        self._penalty = Penalty(scale.mean, np.diag(1 / (_UNMEASURED * sd**2)), sd, True, False)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        theta, covariance, held = mode(self._items, responses, self._penalty)
        unmeasured = np.vdot(covariance, self._penalty.precision) > 1e-4
        return Estimate(theta, covariance, bool(held or unmeasured))


class Wle(Mle):
    """Warm's weighted likelihood. It is finite wherever the items measure, so it has no fences."""

    def __init__(self, items: Items, scale: Prior) -> None:
        super().__init__(items, scale)
        # Steps are sized by the typical slope, since under a wide prior they would leave the items.
        sizes, squares = np.abs(items.slopes).sum(0), (items.slopes**2).sum(0)
        logit = np.divide(sizes, squares, out=scale.sd, where=squares > 0)
        self._penalty = self._penalty._replace(sd=logit, fenced=False, weighted=True)


class MleStep(Mle):
    """While all answers point one way, a quarter SD for each from the start, up to two; then MLE.

    On an item whose largest slope is negative, the lowest score points up.
    """

    def __init__(self, items: Items, scale: Prior) -> None:
        super().__init__(items, scale)
        self._sd, scores = scale.sd, np.arange(items.scoring.shape[1])
        keys = np.sign(np.take_along_axis(items.slopes, np.abs(items.slopes).argmax(1)[:, None], 1))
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
        known = information(self._items, responses.items, theta, self._penalty.precision)
        return Estimate(theta, np.linalg.inv(known).astype(float), True)

    def _steps(self, responses: Responses) -> Floats | None:
        """The net number of steps on each dimension; None unless all answers point one way."""
        ends = self._ends[responses.items, responses.scores]
        return ends @ self._signs[responses.items] if abs(ends.sum()) == len(ends) else None


class FinalMleStep(MleStep):
    """``MleStep`` for a score: MLE wherever steps would rank a perfect test below a worse one."""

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
