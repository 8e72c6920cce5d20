"""The frame that the heuristics share. Each supplies only its formula for an item's priority."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.implied import ImpliedCounts
from shadowcat.assembly.propagation import PASSAGES, Outlook, propagate
from shadowcat.exposure.offer import Offer
from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.quotas import Projection, Quotas, project, quotas_of
from shadowcat.selection.heuristics.schedule import Schedule, best_item, candidates, schedule_of
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.sequence import close_passed
from shadowcat_solvers.compiled import Bools, Floats, Ints

_MOST_TRIES = 30  # Items tried against the hard rules for one position, pool and length.
_NONE_BARRED = np.empty(0)


class _Test(NamedTuple):
    """A test so far, real or supposed."""

    given: Ints
    available: Bools  # The items that may still be given.
    current: int  # The open passage, or -1.


class _Round(NamedTuple):
    standing: Standing
    offer: Offer
    gains: Floats


class _Step(NamedTuple):
    item: int
    length: int  # Of the test that it is meant for.
    conflict: float  # With the hard rules, once it is given.


class Heuristic(ABC):
    """A method that gives the item with the highest priority, one at a time and with no solver.

    The priority decides only among the items that come first by these, in turn:

    1. Hard rules. An item is passed over if the bounds that the rules imply show that no valid
       test can follow it (`shadowcat.assembly.propagation`).
    2. Eligibility: `avoid`, exposure limits and the rest, in the order of their ranks.
    3. The schedule of ranks and passages (`shadowcat.selection.heuristics.schedule`).

    Parameters
    ----------
    setting
        The blueprint, criterion and lengths of the design.
    """

    def __init__(self, setting: Setting) -> None:
        self._setting, blueprint = setting, setting.blueprint
        self._passage, self._rank = blueprint.bank.passage, blueprint.rank
        # Other rules give way when no item meets them all, but an exclusion never does.
        self._usable = compile_blueprint(blueprint).usable(blueprint.bank)
        self._implied = ImpliedCounts(blueprint, self._usable)
        self._bounds: dict[int, Floats] = {}
        self._paces: dict[int, tuple[Schedule, Quotas]] = {}

    @abstractmethod
    def priorities(
        self, standing: Standing, gains: Floats, quotas: Quotas, now: Projection, among: Bools
    ) -> Floats:
        """The method's formula.

        Parameters
        ----------
        standing
            The responses and estimates so far.
        gains
            Each item's gain under the criterion, as a share of the largest among the candidates.
        quotas, now
            The quotas, and where each stands.
        among
            A mask of the candidates. The priorities of other items are not read.

        Returns
        -------
        ndarray
            A priority for each item and then each passage; higher is better.
        """

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        """The next item; None if there is none, or if a valid test would be spoilt by going on.

        A valid test goes on only if the heuristic, at the present estimate, would make it valid
        again. The choice's memo holds those later items, to fall back on if the estimate moves.
        """
        test = self._test(standing, offer)
        gains = offer.steering.shade(self._setting.criterion.gains(standing), standing)
        round_ = _Round(standing, offer, gains)
        step = self._next(round_, test)
        if step is None:
            return None
        is_valid, promised = self._is_valid(test.given), None if last is None else last.memo
        if not (is_valid or promised):
            return Choice(step.item)
        items = self._until_valid(round_, test, step)
        if is_valid and not (items and offer.open_items(self._passage, test.given)[items].all()):
            return None
        if not items and promised and test.available[promised].all():
            items = promised if self._is_valid(np.append(test.given, promised)) else []
        return Choice(items[0], items[1:] or None) if items else Choice(step.item)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        """Whether the test is valid, or else no longer one could miss the hard rules by less."""
        given = standing.responses.items
        if len(given) < self._setting.blueprint.lengths.start:
            return False
        left = np.zeros(len(self._setting.blueprint.bank.passages) + 1, bool)
        left[self._passage[given]] = True
        left[[-1, self._passage[last.item]]] = False
        test = _Test(given, self._usable & ~left[self._passage], -1)
        conflict = self._outlook(test, len(given)).conflict
        longer = range(len(given) + 1, self._setting.lengths.stop)
        return not conflict or all(self._outlook(test, n).conflict >= conflict for n in longer)

    def _test(self, standing: Standing, offer: Offer) -> _Test:
        given = standing.responses.items
        open_ = np.ones(len(self._implied.rules.passage))
        close_passed(self._passage, self._rank, given[offer.known :], open_)
        available = self._usable & (open_[: len(self._usable)] > 0)
        current = self._passage[given[-1]] if len(given) > offer.known else -1
        return _Test(given, available, int(offer.passage if offer.passage >= 0 else current))

    def _after(self, test: _Test, item: int) -> _Test:
        passage, available = int(self._passage[item]), test.available
        if passage != test.current >= 0:
            available = available & (self._passage != test.current)
        if self._rank[item]:
            available = available & (self._rank >= self._rank[item])
        return _Test(np.concatenate((test.given, (item,))), available, passage)

    def _outlook(self, test: _Test, length: int, entering: int = -1) -> Outlook:
        if length not in self._bounds:
            self._bounds[length] = self._implied.bounds(length)
        return propagate(
            self._implied.rules, self._bounds[length], test.given, test.available, entering
        )

    def _is_valid(self, given: Ints) -> bool:
        return (
            len(given) in self._setting.blueprint.lengths
            and not self._outlook(_Test(given, self._usable, -1), len(given)).conflict
        )

    def _until_valid(self, round_: _Round, test: _Test, step: _Step | None) -> list[int]:
        """This item and the next ones, up to the first valid test; empty if none is reached."""
        items = []
        while step is not None and not step.conflict:
            items.append(step.item)
            test = self._after(test, step.item)
            if step.length == len(test.given) or self._is_valid(test.given):
                return items
            step = self._next(round_, test)
        return []

    def _next(self, round_: _Round, test: _Test) -> _Step | None:
        """From the narrowest pool in which a valid test seems possible, or else the widest."""
        offer, narrowed = round_.offer, test
        for pool in offer.widening_pools(self._passage, test.given):
            narrowed = test._replace(available=test.available & pool)
            for length in self._lengths(offer, test.given, pool):
                outlook = self._outlook(narrowed, length)
                step = None if outlook.conflict else self._best(round_, narrowed, length, outlook)
                if step is not None and not step.conflict:
                    return step
        length = max(self._setting.lengths.start, len(test.given) + 1)
        return self._best(round_, narrowed, length, self._outlook(narrowed, length))

    def _lengths(self, offer: Offer, given: Ints, pool: Bools) -> Iterable[int]:
        """Those to aim for, best first. A test is shortened only to spare strictly barred items."""
        usual, allowed = self._setting.lengths, self._setting.blueprint.lengths
        longer = range(max(usual.start, len(given) + 1), max(usual.stop, len(given) + 2))
        shorter = range(max(allowed.start, len(given) + 1), longer.start)
        if not shorter:
            return longer
        extra = pool.sum() - offer.open_items(self._passage, given).sum()
        return longer if extra < 0 else [*shorter, *longer] if extra else [*longer, *shorter[::-1]]

    def _best(self, round_: _Round, test: _Test, length: int, outlook: Outlook) -> _Step | None:
        """Try items in order of priority, until one adds no more conflict than any other must."""
        if length not in self._paces:
            schedule = schedule_of(self._setting.blueprint, self._setting.example, length)
            self._paces[length] = (
                schedule,
                quotas_of(self._setting.blueprint, self._usable, schedule),
            )
        (standing, offer, gains), (schedule, quotas) = round_, self._paces[length]
        now, misses = project(quotas, test.given, outlook.used), outlook.misses
        barred = (
            _NONE_BARRED if offer.barred is None else offer.barred_items(self._passage, test.given)
        )
        place = (
            len(test.given),
            test.current,
            bool(outlook.owed[PASSAGES]),
            outlook.used,
            outlook.due,
        )
        tried: list[_Step] = []
        while (
            len(tried) < _MOST_TRIES
            and (among := candidates(schedule, *place, misses, barred)).any()
        ):
            shares = gains / (gains[among].max() or 1.0)
            priority = self.priorities(standing, shares, quotas, now, among)
            breadth = offer.steering.breadth
            for _ in range(
                offer.steering.pick(min(breadth, among.sum()) if breadth > 1 else 1, standing)
            ):
                among[best_item(schedule, outlook.used, among, priority)] = False
            item = best_item(schedule, outlook.used, among, priority)
            after = self._after(test, item)
            tried.append(_Step(item, length, self._outlook(after, length).conflict))
            added = tried[-1].conflict - outlook.conflict
            if added <= misses[item]:
                return tried[-1]
            misses[item] = added
            if after.current != test.current:
                self._mark_change_of_passage(test, after.current, length, outlook)
        return min(tried, key=lambda step: step.conflict, default=None)

    def _mark_change_of_passage(self, test: _Test, to: int, length: int, outlook: Outlook) -> None:
        """If the fault lay in leaving a passage or entering this one, spare trying every item."""
        misses, outside = outlook.misses[: len(self._passage)], self._passage != test.current
        if test.current >= 0:
            test = test._replace(available=test.available & outside)
            added = self._outlook(test, length).conflict - outlook.conflict
            np.maximum(misses, added, out=misses, where=outside)
        if to >= 0:
            added = self._outlook(test, length, to).conflict - outlook.conflict
            np.maximum(misses, added, out=misses, where=self._passage == to)
