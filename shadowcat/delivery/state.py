"""An examinee's test so far."""

from dataclasses import dataclass
from typing import NamedTuple

from shadowcat.delivery.field_test import Trials
from shadowcat.exposure.offer import Offer, Rank
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice


class Unscored(NamedTuple):
    """An item that was presented and does not count: skipped, or on trial."""

    item: int
    after: int  # How many scored items came before it.
    score: int | None  # None if it was skipped.


@dataclass(slots=True, eq=False)
class State:
    """A step makes a new state, and leaves the old one as it was."""

    standing: Standing
    offer: Offer
    choice: Choice | None  # The next scored item, or None once they are over.
    stop_reason: str | None = None
    unscored: tuple[Unscored, ...] = ()
    trials: Trials | None = None
    trial: int | None = None  # A field-test item that comes before the choice.
    final: Estimate | None = None  # If a stop rule has computed it already.
    after: "dict[int, State] | None" = None  # By score, once a second examinee has been here.

    @property
    def item(self) -> int | None:
        """The item awaiting its answer, or None once the test is over."""
        if self.trial is not None:
            return self.trial
        return None if self.choice is None else self.choice.item

    @property
    def stage(self) -> list[int]:
        """That item, and any that are handed out with it."""
        if self.trial is None and self.choice is not None and self.choice.stage:
            pool = self.offer.pool
            return [item for item in self.choice.stage if pool is None or pool[item]]
        return [] if self.item is None else [self.item]

    def coming(self) -> list[int]:
        """The items that have been chosen or planned, and have had no response."""
        chosen = [] if self.choice is None else [self.choice.item, *self.choice.planned]
        had = {*self.standing.responses.items.tolist(), *(extra.item for extra in self.unscored)}
        return [int(item) for item in dict.fromkeys(chosen) if item not in had]

    def repeated(self) -> list[int]:
        """The items that were presented although they were to be avoided."""
        avoided = self.offer.ranked.get(Rank.AVOID)
        shown = [] if avoided is None else self.presented()[self.offer.known :]
        return [item for item in shown if avoided is not None and avoided[item]]

    def presented(self) -> list[int]:
        items = self.standing.responses.items.tolist()
        for extra in reversed(self.unscored):
            items.insert(extra.after, extra.item)
        return items  # type: ignore[no-any-return,unused-ignore]
