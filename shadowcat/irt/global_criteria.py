"""Criteria that look at a range of abilities around the estimate. Their gains add up.

With t the estimate and P_k the probability of score k, an item's Kullback-Leibler divergence is
``KL(theta) = sum_k P_k(t) log(P_k(t) / P_k(theta))``. E is the mean over the posterior. In several
dimensions, posterior and likelihood are approximated by a normal distribution at their mode.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from shadowcat.irt.criteria import information_matrix
from shadowcat.irt.distribution import ability_distribution
from shadowcat.irt.expectations import DIVERGENCE, EXPLAINED, MUTUAL, WEIGHT, expectations
from shadowcat.irt.items import Items
from shadowcat.irt.optimality import determinant_gains
from shadowcat.irt.prior import dimension_weights
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats


class KullbackLeibler:
    """The Kullback-Leibler index (Chang and Ying, 1996): KL integrated around the estimate.

    After m items the region is a ball of radius ``window / sqrt(m + 1)``; in one dimension, the
    interval that reaches that far to each side.

    Parameters
    ----------
    items
        The bank's item parameters.
    window
        The radius before the first item, in the prior's mean SD.
    """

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
    """The Kullback-Leibler index with its window on the item's logit z (Irufano, 2026).

    After m items, KL is integrated over ``window / sqrt(m + 1)`` to each side of z at the estimate.
    That ignores discrimination, so it serves only to match published values.

    Parameters
    ----------
    items
        The bank's item parameters.
    window
        The half-width before the first item, in logits.
    """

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
    """A criterion that averages over ability, and so needs the responses and not only an estimate.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether to average over the posterior. Otherwise it is over the likelihood, within 4 SDs of
        the prior's mean.
    """

    def __init__(self, items: Items, *, prior: bool = True) -> None:
        self._items, self._prior = items, prior


class PosteriorKullbackLeibler(Averaged):
    """Posterior expected Kullback-Leibler information (Veldkamp and van der Linden, 2002).

    The gain is ``E[KL(theta)]``.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether to average over the posterior. Otherwise it is over the likelihood, within 4 SDs of
        the prior's mean.
    """

    def gains(self, standing: Standing) -> Floats:
        over = ability_distribution(self._items, standing, prior=self._prior)
        return over.average(self._items, DIVERGENCE, standing.estimate.theta)


class LikelihoodKullbackLeibler(PosteriorKullbackLeibler):
    """Likelihood-weighted Kullback-Leibler information, as in Gilavert and Freire (2021).

    The gain is the integral of KL times the likelihood, which is scaled to integrate to 1. It is
    taken within 4 SDs of the prior's mean, since over the whole line it can diverge.

    Parameters
    ----------
    items
        The bank's item parameters.
    """

    def __init__(self, items: Items) -> None:
        super().__init__(items, prior=False)


class PosteriorInformation(Averaged):
    """Maximum posterior-weighted information (MPWI), as in Gilavert and Freire (2021).

    The gain is the posterior mean of Fisher information, ``E[w] a^2``. In several dimensions it is
    the D gain of that mean, ``log(1 + E[w] q)``, in the notation of `shadowcat.irt.criteria`.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether the prior counts, in the average and in q. Without it this is MLWI.
    """

    over_posterior = True

    def gains(self, standing: Standing) -> Floats:
        items = self._items
        over = ability_distribution(items, standing, prior=self._prior and self.over_posterior)
        w = over.average(items, WEIGHT, over.mean)
        if items.dimensions == 1:
            return np.asarray(w * items.slopes[:, 0] ** 2)
        matrix = information_matrix(items, standing.responses.items, standing, self._prior)
        return determinant_gains(items.slopes, w, matrix)


class LikelihoodInformation(PosteriorInformation):
    """Maximum likelihood-weighted information (MLWI), as in Gilavert and Freire (2021).

    It is `PosteriorInformation` with the likelihood for the posterior. The likelihood is taken
    within 4 SDs of the prior's mean, and scaled to integrate to 1.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether q includes the prior's precision. It matters only in several dimensions.
    """

    over_posterior = False


class PosteriorVariance(Averaged):
    """Minimum expected posterior variance (MEPV), as in Choi, Grady and Dodd (2011).

    The gain is the expected drop in the variance, ``sum_k E[(theta - E theta) P_k]^2 / E[P_k]``, in
    a weighted sum over the dimensions. Each score's probability is thus averaged over the
    posterior, whereas catR and mirtCAT take it at the estimate.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether to average over the posterior. Otherwise it is over the likelihood, within 4 SDs of
        the prior's mean.
    weights
        The weight of each dimension's variance; by default all 1.

    Raises
    ------
    InputError
        If the weights are not a finite number for each dimension, are negative, or are all 0.
    """

    def __init__(
        self, items: Items, *, prior: bool = True, weights: Sequence[float] | None = None
    ) -> None:
        super().__init__(items, prior=prior)
        self._weights = dimension_weights(weights, items.dimensions)

    def gains(self, standing: Standing) -> Floats:
        over = ability_distribution(self._items, standing, prior=self._prior)
        # The variance of ability that each item's z accounts for.
        explained = (self._items.slopes @ over.covariance) ** 2 @ self._weights / over.spread**2
        return np.asarray(explained * over.average(self._items, EXPLAINED, over.mean))


class MutualInformation(Averaged):
    """The mutual information between the item's score and ability.

    The gain is ``H(E[P]) - E[H(P)]``, where ``H(P) = -sum_k P_k log P_k``.

    Parameters
    ----------
    items
        The bank's item parameters.
    prior
        Whether to average over the posterior. Otherwise it is over the likelihood, within 4 SDs of
        the prior's mean.
    """

    def gains(self, standing: Standing) -> Floats:
        over = ability_distribution(self._items, standing, prior=self._prior)
        return over.average(self._items, MUTUAL, over.mean)
