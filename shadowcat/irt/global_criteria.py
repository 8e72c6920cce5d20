"""Criteria that look at a range of abilities around the estimate. Their gains add up."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from shadowcat.irt.beliefs import belief
from shadowcat.irt.criteria import known
from shadowcat.irt.expectations import DIVERGENCE, EXPLAINED, MUTUAL, WEIGHT, expectations
from shadowcat.irt.items import Items
from shadowcat.irt.optimality import determinant_gains
from shadowcat.irt.prior import dimension_weights
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats


class KullbackLeibler:
    """The divergence, integrated over a ball of radius ``window / sqrt(items given + 1)``."""

    _on_ability = True  # So the window is in the prior's SDs.

    def __init__(self, items: Items, *, window: float = 3.0) -> None:
        self._items, self._window = items, window
        self._lengths = np.linalg.norm(items.slopes, axis=1)
        self._dimensions = items.dimensions

    def gains(self, standing: Standing) -> Floats:
        unit = standing.prior.sd.mean() if self._on_ability else 1.0
        radius = self._window * unit / math.sqrt(len(standing.responses.items) + 1)
        z, spread = self._items.slopes @ standing.estimate.theta, radius * self._lengths
        nodes, mass = _ball(self._dimensions, min(6 + int(2 * spread.max()), 100))
        volume = radius**self._dimensions
        return expectations(self._items, DIVERGENCE, z, z, spread, nodes, mass * volume)


class KullbackLeiblerZ(KullbackLeibler):
    """With the window on z and not on ability, which ignores discrimination."""

    _on_ability = False

    def __init__(self, items: Items, *, window: float = 3.0) -> None:
        super().__init__(items, window=window)
        self._lengths = np.ones_like(self._lengths)
        self._dimensions = 1


@cache
def _ball(dimensions: int, count: int) -> tuple[Floats, Floats]:
    """Nodes along a diameter of the unit ball, each with the volume of its slice."""
    from scipy.special import roots_jacobi

    half = (dimensions - 1) / 2
    nodes, mass = roots_jacobi(count, half, half)
    return nodes, mass * math.pi**half / math.gamma(half + 1)


class Averaged:
    """A criterion that averages over the posterior, or without the prior over the likelihood."""

    def __init__(self, items: Items, *, prior: bool = True) -> None:
        self._items, self._prior = items, prior


class PosteriorKullbackLeibler(Averaged):
    """The divergence, averaged over the posterior."""

    def gains(self, standing: Standing) -> Floats:
        over = belief(self._items, standing, prior=self._prior)
        return over.average(self._items, DIVERGENCE, standing.estimate.theta)


class LikelihoodKullbackLeibler(PosteriorKullbackLeibler):
    """The divergence, averaged over the likelihood."""

    def __init__(self, items: Items) -> None:
        super().__init__(items, prior=False)


class PosteriorInformation(Averaged):
    """MPWI: information averaged over the posterior; in several dimensions, D of that average."""

    over_posterior = True

    def gains(self, standing: Standing) -> Floats:
        items = self._items
        over = belief(items, standing, prior=self._prior and self.over_posterior)
        w = over.average(items, WEIGHT, over.mean)
        if items.dimensions == 1:
            return np.asarray(w * items.slopes[:, 0] ** 2)
        return determinant_gains(
            items, w, known(items, standing.responses.items, standing, self._prior)
        )


class LikelihoodInformation(PosteriorInformation):
    """MLWI: the same, averaged over the likelihood."""

    over_posterior = False


class PosteriorVariance(Averaged):
    """MEPV: the expected drop in the weighted sum of posterior variances."""

    def __init__(
        self, items: Items, *, prior: bool = True, weights: Sequence[float] | None = None
    ) -> None:
        super().__init__(items, prior=prior)
        self._weights = dimension_weights(weights, items.dimensions)

    def gains(self, standing: Standing) -> Floats:
        over = belief(self._items, standing, prior=self._prior)
        # The variance of ability that each item's z accounts for.
        reach = (self._items.slopes @ over.covariance) ** 2 @ self._weights / over.spread**2
        return np.asarray(reach * over.average(self._items, EXPLAINED, over.mean))


class MutualInformation(Averaged):
    """Between the item's score and ability."""

    def gains(self, standing: Standing) -> Floats:
        over = belief(self._items, standing, prior=self._prior)
        return over.average(self._items, MUTUAL, over.mean)
