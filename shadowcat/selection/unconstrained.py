"""The control: the best item every time, whatever the rules say besides length and exposure."""

import numpy as np

from shadowcat.exposure.offer import Offer
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat_solvers.compiled import Bools


class Unconstrained:
    """Give the item with the largest gain, and heed no rule but the length and eligibility.

    It is the control in a comparison, and shows what the rules cost.

    Parameters
    ----------
    setting
        The blueprint and the criterion.
    """

    def __init__(self, setting: Setting) -> None:
        self._criterion, self._shortest = setting.criterion, setting.blueprint.lengths.start
        self._passage = setting.blueprint.bank.passage
        self._scored = setting.blueprint.bank.attributes.scored

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        steering = offer.steering
        gains = steering.adjust(self._criterion.gains(standing), standing)
        gains = np.where(self.remaining(offer), gains, -np.inf)
        if gains.max() == -np.inf:
            return None
        if offer.barred is not None:
            barred = offer.eligibility.barred_items(self._passage, standing.responses.items)
            gains[barred > barred[gains > -np.inf].min()] = -np.inf
        return Choice(steering.among(gains, standing))

    def remaining(self, offer: Offer) -> Bools:
        """The items that could still be given, since this method heeds no rule."""
        pool = offer.eligibility.pool
        open_ = self._scored & (True if pool is None else pool)
        open_[offer.sequence.presented()] = False
        return np.asarray(open_)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        return len(standing.responses.items) >= self._shortest
