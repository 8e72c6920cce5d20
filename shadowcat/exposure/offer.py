"""What one examinee may be given, and how exposure control steers the choice."""

from typing import NamedTuple

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Bools, Floats, Ints

AVOID = 50.0  # The weight of an item seen in an earlier test; an exposure limit's is about 1.


class Steering:
    """By itself it changes nothing; exposure methods extend it."""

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


class Offer(NamedTuple):
    """``pool`` is hard. ``barred`` gives way to hard rules, and weighs each item, then passage."""

    pool: Bools | None = None
    barred: Floats | None = None
    steering: Steering = Steering()
    known: int = 0  # The first responses, from before the start, which close no passage or rank.
    passage: int = -1  # After a skip, the one that the examinee is in, which should go on first.

    def barred_items(self, passage: Ints, given: Ints) -> Floats:
        """Each item's weight, with that of its passage unless the test has entered it already."""
        assert self.barred is not None
        passages = np.append(self.barred[len(passage) :], 0)
        passages[passage[given]] = 0
        return np.asarray(self.barred[: len(passage)] + passages[passage])

    def without(self, items: Bools) -> "Offer":
        return self._replace(pool=~items if self.pool is None else self.pool & ~items)

    def avoiding(self, items: Bools, passages: int, weight: float) -> "Offer":
        if not items.any():
            return self
        added = np.append(weight * items, np.zeros(passages))
        return self._replace(barred=added if self.barred is None else self.barred + added)
