"""The items that one examinee is eligible for, as one ranked list of reasons to do without some."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Ints


class Rank(IntEnum):
    """The reasons for doing without an item, strongest first.

    A test takes any number of items that are barred at one rank before it takes one that is barred
    at a stronger rank. Hard rules and the pool stand above them all; soft rules and information
    stand below.
    """

    AVOID = 0  # The examinee has seen it in an earlier test.
    LIMIT = 1  # It is at its exposure limit.
    ENEMY = 2  # It is the enemy of an item that was skipped.
    OVERLAP = 3  # Another use could take the overlap past its limit.
    RESERVE = 4  # Its remaining uses are kept for tests that cannot do without it.
    METHOD = 5  # The exposure method has drawn it out, or it would crowd out a field-test item.


# Rather than take an item that is barred at one of these, a test ends at another valid length.
STRICT_RANKS = Rank.AVOID, Rank.LIMIT, Rank.ENEMY, Rank.OVERLAP
# One item's weights at all weaker ranks, with its passage's, sum to less than a rank's factor.
_FACTORS = [6.0 ** (Rank.ENEMY - rank) for rank in Rank]
HEAVIEST_FOR_OVERLAP = 5  # That rank bars no passages, which leaves it room for heavier items.


@dataclass(frozen=True, eq=False)
class Eligibility:
    """Which items one examinee may be given, and which only if the hard rules need them.

    Attributes
    ----------
    pool
        A mask of the only items that may be given; None if it is the whole bank.
    ranked
        For each rank that bars anything, a weight on each item and then each passage: 0 if it is
        not barred, and otherwise from 1 to 2, or to 5 for overlap. Of two at one rank, the lighter
        is taken first.
    """

    pool: Bools | None = None
    ranked: dict[Rank, Floats] = field(default_factory=dict)

    @cached_property
    def barred(self) -> Floats | None:
        """All ranks as one weight on each item, then passage; None if nothing is barred."""
        if not self.ranked:
            return None
        return np.asarray(sum(_FACTORS[rank] * weights for rank, weights in self.ranked.items()))

    @cached_property
    def unbarred(self) -> Floats:
        """1 for each item of the pool, then each passage, that no rank bars; else 0."""
        free = 1.0 - np.any(list(self.ranked.values()), axis=0)
        if self.pool is not None:
            free[: len(self.pool)] *= self.pool
        return np.asarray(free, float)

    @cached_property
    def strictly_barred(self) -> Bools | None:
        """The items, then passages, that are barred at a strict rank; None if there are none."""
        weights = [self.ranked[rank] for rank in STRICT_RANKS if rank in self.ranked]
        return np.asarray(np.any(weights, axis=0)) if weights else None

    def barred_items(self, passage: Ints, given: Ints) -> Floats:
        """Each item's weight, with that of its passage unless the test has entered it already."""
        assert self.barred is not None
        return _by_item(self.barred, passage, given)

    def open_items(self, passage: Ints, given: Ints) -> Bools:
        """Those of the pool that no strict rank bars, themselves or by their passage."""
        pool = np.ones(len(passage), bool) if self.pool is None else self.pool
        if self.strictly_barred is None:
            return pool
        weights = _by_item(self.strictly_barred.astype(float), passage, given)
        return np.asarray(pool & (weights == 0))

    def widening_pools(self, passage: Ints, given: Ints) -> Iterator[Bools]:
        """The items that nothing bars; then those with one more rank let in, up to the pool."""
        pool = np.ones(len(passage), bool) if self.pool is None else self.pool
        if self.ranked:
            weights = self.barred_items(passage, given)
            yield pool & (weights == 0)
            for rank in sorted(self.ranked)[-2::-1]:
                yield pool & (weights < _FACTORS[rank])
        yield pool

    def counts(self, columns: Ints) -> tuple[int, ...]:
        """How many of a test's items and passages each strict rank bars; empty if none does."""
        if self.strictly_barred is None:
            return ()
        columns = columns[columns < len(self.strictly_barred)]
        if not self.strictly_barred[columns].any():
            return ()
        weights = (self.ranked.get(rank) for rank in STRICT_RANKS)
        return tuple(0 if own is None else int(np.count_nonzero(own[columns])) for own in weights)

    def without(self, items: Bools) -> "Eligibility":
        """With these items out of the pool."""
        return Eligibility(~items if self.pool is None else self.pool & ~items, self.ranked)

    def barring(self, rank: Rank, weights: Floats | Bools | None) -> "Eligibility":
        """With these weights in place of those at this rank."""
        ranked = {other: own for other, own in self.ranked.items() if other != rank}
        if weights is not None and weights.any():
            ranked[rank] = np.asarray(weights, float)
        return Eligibility(self.pool, ranked)

    def avoiding(self, rank: Rank, items: Bools, passages: int) -> "Eligibility":
        """With these items barred too, in a bank of this many passages."""
        added = np.append(items, np.zeros(passages))
        return self.barring(rank, np.maximum(self.ranked.get(rank, 0), added))


def _by_item(weights: Floats, passage: Ints, given: Ints) -> Floats:
    if len(weights) == len(passage):
        return weights
    passages = np.concatenate((weights[len(passage) :], (0.0,)))
    passages[passage[given]] = 0
    return np.asarray(weights[: len(passage)] + passages[passage])
