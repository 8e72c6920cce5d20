"""a-stratification: flat items first and steep ones last."""

import numpy as np

from shadowcat.exposure.methods import Draw, ExposureMethod, Ground
from shadowcat.exposure.offer import Steering
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats, Ints


class AStratified(ExposureMethod):
    """Give flat items first and steep ones last (Chang and Ying, 1999).

    The items are sorted by difficulty and cut into blocks of ``strata`` items. Each block's
    flattest goes to the first stratum, its next to the second, and so on (Chang, Qian and Ying,
    2001). The test is cut into as many equal parts, and each part takes from its own stratum the
    item whose difficulty is nearest the estimate. That takes the place of the criterion.

    Parameters
    ----------
    ground
        The items and the lengths of a test.
    strata
        How many strata there are. It is cut to the length of the test.
    """

    def __init__(self, ground: Ground, *, strata: int = 4) -> None:
        super().__init__(ground)
        # A test of variable length should reach the steepest items before it is likely to stop.
        length = (ground.shortest + ground.longest + 1) // 2
        self._steering = _ByStratum(ground, min(strata, length), length)

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        return Draw(self._steering)


class _ByStratum(Steering):
    """Gains that put any item of a nearer stratum above those of a further one."""

    def __init__(self, ground: Ground, count: int, length: int) -> None:
        scored, slopes = np.flatnonzero(ground.scored), ground.items.slopes
        steepness = np.linalg.norm(slopes[scored], axis=1)
        self._directions = np.zeros_like(slopes)
        self._directions[scored] = slopes[scored] / steepness[:, None]
        self._difficulties = np.zeros(len(slopes))
        self._difficulties[scored] = np.nanmean(ground.items.difficulties()[scored], axis=1)
        # An item with a negative slope has its difficulty on the reversed scale.
        places = self._difficulties[scored] * np.sign(slopes[scored].sum(1))
        self._strata = np.zeros(len(slopes), np.int64)
        self._strata[scored] = blocked_strata(steepness, places, count)
        self._count, self._length = count, length

    def adjust(self, gains: Floats, standing: Standing) -> Floats:
        stage = min(len(standing.responses.items) * self._count // self._length, self._count - 1)
        distances = np.abs(self._directions @ standing.estimate.theta - self._difficulties)
        nearness = 1 / (1 + distances / standing.prior.sd.mean())
        return np.asarray((1 + nearness) / 2.0 ** (1 + np.abs(self._strata - stage)))


def blocked_strata(steepness: Floats, difficulties: Floats, count: int) -> Ints:
    """Each item's stratum, from 0 for the flattest of its block of like difficulty."""
    blocks = np.empty(len(steepness), np.int64)
    blocks[np.argsort(difficulties, kind="stable")] = np.arange(len(steepness)) // count
    strata = np.empty(len(steepness), np.int64)
    strata[np.lexsort((steepness, blocks))] = np.arange(len(steepness)) % count
    return strata
