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
    """Maximum likelihood between fences, which always stand and so keep scores in order."""

    weighted = False

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items = items
        vague = np.diag(1 / (_UNMEASURED * scale.sd**2))
        self._penalty = Penalty(scale.mean, vague, scale.sd, True, self.weighted)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        theta, covariance, held = mode(self._items, responses, self._penalty)
        unmeasured = np.vdot(covariance, self._penalty.precision) > 1e-4
        return Estimate(theta, covariance, bool(held or unmeasured))


class Wle(Mle):
    """Warm's weighted likelihood."""

    weighted = True


class MleStep(Mle):
    """While all answers are alike, a quarter SD for each from the start, up to two; then MLE."""

    def __init__(self, items: Items, scale: Prior) -> None:
        super().__init__(items, scale)
        scores = np.arange(items.scoring.shape[1])
        order = np.where(items.form[:, :1] == PARTIAL_CREDIT, items.scoring, scores)
        order = np.where(scores < items.form[:, 1:], order, np.nan)
        self._lowest, self._highest = np.nanargmin(order, 1), np.nanargmax(order, 1)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        items, given = self._items, responses.items
        if (responses.scores == self._highest[given]).all():
            direction = 1
        elif (responses.scores == self._lowest[given]).all():
            direction = -1
        else:
            return super().__call__(responses, prior, start)
        steps = direction * np.sign(items.slopes[given]).sum(0)
        theta = start + np.clip(0.25 * steps, -2, 2) * self._penalty.sd
        covariance = np.linalg.inv(information(items, given, theta, self._penalty.precision))
        return Estimate(theta, covariance.astype(float), True)


# Each is built from the items and the design's prior, which sets the scale of ability.
ESTIMATORS: dict[str, Callable[[Items, Prior], Estimator]] = {
    "eap": Eap,
    "map": Map,
    "mle": Mle,
    "wle": Wle,
    "mle-step": MleStep,
}
