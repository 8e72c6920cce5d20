"""Exposure methods. Each may keep one array, its memory, which changes between batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowcat.exposure.backstop import leaders_of
from shadowcat.exposure.eligibility import Eligibility, Rank
from shadowcat.exposure.offer import Steering
from shadowcat.exposure.overlap import OverlapLimit
from shadowcat.exposure.strata import AbilityStrata
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.items import Items
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Bools, Floats, Ints

_FADING = 0.999  # What is left of a stratum's counts after each of its examinees.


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
    shortest
        The shortest.
    by_ability
        As ``limits``, for the rates among people of like ability.
    overlap
        The limit on overlap, or None.
    items, scored
        The items' parameters, and a mask of those that are not field-test items.
    information
        Where gains are Fisher information in one dimension, that of a test of the best items at
        the prior's mean, with the prior's; otherwise None.
    """

    limits: Floats
    passage: Ints
    strata: AbilityStrata
    longest: int
    shortest: int
    by_ability: Floats
    overlap: OverlapLimit | None
    items: Items
    scored: Bools
    information: float | None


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
    stratum
        The stratum that holds their final estimate.
    people
        How much of an examinee the row stands for. It is 1 unless the method learns by item.
    running
        How many live tests were under way as it ended, itself included; 1 in a simulation.
    capped
        Whether it was known to be under the ceiling on rates that holds the limit on overlap.
    """

    given: Bools
    eligible: Bools
    strata: Floats
    stratum: Ints
    people: Floats
    running: Ints
    capped: Bools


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

    Attributes
    ----------
    learns_by_item
        Whether `learn` can take one item at a time, as a part of an examinee at their interim
        estimate. `Engine.select` sees no whole tests, so it teaches only such a method.
    """

    learns_by_item = False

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
    """Draw items out at random, by ability stratum (van der Linden and Veldkamp, 2007).

    Before a test, each item is drawn eligible or not in each stratum. The draws of the stratum that
    holds the interim estimate apply, and the test is counted in that of the final estimate. An
    item's chance is its limit times the count of those who were eligible, over the count of those
    who were given it. A test takes as few ineligible items as the hard rules allow, as in van der
    Linden and Choi (2020).

    Parameters
    ----------
    ground
        The limits and the ability strata. An item with no limit by ability has its overall one held
        in the same way, with everyone in one stratum. For any other, the backstop holds that.
    """

    learns_by_item = True

    def __init__(self, ground: Ground) -> None:
        super().__init__(ground)
        overall = np.where(np.isinf(ground.by_ability), ground.limits, np.inf)
        self._limits = np.vstack([np.tile(ground.by_ability, (ground.strata.count, 1)), overall])
        self._leaders = leaders_of(ground.passage, len(overall))

    def blank(self) -> Floats:
        """Fading counts of who was eligible and who was given it: by stratum, then of everyone."""
        return np.zeros((2, *self._limits.shape))

    def chances(self, memory: Floats) -> Floats:
        """The probability that each column is eligible, in each stratum and then for everyone."""
        eligible, given = memory
        known = (given > 0) & np.isfinite(self._limits)
        chances = np.ones_like(given)
        # At least one counts as eligible, since a chance of 0 could never rise again.
        chances[known] = self._limits[known] * np.maximum(eligible[known], 1) / given[known]
        return np.asarray(np.minimum(chances, 1))

    def draw(self, memory: Floats, rng: np.random.Generator) -> Draw:
        # A passage's items share a draw, or few passages would be left with enough of them.
        out = rng.random(self._limits.shape)[:, self._leaders] >= self.chances(memory)
        return Draw(_DrawnOutByStratum(self.ground.strata, out[:-1] | out[-1]))

    def learn(self, memory: Floats, visits: Visits) -> Floats:
        within = np.eye(len(self._limits))[visits.stratum].T
        within[-1] = 1
        people = within * visits.people
        added = people @ visits.eligible, within @ visits.given
        return np.asarray(memory * _FADING ** people.sum(1)[:, None] + added)


class _DrawnOutByStratum(Steering):
    def __init__(self, strata: AbilityStrata, out: Bools) -> None:
        self._strata, self._out = strata, out
        self._known: dict[tuple[Eligibility, int], Eligibility] = {}

    def eligibility(self, eligibility: Eligibility, estimate: Estimate) -> Eligibility:
        key = eligibility, self._strata.of(estimate)
        if (found := self._known.get(key)) is None:
            weights = np.maximum(eligibility.ranked.get(Rank.METHOD, 0), self._out[key[1]])
            found = self._known[key] = eligibility.barring(Rank.METHOD, weights)
        return found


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
