"""Lognormal response times (van der Linden, 2006), and how much fits into the time that is left.

The log of a time is the log of the item's mean, plus the person's slowness, plus noise, less half
of both variances. Slowness and noise are normal, with mean 0.
"""

import math
from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Ints

# A plan leaves this many SDs of its log time to spare. It is made again after each item, so a small
# margin is enough until the last items.
_MARGIN = 1.25
_FURTHEST = 3.0  # In SDs. One interruption, or one click, says little of a person's pace.


class TimeModel(NamedTuple):
    """The distribution of the time that people take over each item.

    Attributes
    ----------
    expected
        Each item's mean time in the population.
    speed_sd, noise_sd
        The SD of log times between people, and within one.
    quick
        The lower quartile of the expected times.
    """

    expected: Floats
    speed_sd: float
    noise_sd: float
    quick: float

    def drawn(self, rng: np.random.Generator) -> Floats:
        """The time that one person would take over each item."""
        normal = rng.standard_normal(len(self.expected) + 1)
        slowness = self.speed_sd * normal[0] - (self.speed_sd**2 + self.noise_sd**2) / 2
        return np.asarray(self.expected * np.exp(slowness + self.noise_sd * normal[1:]))

    def residual(self, item: int, seconds: float) -> float:
        """The slowness and noise that this time shows."""
        variance = self.speed_sd**2 + self.noise_sd**2
        residual = math.log(max(seconds / self.expected.item(item), 1e-9)) + variance / 2
        furthest = _FURTHEST * math.sqrt(variance)
        return min(max(residual, -furthest), furthest)

    def left(self, seconds: float, residuals: float, count: int, reserved: float) -> "TimeLeft":
        """For someone with so many seconds left, whose ``count`` residuals have this sum."""
        between, within = self.speed_sd**2, self.noise_sd**2
        shrunk = between / (within + count * between or 1.0)
        pace = math.exp(shrunk * residuals - between / 2)
        return TimeLeft(self, seconds / pace, between - shrunk * count * between, reserved)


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
    """

    model: TimeModel
    seconds: float
    variance: float
    reserved: float

    def budget(self, count: int) -> float:
        """The most that the expected times of so many further items may sum to, with a margin."""
        noise = math.expm1(self.model.noise_sd**2) / max(count, 1)
        return self.seconds * math.exp(-_MARGIN * math.sqrt(self.variance + noise)) - self.reserved

    def exceeded_by(self, items: Ints) -> bool:
        """Whether these further items do not fit."""
        return bool(self.model.expected[items].sum() > self.budget(len(items)))

    def fitting(self, among: Bools, count: int) -> Bools:
        """Those candidates that leave time for the rest of so many items; or else the quickest.

        This is for a method with no plan, so the rest are taken to be fairly quick ones.
        """
        expected, budget = self.model.expected, self.budget(count)
        most = max(budget - (count - 1) * self.model.quick, budget / count)
        if (fits := among & (expected <= most)).any():
            return fits
        return np.asarray(among & (expected == expected.min(where=among, initial=np.inf)))
