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
_DEAREST = 10.0


class Ground(NamedTuple):
    """What a method is built from. Arrays over columns have the items, then the passages."""

    limits: Floats
    passage: Ints
    strata: AbilityStrata
    longest: int


class Visits(NamedTuple):
    """A batch of finished tests, a row for each."""

    given: Bools  # By column.
    eligible: Bools  # By column: not barred.
    strata: Floats  # The probability that the examinee is in each.


class Draw(NamedTuple):
    steering: Steering = Steering()
    barred: Bools | None = None


class ExposureMethod:
    """By itself it leaves the limits to the backstop, which stands behind every method."""

    def __init__(self, ground: Ground) -> None:
        self.ground = ground

    def blank(self) -> Floats:
        """The memory before any examinee."""
        return np.empty(0)

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        """For one examinee."""
        return Draw()

    def learn(self, memory: Floats, visits: Visits) -> Floats:
        return memory


class Ineligibility(ExposureMethod):
    """Takes a price off each item's gain, for each segment of ability, that rises with overuse.

    The textbook method draws items out at random, by the segment of the interim estimate, but
    counts them by that of the final one; so it overshoots. Here both use the probability of each
    segment, and a scarce item goes to those who gain most from it.
    """

    def blank(self) -> Floats:
        """For each segment, then for everyone: a price for each column, then the head count."""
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
        # Large at first, so that a rare segment learns from its few people; then ever steadier.
        steps = 1.8 / (20 * seen / seen[-1] + 3) / np.sqrt(1 + seen / 10)
        aims[-1] *= _HEADROOM
        steps[-1] *= 3
        prices = memory[:, :-1] + steps * (shares.T @ visits.given - aims)
        return np.hstack([np.clip(prices, 0, _DEAREST), seen])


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
    for segment in range(len(shares)):
        for i in range(len(net)):
            net[i] -= typical * shares[segment] * prices[segment, i]
    for i in range(len(net)):
        net[i] = max(net[i], 0.0) + bend * math.log1p(math.exp(-abs(net[i]) / bend))
    return net


class SympsonHetter(ExposureMethod):
    """Each item or passage is eligible with its own fixed probability, found by simulation."""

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
    """One of the best few items, at random (Kingsbury and Zara, 1989)."""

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
        place, rest = divmod(self.breadth * self._uniforms[len(standing.responses.items)], 1)
        return int(place if place < count else rest * count)


class Progressive(ExposureMethod):
    """Gains that are random at first and true at the end (Revuelta and Ponsoda, 1998)."""

    def __init__(self, ground: Ground, *, acceleration: float = 1.0) -> None:
        super().__init__(ground)
        steps = np.append(0, np.arange(1, ground.longest) ** acceleration).cumsum()
        self._truth = steps / (steps[-1] or 1)

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        return Draw(_Blurred(self._truth, int(rng.integers(2**63))))


class _Blurred(Steering):
    def __init__(self, truth: Sequence[float] | Floats, seed: int) -> None:
        self._truth, self._seed = truth, seed

    def adjust(self, gains: Floats, standing: Standing) -> Floats:
        position = len(standing.responses.items)
        noise = np.random.default_rng([self._seed, position]).random(len(gains)) * gains.max()
        return np.asarray(noise + self._truth[position] * (gains - noise))
