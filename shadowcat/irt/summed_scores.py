"""The distribution of a summed score (Lord and Wingersky, 1984), and the estimate from one."""

from functools import lru_cache

import numpy as np

from shadowcat.errors import InputError
from shadowcat.irt.curves import probabilities
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats, Ints

_SDS = np.linspace(-8, 8, 321)  # A summed score's likelihood is smooth at this spacing.
_REMEMBERED = 2000  # Tests, which must be more than the routes of a set of panels.


def score_distribution(items: Items, chosen: Ints, abilities: Floats) -> Floats:
    """The probability of each summed score on the chosen items, with a row for each ability."""
    own = items.take(chosen)
    by_item = np.array([probabilities(own, theta) for theta in abilities]).swapaxes(0, 1)
    total = np.ones((len(abilities), 1))
    for chances, categories in zip(by_item, own.categories, strict=True):
        total = added(total, chances[:, :categories])
    return total


def added(first: Floats, second: Floats) -> Floats:
    """The distribution of the sum of two scores that are independent at each ability."""
    total = np.zeros((len(first), first.shape[1] + second.shape[1] - 1))
    for score, chance in enumerate(second.T):
        total[:, score : score + first.shape[1]] += first * chance[:, None]
    return total


class SummedScoreEap:
    """The posterior's mean and variance given only the summed score (Thissen et al., 1995).

    Everyone with the same items and the same sum has the same estimate, as from a table.

    Parameters
    ----------
    items
        The bank's item parameters, in one dimension.
    """

    def __init__(self, items: Items) -> None:
        if items.dimensions > 1:
            raise InputError("summed-eap needs a bank of one dimension")
        self._items = items
        self._table = lru_cache(_REMEMBERED)(self._moments)

    def __reduce__(self) -> tuple[type, tuple[Items]]:
        return SummedScoreEap, (self._items,)

    def __call__(self, responses: Responses, prior: Prior, start: Floats) -> Estimate:
        mean, variance = self.table(responses.items, prior)[:, responses.scores.sum()]
        return Estimate(np.array([mean]), np.array([[variance]]))

    def table(self, chosen: Ints, prior: Prior) -> Floats:
        """A row of estimates and a row of variances, with a column for each summed score."""
        return self._table(np.sort(chosen).tobytes(), prior.mean.item(), prior.sd.item())

    def _moments(self, chosen: bytes, mean: float, sd: float) -> Floats:
        abilities = mean + sd * _SDS
        joint = score_distribution(self._items, np.frombuffer(chosen, np.int64), abilities[:, None])
        joint = (joint + 1e-300) * np.exp(-(_SDS[:, None] ** 2) / 2)
        posterior = joint / joint.sum(0)
        means = abilities @ posterior
        return np.array([means, ((abilities[:, None] - means) ** 2 * posterior).sum(0)])
