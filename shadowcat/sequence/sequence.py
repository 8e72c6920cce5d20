"""All that one examinee has been shown, and what that leaves open.

Two things bind the order of delivery: a passage comes in one piece, and ranks never fall, so that
no test goes back to an earlier segment. Both hold for every item that was shown, whether it was
scored, skipped or a field-test item. Other modules choose among what it leaves open, and never
work that out for themselves.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shadowcat.irt.likelihood import appended
from shadowcat.sequence.order import DeliveryOrder
from shadowcat_solvers.compiled import Bools, Floats, Ints, kernel, routine

_NO_LIMIT = 2**62
_ANY_RANKS = [(_NO_LIMIT, 0)]


class Unscored(NamedTuple):
    """An item that was shown and does not count: one that was skipped, or a field-test item."""

    item: int
    after: int  # How many scored items came before it.
    score: int | None  # None if it was skipped.


class Sequence(NamedTuple):
    """The items that one examinee has been shown. It is a value: each change makes a new one.

    Attributes
    ----------
    order
        Each item's passage and rank.
    given
        The scored items, in the order in which they were answered.
    known
        How many of those were answered before the start. They have no place in the order.
    unscored
        The skipped items and the field-test items.
    handed_out
        The items that the examinee has now, which await a response.
    vacancies
        Skipped items whose places are still open, because the rest of their stage had been
        handed out and could not make room for a replacement at once.
    replacements
        Pairs of a replacement and the skipped item in whose place it stands.
    """

    order: DeliveryOrder
    given: Ints = np.empty(0, np.int64)
    known: int = 0
    unscored: tuple[Unscored, ...] = ()
    handed_out: tuple[int, ...] = ()
    vacancies: tuple[int, ...] = ()
    replacements: tuple[tuple[int, int], ...] = ()

    def plus(self, item: int, replaces: int | None = None) -> "Sequence":
        """After a scored response to this item, which may fill a vacancy."""
        return self._responded(appended(self.given, item), self.unscored, item, replaces)

    def plus_unscored(
        self, item: int, score: int | None, replaces: int | None = None
    ) -> "Sequence":
        """After a response to a field-test item, or a skip, which has a ``score`` of None."""
        unscored = (*self.unscored, Unscored(item, len(self.given), score))
        after = self._responded(self.given, unscored, item, replaces)
        if self.order.scored[item] and (after.handed_out or replaces is not None):
            return after._replace(vacancies=(*after.vacancies, item))
        return after

    def _responded(
        self, given: Ints, unscored: tuple[Unscored, ...], item: int, replaces: int | None
    ) -> "Sequence":
        order, _, known, _, handed_out, vacancies, replacements = self
        if handed_out:
            handed_out = tuple(other for other in handed_out if other != item)
        if replaces is not None:
            vacancies = tuple(other for other in vacancies if other != replaces)
            replacements = (*replacements, (item, replaces))
        return Sequence(order, given, known, unscored, handed_out, vacancies, replacements)

    def presented(self) -> list[int]:
        """Every item that has had a response, in the order of those responses."""
        items: list[int] = self.given.tolist()
        for extra in reversed(self.unscored):
            items.insert(extra.after, extra.item)
        return items

    def placed(self) -> Ints:
        """The items shown in this test, with each replacement right after the item it replaces."""
        if not self.unscored:
            return self.given[self.known :] if self.known else self.given
        items = self.presented()[self.known :]
        for item, skipped in self.replacements:
            items.remove(item)
            items.insert(items.index(skipped) + 1, item)
        return np.array(items, np.int64)

    def scored(self) -> Ints:
        """The scored items in their places, which is the order that the rules judge."""
        placed = self.placed()
        return np.append(self.given[: self.known], placed[np.isin(placed, self.given)])

    @property
    def passage(self) -> int:
        """The passage that the examinee is in; -1 if the last item stood alone."""
        placed = self.placed()
        return int(self.order.passage[placed[-1]]) if len(placed) else -1

    @property
    def segment(self) -> int:
        """The segment that the examinee is in; the first, before any item."""
        placed = self.placed()
        return self.order.segment.item(placed[-1]) if len(placed) else 0

    def segment_counts(self) -> list[int]:
        """How many scored items each segment has given."""
        order = self.order
        counts: list[int] = np.bincount(order.segment[self.given], None, order.segments).tolist()
        return counts

    def open_items(self) -> Bools:
        """The items that can still follow.

        Returns
        -------
        ndarray
            A mask over the bank: False for what was shown, and what a passage or order has closed.
        """
        passage, rank, scored, top = self.order[:4]
        return _open_items(passage, rank, scored, self.placed(), self.given, len(top))

    def bounds(self, upper: Floats) -> list[tuple[Floats, Floats]]:
        """Lower and upper bounds on a 0-1 program's columns, within ``upper``.

        They force in the items given. A test can follow what was shown exactly when it lies within
        one of these pairs and meets the rows of `add_order_rows`. But any number of items
        may fill a vacancy, so that with vacancies this is only a necessary condition.
        """
        placed, (passage, rank, scored, _, spans, _, _) = self.placed(), self.order
        pairs = []
        for inside, outside in self._rank_ranges(placed) if spans else _ANY_RANKS:
            lower, own = np.zeros(len(upper)), upper.copy()
            _narrow(passage, rank, scored, placed, self.given, lower, own, inside, outside)
            pairs.append((lower, own))
        for vacancy in self.vacancies:
            items = np.flatnonzero(self.fitting(vacancy))
            columns = np.append(items, len(passage) + np.setdiff1d(passage[items], [-1]))
            for lower, own in pairs:
                own[columns] = np.maximum(upper[columns], lower[columns])
        return pairs

    def _rank_ranges(self, placed: Ints) -> list[tuple[int, int]]:
        """Pairs of the highest rank that the open passage reaches, and the lowest that follows it.

        Once it rises to a higher rank, the other items of its present rank cannot follow. No single
        set of bounds can offer both.
        """
        passage, rank, scored, top = self.order[:4]
        if not len(placed) or passage[last := placed[-1]] < 0 or top[passage[last]] <= 0:
            return _ANY_RANKS
        floor = int(rank[placed[scored[placed]]][-1:].sum())
        if top[passage[last]] <= floor:
            return _ANY_RANKS
        if not self.unscored:  # The program's rows then keep others out of the ranks between.
            shared = (passage[rank == floor] != passage[last]).any()
            return [(floor, 0), (_NO_LIMIT, floor + 1)] if shared else _ANY_RANKS
        higher = rank[(passage == passage[last]) & scored & (rank > floor)]
        return [(own, own) for own in [floor, *np.unique(higher).tolist()]]

    def next_among(self, items: Ints) -> Ints:
        """Those of a valid test's items that can come next, if all of them are to follow."""
        return _next_among(self.order.passage, self.order.rank, self.given, self.placed(), items)

    def best_next(self, items: Ints, gains: Floats) -> int:
        """The one of those with the largest gain, or -1 if there is none."""
        order = self.order
        return _best_next(order.passage, order.rank, self.given, self.placed(), items, gains)

    def arranged(self, items: Ints) -> list[int]:
        """Those of a valid test's items that are still to come, in an order that can be given."""
        sequence = self
        while len(candidates := sequence.next_among(items)):
            sequence = sequence.plus(int(candidates[0]))
        return list(map(int, sequence.given[len(self.given) :]))

    def keeping_vacancies(self, since: int) -> "Sequence":
        """With only the vacancies of the stage that began after ``since`` scored items."""
        recent = {extra.item for extra in self.unscored if extra.after >= since}
        recent = {item for item in recent if self.order.segment[item] == self.segment}
        return self._replace(vacancies=tuple(item for item in self.vacancies if item in recent))

    def leaving_vacant(self, count: int | None = None) -> "Sequence":
        """With the first ``count`` vacancies, or all, left empty for good."""
        return self._replace(vacancies=() if count is None else self.vacancies[count:])

    def fitting(self, vacancy: int) -> Bools:
        """The items that could stand in this skipped item's place."""
        passage, rank, scored, *_ = self.order
        placed = self.placed()
        later = placed[placed.tolist().index(vacancy) + 1 :]
        fits = scored & (rank >= rank[vacancy])
        fits &= rank <= rank[later[scored[later]]].min(initial=_NO_LIMIT)
        following = int(passage[later[0]]) if len(later) else -1
        fits &= self._between(int(passage[vacancy]), following) | (passage == following)
        fits[self.presented()] = False
        return np.asarray(fits)

    def interposable(self, following: int | None) -> Bools:
        """The items that could come before this one, or last, within passages and segments."""
        passage, segment = self.order.passage, self.order.segment
        fits = self._between(self.passage, -1 if following is None else int(passage[following]))
        if self.order.segments:
            fits &= segment >= self.segment
            fits &= following is None or segment <= segment[following]
        return fits

    def _between(self, before: int, after: int) -> Bools:
        """Those that can go on from the passage ``before``, where the passage ``after`` is next."""
        passage = self.order.passage
        if before == after >= 0:
            return np.asarray(passage == before)
        taken = [*passage[self.placed()], after]
        return np.asarray((passage < 0) | (passage == before) | ~np.isin(passage, taken))

    def stays_for(self, item: int) -> bool:
        """Whether this item belongs to the passage that the examinee is in."""
        return (passage := self.order.passage.item(item)) >= 0 and passage == self.passage

    def has_left(self, passages: Iterable[int]) -> list[bool]:
        """For each of these passages, whether it was entered and is over."""
        left = set(self.order.passage[self.placed()].tolist()) - {self.passage}
        return [passage in left for passage in passages]


