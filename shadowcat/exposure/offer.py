"""Which items one examinee is eligible for, and how exposure control steers the choice."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Bools, Floats, Ints


class Steering:
    """Leaves the choice as it is. Exposure methods extend it."""

    breadth = 1  # How many of the best items `pick` chooses among.

    def shade(self, gains: Floats, standing: Standing) -> Floats:
        """The gains that selection should see."""
        return gains

    def pick(self, count: int, standing: Standing) -> int:
        """Which of the ``count`` best items to give; 0 is the best."""
        return 0

    def among(self, gains: Floats, standing: Standing) -> int:
        """The place of the one to give, of those whose gain is finite."""
        if self.breadth == 1:
            return int(gains.argmax())
        count = min(self.breadth, int(np.isfinite(gains).sum()))
        return int(np.argsort(-gains, kind="stable")[self.pick(count, standing)])


class Rank(IntEnum):
    """The reasons for doing without an item, strongest first.

    A test takes any number of items that are barred at one rank before it takes one that is barred
    at a stronger rank. Hard rules and the pool stand above them all; soft rules and information
    stand below.
    """

    AVOID = 0  # The examinee has seen it in an earlier test.
    LIMIT = 1  # It is at its exposure limit.
    ENEMY = 2  # It is the enemy of an item that was skipped.
    RESERVE = 3  # Its remaining uses are kept for tests that cannot do without it.
    METHOD = 4  # The exposure method has drawn it out, or it would crowd out a field-test item.


# Rather than take an item that is barred at one of these, a test ends at another valid length.
STRICT_RANKS = Rank.AVOID, Rank.LIMIT, Rank.ENEMY
# One item's weights at all weaker ranks, with its passage's, sum to less than the next factor.
_FACTORS = 125.0, 25.0, 5.0, 0.5, 0.1


@dataclass(frozen=True, eq=False)
class Offer:
    """The items that one examinee is eligible for.

    Attributes
    ----------
    pool
        A mask over the items, which a method must keep to; None if it is the whole bank.
    ranked
        For each rank that bars anything, a weight on each item and then each passage: 0 if it is
        not barred, and otherwise from 1 to 2. Of two at one rank, the lighter is taken first.
    steering
        The exposure method's effect on gains and on the pick.
    """

    pool: Bools | None = None
    ranked: dict[Rank, Floats] = field(default_factory=dict)
    steering: Steering = field(default_factory=Steering)
    known: int = 0  # The first responses, from before the start, which close no passage or rank.
    passage: int = -1  # After a skip, the one that the examinee is in, which should go on first.

    @cached_property
    def barred(self) -> Floats | None:
        """All ranks as one weight on each item, then passage; None if nothing is barred."""
        if not self.ranked:
            return None
        return np.asarray(sum(_FACTORS[rank] * weights for rank, weights in self.ranked.items()))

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
        return np.asarray(
            pool & (_by_item(self.strictly_barred.astype(float), passage, given) == 0)
        )

    def widening_pools(self, passage: Ints, given: Ints) -> Iterator[Bools]:
        """The items that nothing bars; then those with one more rank let in, up to the pool."""
        pool = np.ones(len(passage), bool) if self.pool is None else self.pool
        if self.ranked:
            weights = self.barred_items(passage, given)
            yield pool & (weights == 0)
            for rank in sorted(self.ranked)[-2::-1]:
                yield pool & (weights < _FACTORS[rank])
        yield pool

    def without(self, items: Bools) -> "Offer":
        """With these items out of the pool."""
        return replace(self, pool=~items if self.pool is None else self.pool & ~items)

    def barring(self, rank: Rank, weights: Floats | Bools | None) -> "Offer":
        """With these weights in place of those at this rank."""
        ranked = {other: own for other, own in self.ranked.items() if other != rank}
        if weights is not None and weights.any():
            ranked[rank] = np.asarray(weights, float)
        return replace(self, ranked=ranked)

    def avoiding(self, rank: Rank, items: Bools, passages: int) -> "Offer":
        """With these items barred too, in a bank of this many passages."""
        added = np.append(items, np.zeros(passages))
        return self.barring(rank, np.maximum(self.ranked.get(rank, 0), added))


def _by_item(weights: Floats, passage: Ints, given: Ints) -> Floats:
    """Each item's weight plus its passage's, unless one of the items given is in that passage."""
    passages = np.append(weights[len(passage) :], 0)
    passages[passage[given]] = 0
    return np.asarray(weights[: len(passage)] + passages[passage])
