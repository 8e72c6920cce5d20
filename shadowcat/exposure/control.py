"""Exposure control: a method, and behind it a backstop that holds the limits whatever it does.

Arrays over *columns* have an entry for each item and then for each passage.
"""

from typing import NamedTuple

import numpy as np

from shadowcat.exposure.eligibility import Eligibility, Rank
from shadowcat.exposure.methods import ExposureMethod, Visits
from shadowcat.exposure.offer import Reweighted, Steering
from shadowcat_solvers.compiled import Bools, Floats, Ints

BATCH = 20  # Simulated examinees between updates of the ledger.
_RESERVE = 0.1  # The share of the running tests' uses that is not given out by lot.
_TIE = 1e-5  # Gains this close, as a share, count as equal. It is well inside the solver's gap.


class Ledger(NamedTuple):
    """What finished tests have used, and what the exposure method has learnt from them."""

    examinees: int
    counts: Ints  # By column.
    memory: Floats


class Allotment(NamedTuple):
    """What exposure control gives one examinee: the items open to them, and its steering."""

    eligibility: Eligibility = Eligibility()
    steering: Steering = Steering()


class Control:
    """An exposure method with its backstop, which counts the uses that each limit has left."""

    def __init__(self, method: ExposureMethod) -> None:
        self.method = method
        limits = method.ground.limits
        self._limited = np.flatnonzero(np.isfinite(limits))
        self._limits = limits[self._limited]
        # Items that are used together should be open to the same examinees.
        n, passage = len(method.ground.passage), method.ground.passage
        leaders = np.append(
            np.where(passage >= 0, n + passage, np.arange(n)), np.arange(n, len(limits))
        )
        self._leaders = leaders[self._limited]

    def blank(self) -> Ledger:
        return Ledger(0, np.zeros(len(self.method.ground.limits), np.int64), self.method.blank())

    def uses_left(self, uses: Ints, examinees: int) -> Floats:
        """The uses that each column has left among this many examinees; negative if over."""
        left = np.full(len(uses), np.inf)
        left[self._limited] = np.floor(self._limits * examinees + 1e-9) - uses[self._limited]
        return left

    def turns(self, ledger: Ledger, size: int, rng: np.random.Generator) -> Floats:
        """The limit's weights for each of the next ``size`` examinees, who take turns.

        A column is open to only as many of them as it has uses left.
        """
        left = self.uses_left(ledger.counts, ledger.examinees + size)
        firsts = rng.integers(size, size=len(left))
        turns = np.zeros((size, len(left)))
        turns[:, self._limited] = (np.arange(size)[:, None] + firsts[self._leaders]) % size
        return limit_weights(left - turns)

    def lots(self, uses: Ints, examinees: int, running: int, rng: np.random.Generator) -> Floats:
        """The same for the last of these examinees, of whom ``running`` have not finished.

        A part of a use is given by lot, so that examinees' pools differ. A reserve is kept back
        for tests that a hard rule, a skip or a withdrawal forces out of their allotment.
        """
        allowed = self._limits * examinees
        reserve = _RESERVE * self._limits * running + np.minimum(_RESERVE * allowed, 1)
        room = allowed - reserve - uses[self._limited]
        # As if each use had one lot, which the last examinee's room did not reach. Fresh lots
        # would open most columns early in each cycle, and leave too few to those who come late.
        least = np.clip(room - (1 - _RESERVE) * self._limits, 0, 1)
        room -= least + (1 - least) * rng.random(len(uses))[self._leaders]
        left = np.full(len(uses), np.inf)
        left[self._limited] = room + 1
        return limit_weights(left)

    def used_up(self, uses: Ints, examinees: int) -> Bools:
        """The columns that have reached their limits. The first few examinees get a use's grace."""
        allowed = self._limits * examinees
        found = np.zeros(len(uses), bool)
        grace = 1 - np.minimum(_RESERVE * allowed, 1)
        found[self._limited] = uses[self._limited] >= allowed + grace - 1e-9
        return found

    def allot(self, memory: Floats, weights: Floats | None, rng: np.random.Generator) -> Allotment:
        """One examinee's, from the method's draw and the limits' weights for them."""
        steering, drawn_out = self.method.draw(memory, rng)
        # Ties go by lot, and not by the items' places in the bank.
        factors = 1 + _TIE * rng.random(len(self.method.ground.passage))
        eligibility = Eligibility().barring(Rank.LIMIT, weights).barring(Rank.METHOD, drawn_out)
        return Allotment(eligibility, Reweighted(steering, factors))

    def update(self, ledger: Ledger, visits: Visits) -> Ledger:
        examinees = ledger.examinees + len(visits.given)
        counts = ledger.counts + visits.given.sum(0)
        return Ledger(examinees, counts, self.method.learn(ledger.memory, visits))


def limit_weights(left: Floats) -> Floats:
    """0 where a use is left, and otherwise from 1 to 2: the further over its limit, the heavier."""
    over = np.maximum(1 - left, 0)
    return np.where(over > 0, 1 + np.log1p(over) / 20, 0)
