"""The control: the best item every time, whatever the rules say besides lengths and exposure."""

import numpy as np

from shadowcat.exposure.offer import Offer
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat_solvers.compiled import Bools, Floats


class Unconstrained:
    """Give the item with the largest gain, and heed no rule but lengths, segments and eligibility.

    It is the control in a comparison, and shows what the rules cost.

    Parameters
    ----------
    setting
        The blueprint and the criterion.
    """

    def __init__(self, setting: Setting) -> None:
        self._criterion, self._shortest = setting.criterion, setting.blueprint.lengths.start
        self._lengths, self._segments = setting.lengths, setting.blueprint.segment_lengths
        self._passage = setting.blueprint.bank.passage
        self._segment = setting.blueprint.order.segment
        self._scored = setting.blueprint.bank.attributes.scored

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        steering = offer.steering
        gains = steering.adjust(self._criterion.gains(standing), standing)
        gains = np.where(self.remaining(offer), gains, -np.inf)
        if self._segments:
            gains[offer.sequence.order.segment != self._next_segment(offer, gains)] = -np.inf
        if gains.max() == -np.inf:
            return None
        if offer.barred is not None:
            barred = offer.eligibility.barred_items(self._passage, standing.responses.items)
            gains[barred > barred[gains > -np.inf].min()] = -np.inf
        if offer.time is not None:
            count = max(self._lengths.start - len(offer.sequence.given), 1)
            gains[~offer.time.fitting(gains > -np.inf, count)] = -np.inf
        return Choice(steering.among(gains, standing))

    def _next_segment(self, offer: Offer, gains: Floats) -> int:
        """Of the segments that can come next, the one that is wanted or has the best item."""
        sequence, segment = offer.sequence, offer.sequence.order.segment
        counts, present = sequence.segment_counts(), sequence.segment
        owed = [
            max(own.start - count, 0) for own, count in zip(self._segments, counts, strict=True)
        ]
        room = [own.stop - 1 - count for own, count in zip(self._segments, counts, strict=True)]
        best = {}
        for k in range(present, len(counts)):
            has_room = room[k] > 0 and sum(counts) + sum(owed[k + 1 :]) < self._lengths[-1]
            if has_room and (gain := gains.max(where=segment == k, initial=-np.inf)) > -np.inf:
                best[k] = offer.wanted is not None and bool(offer.wanted) == (k == present), gain
                if owed[k] or sum(counts) + sum(room[k + 1 :]) < self._lengths.start:
                    break
        return max(best, key=best.__getitem__, default=-1)

    def remaining(self, offer: Offer) -> Bools:
        """The items that could still be given, since this method heeds no rule."""
        pool = offer.eligibility.pool
        open_ = self._scored & (True if pool is None else pool)
        open_[offer.sequence.presented()] = False
        return np.asarray(open_)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        given = standing.responses.items
        for k, own in enumerate(self._segments):
            if np.count_nonzero(self._segment[given] == k) < own.start:
                return False
        return len(given) >= self._shortest
