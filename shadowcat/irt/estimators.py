"""Ability estimates. Each depends on the set of responses alone, and has its own covariance."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from shadowcat.errors import InputError
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import Responses, information
from shadowcat.irt.modes import Penalty, mode
from shadowcat.irt.posterior import adapted_moments, grid_moments, line_posterior, standard_points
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
        centre, covariance, _ = self._map(responses, prior, start)
        return Estimate(*adapted_moments(*given, centre, covariance, *standard_points(len(centre))))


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
        places = np.indices([points] * size).reshape(size, -1).T
        self._items = items
        self._points = np.ascontiguousarray(np.linspace(low, high, points)[places])

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        given = self._items, responses, prior.mean, prior.precision
        return Estimate(*grid_moments(*given, self._points))


class Mle:
    """Maximum likelihood between fences, which always stand and so keep scores in order."""

    weighted = False

    def __init__(self, items: Items, scale: Prior) -> None:
        self._items = items
        vague = np.diag(1 / (_UNMEASURED * scale.sd**2))
        self._penalty = Penalty(scale.mean, vague, scale.sd, True, self.weighted)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        theta, covariance, pressure = mode(self._items, responses, self._penalty)
        unmeasured = np.vdot(covariance, self._penalty.precision) > 1e-4
        return Estimate(theta, covariance, bool(pressure > 0.01 or unmeasured))


class Wle(Mle):
    """Warm's weighted likelihood."""

    weighted = True


class MleStep(Mle):
    """While all answers are alike, a quarter SD for each from the start, up to two; then MLE."""

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        items, given = self._items, responses.items
        if (responses.scores == items.categories[given] - 1).all():
            direction = 1
        elif not responses.scores.any():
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
