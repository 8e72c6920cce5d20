"""Exposure control: a method, and behind it a backstop that holds the limits whatever it does."""

from typing import NamedTuple

import numpy as np

from shadowcat.exposure.methods import ExposureMethod, Visits
from shadowcat.exposure.offer import Offer
from shadowcat_solvers.compiled import Floats, Ints

BATCH = 20  # Examinees between updates of the ledger.


class Ledger(NamedTuple):
    """All that examinees share."""

    examinees: int
    counts: Ints  # Of each item, then each passage.
    memory: Floats


class Control:
    def __init__(self, method: ExposureMethod, *, backstop: bool = True) -> None:
        self.method = method
        limits = method.ground.limits
        self._limited = np.flatnonzero(np.isfinite(limits) & backstop)
        self._limits = limits[self._limited]
        # Items that are used together should be open to the same examinees.
        n, passage = len(method.ground.passage), method.ground.passage
        leaders = np.append(
            np.where(passage >= 0, n + passage, np.arange(n)), np.arange(n, len(limits))
        )
        self._leaders = leaders[self._limited]

    def blank(self) -> Ledger:
        return Ledger(0, np.zeros(len(self.method.ground.limits), np.int64), self.method.blank())

    def allotment(self, ledger: Ledger, size: int, rng: np.random.Generator) -> Floats:
        """How strongly each column is barred to each of the next ``size`` examinees.

        A column is open to only as many of them as it has uses left. Where hard rules force a
        barred one, the one that is least over its limit costs least.
        """
        allowed = np.floor(self._limits * (ledger.examinees + size) + 1e-9)
        room = allowed - ledger.counts[self._limited]
        firsts = rng.integers(size, size=len(ledger.counts))
        turns = (np.arange(size)[:, None] + firsts[self._leaders]) % size
        barred = np.zeros((size, len(ledger.counts)))
        barred[:, self._limited] = np.where(turns < room, 0, 1 + (turns - room) / BATCH)
        return barred

    def live_allotment(self, uses: Ints, examinees: int, rng: np.random.Generator) -> Floats:
        """The same for one examinee. A part of a use is given by lot, so that pools differ."""
        room = self._limits * examinees - uses[self._limited]
        # As if each use had one lot, which the last examinee's room did not reach. Fresh lots
        # would open most columns early in each cycle, and leave too few to those who come late.
        least = np.clip(room - self._limits, 0, 1)
        room -= least + (1 - least) * rng.random(len(uses))[self._leaders]
        barred = np.zeros(len(uses))
        barred[self._limited] = np.where(room >= 0, 0, 1 - room / BATCH)
        return barred

    def offer(self, ledger: Ledger, allotted: Floats, rng: np.random.Generator) -> Offer:
        steering, drawn_out = self.method.draw(ledger.memory, rng)
        barred = allotted if drawn_out is None else allotted + drawn_out / 4
        return Offer(None, barred if barred.any() else None, steering)

    def update(self, ledger: Ledger, visits: Visits) -> Ledger:
        examinees = ledger.examinees + len(visits.given)
        counts = ledger.counts + visits.given.sum(0)
        return Ledger(examinees, counts, self.method.learn(ledger.memory, visits))
