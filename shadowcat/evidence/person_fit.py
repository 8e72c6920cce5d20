"""Whether each examinee's scores fit one ability.

Each statistic is a sum of weights, one for each score. Snijders' correction takes out the part of
the weights that the estimate of ability has already fitted. In an adaptive test that is most of
them, so an uncorrected statistic would hardly ever flag anyone.
"""

import numpy as np
from scipy import sparse
from scipy.special import ndtri, xlogy

from shadowcat.evidence.discoveries import two_sided
from shadowcat.irt.fit import Tests, score_curves
from shadowcat.irt.items import Items
from shadowcat_solvers.compiled import Floats, Ints

FEWEST_ITEMS = 5  # In a test that is judged, and on each side of a change.
_LEAST_VARIANCE = 1e-6
_MOST_STRATA, _STRATUM = 20, 300  # The latter in examinees.


class PersonFit:
    """The statistics of some tests, none of them empty, at these estimates of ability.

    Each is standard normal for examinees who fit, and NaN for a test that is too short.
    """

    def __init__(self, items: Items, tests: Tests, abilities: Floats) -> None:
        self._tests, self._lengths = tests, np.diff(tests.starts)
        self._people = np.repeat(np.arange(len(abilities)), self._lengths)
        self._slopes = slopes = items.slopes[tests.items]
        z = (slopes * abilities[self._people]).sum(1) + tests.shifts
        self._chances, self._derivatives = score_curves(items, tests.items, z)
        self._rows = rows = np.arange(len(z))
        self._members = sparse.csr_array((np.ones(len(z)), rows, tests.starts))
        self._information = self._mean(self._derivatives**2)
        weighted = slopes * self._information[:, None]
        matrices = np.stack([self._sum(weighted * own[:, None]) for own in slopes.T], 1)
        self._inverses = np.linalg.pinv(matrices, 1e-9, hermitian=True)

    def likelihood(self) -> Floats:
        """The corrected log likelihood, lz*. It is negative where the scores are unlikely."""
        z = self._standardised(np.log(np.where(self._chances > 0, self._chances, 1)))
        return np.where(self._lengths >= FEWEST_ITEMS, z, np.nan)

    def change(self) -> tuple[Floats, Floats]:
        """The largest score statistic for a change of ability, and the items before that change.

        It is positive where the later part went better, and allows for the search among places.
        """
        people, starts, loading = self._people, self._tests.starts, self._slopes.sum(1)
        given = self._derivatives[self._rows, self._tests.scores]
        shared = self._from_here(self._slopes * (loading * self._information)[:, None])
        fitted = np.einsum("rd,rde->re", shared, self._inverses[people])
        gradient = self._sum(self._slopes * given[:, None])[people]
        total = self._from_here(loading * given) - (fitted * gradient).sum(1)
        variance = self._from_here(loading**2 * self._information) - (fitted * shared).sum(1)
        before, length = self._rows - starts[people], self._lengths[people]
        can = (np.minimum(before, length - before) >= FEWEST_ITEMS) & (variance > _LEAST_VARIANCE)
        squares = np.where(can, total**2 / variance.clip(_LEAST_VARIANCE), -1)
        best = np.lexsort((-squares, people))[starts[:-1]]
        z = self._standardised(
            self._derivatives * (loading * (self._rows >= best[people]))[:, None]
        )
        # The largest of several normals passes z if the first does, or if they cross it later. The
        # expected number of crossings follows from the angles between neighbours.
        alike = np.sqrt(
            (before - 1).clip(0) * (length - before) / (before.clip(1) * (length - before + 1))
        )
        angles = self._sum(np.arccos(alike) * (can & np.roll(can, 1)))
        first, crossings = two_sided(z), angles * np.exp(-(z**2) / 2) / np.pi
        tails = first - (1 - first) * np.expm1(-crossings)
        z = np.copysign(ndtri(tails.clip(1e-300) / 2), z)
        return np.where(can[best], z, np.nan), np.where(can[best], before[best], np.nan)

    def _standardised(self, weights: Floats) -> Floats:
        weights = weights - self._mean(weights)[:, None]
        shared = self._sum(self._slopes * self._mean(weights * self._derivatives)[:, None])
        fitted = np.einsum("nde,ne->nd", self._inverses, shared)[self._people]
        weights -= self._derivatives * (self._slopes * fitted).sum(1, keepdims=True)
        total = self._sum(weights[self._rows, self._tests.scores])
        squares = weights * weights
        variance, third = (self._sum(self._mean(own)) for own in (squares, squares * weights))
        sd = np.sqrt(np.where(variance > _LEAST_VARIANCE, variance, np.nan))
        return without_skew(total / sd, third / sd**3)

    def _sum(self, values: Floats) -> Floats:
        return np.asarray(self._members @ values)

    def _mean(self, by_score: Floats) -> Floats:
        return np.asarray(np.einsum("rk,rk->r", self._chances, by_score))

    def _from_here(self, values: Floats) -> Floats:
        """For each answer, the sum over it and the rest of its test."""
        running: Floats = values.cumsum(0)
        last: Ints = self._tests.starts[1:][self._people] - 1
        return np.asarray(running[last] - running + values)


def centred(z: Floats, abilities: Floats) -> Floats:
    """lz* less its median among people of like ability, where that is above 0.

    Items follow the errors of the interim estimate, which makes an adaptive test's scores seem
    likelier than they are. How much depends on how closely the bank can follow at each ability.
    """
    judged = np.flatnonzero(~np.isnan(z))
    ranked, found = judged[abilities[judged].sum(1).argsort(kind="stable")], z.copy()
    if strata := min(len(ranked) // _STRATUM, _MOST_STRATA):
        for stratum in np.array_split(ranked, strata):
            found[stratum] -= max(np.median(z[stratum]), 0)
    return found


def without_skew(z: Floats, skewness: Floats) -> Floats:
    """The signed root of the deviance of a Poisson count that has this z and skewness.

    One unlikely score gives a short test a large z, far more often than a normal would have it.
    """
    x = (z * skewness).clip(-1)
    is_slight = np.abs(x) < 1e-4
    ratio = 2 * (xlogy(1 + x, 1 + x) - x) / np.where(is_slight, 1, x**2)
    return np.asarray(z * np.sqrt(np.where(is_slight, 1, ratio)))
