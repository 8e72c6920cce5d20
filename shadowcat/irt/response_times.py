"""Lognormal response times (van der Linden, 2006), and how much fits into the time that is left.

The log of a time is the log of the item's mean, plus the person's slowness, plus noise, less half
of both variances. Slowness and noise are normal, with mean 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Ints

# A plan leaves this many SDs of its log time to spare. It is made again after each item, so a small
# margin is enough until the last items.
_MARGIN = 1.25
_FURTHEST = 3.0  # In SDs. One interruption, or one click, says little of a person's pace.


class TimeModel:
    """The distribution of the time that people take over each item.

    Parameters
    ----------
    expected
        Each item's mean time in the population.
    speed_sd, noise_sd
        The SD of log times between people, and within one.
    quick
        The expected time of a fairly quick item.
    """

    def __init__(self, expected: Floats, speed_sd: float, noise_sd: float, quick: float) -> None:
        self.expected, self.quick, self._sds = expected, quick, (speed_sd, noise_sd)
        self._between, self._within = speed_sd**2, noise_sd**2
        self.noise = math.expm1(self._within)  # The variance of a time, over its squared mean.
        self._medians = expected * math.exp(-(self._between + self._within) / 2)
        self._furthest = math.exp(_FURTHEST * math.hypot(speed_sd, noise_sd))

    def total(self, items: Ints | Sequence[int]) -> float:
        """The sum of these items' expected times."""
        return math.fsum(self.expected[items].tolist())  # For so few, quicker than numpy's sum.

    def drawn(self, rng: np.random.Generator) -> Floats:
        """The time that one person would take over each item."""
        slowness = rng.normal(0, self._sds[0])
        return self._medians * np.exp(rng.normal(slowness, self._sds[1], len(self._medians)))

    def residual(self, item: int, seconds: float) -> float:
        """The slowness and noise that this time shows."""
        ratio, furthest = seconds / self._medians.item(item), self._furthest
        return math.log(furthest if ratio > furthest else max(ratio, 1 / furthest))

    def left(
        self, seconds: float, residuals: float, count: int, reserved: float = 0.0, ahead: int = 0
    ) -> "TimeLeft":
        """For someone with so many seconds left, whose ``count`` residuals have this sum."""
        between = self._between
        shrunk = between / (self._within + count * between or 1.0)
        pace = math.exp(shrunk * residuals - between / 2)
        return TimeLeft(self, seconds / pace, between * max(1 - shrunk * count, 0), reserved, ahead)


class TimeLeft(NamedTuple):
    """What one examinee can still do within the time limit.

    Attributes
    ----------
    model
        The items' expected times, and their spread.
    seconds
        The time left, in seconds of expected time at the pace that the examinee has shown.
    variance
        The posterior variance of the log of that pace.
    reserved
        The expected time of the field-test items that are still to come.
    ahead
        How many more items the test may come to need, whatever its present plan has.
    """

    model: TimeModel
    seconds: float
    variance: float
    reserved: float
    ahead: int

    def budget(self, count: int) -> float:
        """The most that the expected times of so many further items may sum to, with a margin."""
        model, seconds, variance, reserved, _ = self
        spread = math.sqrt(variance + model.noise / max(count, 1))
        return seconds * math.exp(-_MARGIN * spread) - reserved

    def paced(self, count: int) -> float:
        """The same, less what the items ``ahead`` of those would take if they were fairly quick.

        Those may not be needed, so they never leave less than for fairly quick items now.
        """
        if self.ahead <= count:
            return self.budget(count)
        spare = self.budget(self.ahead) - self.ahead * self.model.quick
        return min(self.budget(count), count * self.model.quick + max(spare, 0))

    def exceeded_by(self, items: Ints) -> bool:
        """Whether these further items do not fit."""
        return self.model.total(items) > self.budget(len(items))

    def longest_first(self, count: int) -> float:
        """The most that the first of so many items may take, if the rest are fairly quick ones.

        This is for a method with no plan.
        """
        budget = self.paced(count)
        return max(budget - (count - 1) * self.model.quick, budget / count)

    def fitting(self, among: Bools, count: int) -> Bools:
        """The candidates that can be the first of so many items; or else the quickest."""
        expected = self.model.expected
        if np.count_nonzero(fits := among & (expected <= self.longest_first(count))):
            return fits
        return np.asarray(among & (expected == expected.min(where=among, initial=np.inf)))
