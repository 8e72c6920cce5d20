"""Whether the segment that an examinee is in should go on, by its own stop rule."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shadowcat.delivery.progress import Progress
from shadowcat.delivery.state import State
from shadowcat_solvers.compiled import Bools


class Segment(NamedTuple):
    """One segment's items, and how it ends.

    Attributes
    ----------
    items, dimensions
        Masks of its items, and of the dimensions that they measure.
    stop
        The name of its stop rule that fires on this progress, if any does. None if it has no rule.
    needed
        A forecast of how many more items those rules need, of at most so many. None where a
        segment that is planned at its shortest can always be extended.
    """

    items: Bools
    dimensions: Bools
    stop: Callable[[Progress], str | None] | None
    needed: Callable[[Progress, int], int] | None


class Verdict(NamedTuple):
    """What a segment's stop rules say before the next item."""

    wanted: int | None = None  # As in `Offer`.
    reason: str | None = None  # To end the whole test, if it is valid.
    may_end: bool = True  # False if this segment or a later one is still short of its items.


class SegmentEnds:
    """Asks each segment's stop rules while the examinee is in it.

    Parameters
    ----------
    segments
        In order.
    goes_on
        Whether a segment with no stop rule should give another item, in a test of variable length.
    """

    def __init__(
        self, segments: Sequence[Segment], goes_on: Callable[[Progress, State], bool]
    ) -> None:
        self._segments, self._goes_on = segments, goes_on

    def verdict(self, state: State, whole: Progress) -> Verdict:
        """``whole`` is the progress of the whole test."""
        number, lengths = state.sequence.segment, state.rules.blueprint.segment_lengths
        items, dimensions, stop, needed = self._segments[number]
        count = int(np.count_nonzero(items[state.sequence.given]))
        is_last = all(later.stop == 1 for later in lengths[number + 1 :])
        room, owed = lengths[number].stop - 1 - count, lengths[number].start - count
        may_end = owed <= 0 and not any(later.start for later in lengths[number + 1 :])
        progress = whole.of_segment(items, dimensions, count)
        is_asked = count > 0 >= owed and (room > 0 or is_last)
        if is_asked and stop is not None and (reason := stop(progress)):
            return Verdict(None, reason, may_end) if is_last else Verdict(0, None, may_end)
        if room <= 0:
            return Verdict(None, "length" if is_last else None, may_end)
        # What the rules ask for anyway need not be wanted, and a test goes on in its last segment.
        anyway = max(owed, int(is_last))
        if stop is not None:
            wanted = 1 if needed is None else needed(progress, room)
        else:
            wanted = int(
                not anyway and len(state.rules.lengths) > 1 and self._goes_on(whole, state)
            )
        return Verdict(wanted if wanted > anyway else None, None, may_end)