@kernel
def _open_items(
    passage: Ints, rank: Ints, scored: Bools, placed: Ints, given: Ints, passages: int
) -> Bools:
    upper = np.ones(len(passage) + passages)
    _close(passage, rank, scored, placed, upper)
    for item in given:
        upper[item] = 0.0
    return upper[: len(passage)] > 0


@routine
def _close(passage: Ints, rank: Ints, scored: Bools, placed: Ints, upper: Floats) -> None:
    """Set ``upper`` to 0 for what can no longer follow. It runs over items, then passages."""
    n, floor, left = len(passage), 0, False
    for item in placed:
        upper[item] = 0.0
        floor = rank[item] if scored[item] else max(floor, rank[item])
        if passage[item] >= 0 and passage[item] != passage[placed[-1]]:
            upper[n + passage[item]], left = 0.0, True
    if floor > 0:
        for i in range(n):
            upper[i] = upper[i] if rank[i] >= floor else 0.0
    if left:
        for i in range(n):
            if passage[i] not in (-1, passage[placed[-1]]) and upper[n + passage[i]] == 0:
                upper[i] = 0.0


@kernel
def _narrow(
    passage: Ints,
    rank: Ints,
    scored: Bools,
    placed: Ints,
    given: Ints,
    lower: Floats,
    upper: Floats,
    highest_inside: int,
    lowest_outside: int,
) -> None:
    n = len(passage)
    _close(passage, rank, scored, placed, upper)
    if highest_inside < _NO_LIMIT or lowest_outside > 0:
        for i in range(n):
            inside = passage[i] == passage[placed[-1]]
            if rank[i] > highest_inside if inside else rank[i] < lowest_outside:
                upper[i] = 0.0
    for item in given:
        lower[item] = upper[item] = 1.0
        if passage[item] >= 0:
            lower[n + passage[item]] = upper[n + passage[item]] = 1.0


@kernel
def _next_among(passage: Ints, rank: Ints, given: Ints, placed: Ints, items: Ints) -> Ints:
    current = passage[placed[-1]] if len(placed) else -1
    seen = np.zeros(len(passage), np.bool_)
    for i in given:
        seen[i] = True
    found = np.empty(len(items), np.int64)
    count, best = 0, (2, 0, 0)
    for i in items:
        if seen[i]:
            continue
        # A passage that reaches higher ranks must wait for everything else at its lowest.
        rises = 0
        if passage[i] >= 0:
            for j in items:
                rises |= passage[j] == passage[i] and rank[j] > rank[i]
        key = (0 if current >= 0 and passage[i] == current else 1, rank[i], rises)
        if key < best:
            best, count = key, 0
        if key == best:
            found[count] = i
            count += 1
    return found[:count]


@kernel
def _best_next(
    passage: Ints, rank: Ints, given: Ints, placed: Ints, items: Ints, gains: Floats
) -> int:
    best = -1
    for item in _next_among(passage, rank, given, placed, items):
        best = item if best < 0 or gains[item] > gains[best] else best
    return best
