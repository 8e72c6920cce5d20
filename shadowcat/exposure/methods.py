"""Exposure methods. Each may keep one array, its memory, which changes between batches."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowcat.exposure.offer import Steering
from shadowcat.exposure.strata import AbilityStrata
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Bools, Floats, Ints, kernel

_HEADROOM = 0.9  # Overall, prices aim below the limit, so that the blunter backstop seldom acts.
_HIGHEST_PRICE = 10.0


class Ground(NamedTuple):
    """What an exposure method is built from.

    Attributes
    ----------
    limits
        The highest rate of each item and then each passage; infinite where there is none.
    passage
        Each item's passage, or -1.
    strata
        The groups of people of like ability.
    longest
        The longest length of a test.
    """

    limits: Floats
    passage: Ints
    strata: AbilityStrata
    longest: int


class Visits(NamedTuple):
    """A batch of finished tests, a row for each.

    Attributes
    ----------
    given
        Whether each item, and then each passage, was shown.
    eligible
        Whether each was open to that examinee.
    strata
        The probability that the examinee is in each ability stratum.
    """

    given: Bools
    eligible: Bools
    strata: Floats


class Draw(NamedTuple):
    """An exposure method's decision for one examinee.

    Attributes
    ----------
    steering
        How their gains are changed, and how the item is picked from the best.
    barred
        A mask of the items, then passages, that they should do without; or None.
    """

    steering: Steering = Steering()
    barred: Bools | None = None


class ExposureMethod:
    """The base of exposure methods. By itself it leaves the limits to the backstop.

    A method keeps all that it learns in one array, its memory, and nothing in itself.

    Parameters
    ----------
    ground
        The limits, and what else is known of the design.
    """

    def __init__(self, ground: Ground) -> None:
        self.ground = ground

    def blank(self) -> Floats:
        """The memory before any examinee.

        Returns
        -------
        array
            Of any shape, which never changes.
        """
        return np.empty(0)

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        """Decide for one examinee, before their first item.

        Parameters
        ----------
        memory
            What has been learnt so far.
        rng
            The source of any random choice.

        Returns
        -------
        Draw
            Their steering, and what is barred to them.
        """
        return Draw()

    def learn(self, memory: Floats, visits: Visits) -> Floats:
        """Take in a batch of finished tests.

        Parameters
        ----------
        memory
            What had been learnt before. It must not be changed.
        visits
            The tests.

        Returns
        -------
        array
            The new memory.
        """
        return memory


class Ineligibility(ExposureMethod):
    """Take a price off each item's gain that rises with its overuse among people of like ability.

    The item-ineligibility method (van der Linden and Veldkamp, 2007) draws items out at random by
    the stratum of the interim estimate, but counts them by that of the final one, and so
    overshoots. Here an examinee pays each stratum's price in proportion to the probability of being
    in it, and is counted in the same way. A scarce item thus goes to those who gain most from it.

    Parameters
    ----------
    ground
        The limits and the ability strata.
    """

    def blank(self) -> Floats:
        """For each stratum, then for everyone: a price for each column, then the head count."""
        return np.zeros((self.ground.strata.count + 1, len(self.ground.limits) + 1))

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        passage, n = self.ground.passage, len(self.ground.passage)
        prices = memory[:, :n] + np.where(passage >= 0, memory[:, n + passage], 0)
        return Draw(_Priced(self.ground, prices[:-1] + prices[-1]))

    def learn(self, memory: Floats, visits: Visits) -> Floats:
        shares = np.column_stack([visits.strata, np.ones(len(visits.given))])
        people = shares.sum(0)[:, None]
        seen = memory[:, -1:] + people
        aims = people * np.minimum(self.ground.limits, 2)
        # Large at first, so that a rare stratum learns from its few people; then ever steadier.
        steps = 1.8 / (20 * seen / seen[-1] + 3) / np.sqrt(1 + seen / 10)
        aims[-1] *= _HEADROOM
        steps[-1] *= 3
        prices = memory[:, :-1] + steps * (shares.T @ visits.given - aims)
        return np.hstack([np.clip(prices, 0, _HIGHEST_PRICE), seen])


class _Priced(Steering):
    """Prices are in units of a typical gain, so they suit any criterion."""

    def __init__(self, ground: Ground, prices: Floats) -> None:
        self._ground, self._prices = ground, prices

    def adjust(self, gains: Floats, standing: Standing) -> Floats:
        count = self._ground.longest
        typical = np.partition(gains, -count)[-count:].sum() / count or 1.0
        shares = self._ground.strata.shares(standing.estimate)
        return _discounted(gains, typical, shares, self._prices)


@kernel
def _discounted(gains: Floats, typical: float, shares: Floats, prices: Floats) -> Floats:
    """Gains less prices, bent smoothly near 0 so that they stay positive and in order."""
    net, bend = gains.copy(), typical / 10
    for stratum in range(len(shares)):
        for i in range(len(net)):
            net[i] -= typical * shares[stratum] * prices[stratum, i]
    for i in range(len(net)):
        net[i] = max(net[i], 0.0) + bend * math.log1p(math.exp(-abs(net[i]) / bend))
    return net


class SympsonHetter(ExposureMethod):
    """Make each item or passage eligible with its own fixed chance (Sympson and Hetter, 1985).

    Parameters
    ----------
    ground
        The limits.
    chances
        Those of each item and then each passage. Without them the method is calibrating, and sets
        each to its limit over the rate at which it is selected.
    """

    def __init__(self, ground: Ground, *, chances: Floats | None = None) -> None:
        super().__init__(ground)
        self._chances = chances

    def blank(self) -> Floats:
        """While calibrating: fading counts of who was eligible, and of who was given it."""
        return np.zeros((2, len(self.ground.limits)))

    def chances(self, memory: Floats) -> Floats:
        """The limit over the probability of being selected, which counts every proposal."""
        if self._chances is not None:
            return self._chances
        eligible, given = memory
        return np.asarray(np.minimum(self.ground.limits * (eligible + 1) / (given + 1e-9), 1))

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        return Draw(barred=rng.random(len(self.ground.limits)) >= self.chances(memory))

    def learn(self, memory: Floats, visits: Visits) -> Floats:
        counts = visits.eligible.sum(0), (visits.given & visits.eligible).sum(0)
        return np.asarray(memory * 0.998 ** len(visits.given) + counts)


class Randomesque(ExposureMethod):
    """Draw one of the best few items at random (Kingsbury and Zara, 1989).

    Parameters
    ----------
    ground
        The design's longest length.
    size
        How many items to draw from.
    """

    def __init__(self, ground: Ground, *, size: int = 5) -> None:
        super().__init__(ground)
        self._size = size

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        return Draw(_AmongBest(self._size, rng.random(self.ground.longest)))


class _AmongBest(Steering):
    def __init__(self, breadth: int, uniforms: Floats) -> None:
        self.breadth, self._uniforms = breadth, uniforms

    def pick(self, count: int, standing: Standing) -> int:
        # The draw does not depend on the count unless it is beyond it. So a method can draw first,
        # and then look for only as many items as it needs.
        place, rest = divmod(self.breadth * self._uniforms.item(len(standing.responses.items)), 1)
        return int(place if place < count else rest * count)


class Progressive(ExposureMethod):
    """Mix gains with random numbers, less so as the test goes on (Revuelta and Ponsoda, 1998).

    An item's score is (1 - s) R + s g, with g its gain and R uniform up to the largest gain. The
    share s rises from 0 at the first item to 1 at the last.

    Parameters
    ----------
    ground
        The design's longest length.
    acceleration
        After m items, s is in proportion to the sum of b to this power, for b from 1 to m. A higher
        one keeps the choice random for longer.
    """

    def __init__(self, ground: Ground, *, acceleration: float = 1.0) -> None:
        super().__init__(ground)
        steps = np.append(0, np.arange(1, ground.longest) ** acceleration).cumsum()
        self._share_of_gain = steps / (steps[-1] or 1)

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        return Draw(_WithNoise(self._share_of_gain, int(rng.integers(2**63))))


class _WithNoise(Steering):
    def __init__(self, share_of_gain: Sequence[float] | Floats, seed: int) -> None:
        self._share_of_gain, self._seed = share_of_gain, seed

    def adjust(self, gains: Floats, standing: Standing) -> Floats:
        position = len(standing.responses.items)
        noise = np.random.default_rng([self._seed, position]).random(len(gains)) * gains.max()
        return np.asarray(noise + self._share_of_gain[position] * (gains - noise))
