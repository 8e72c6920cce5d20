"""The criterion for tests that should feel easier, or harder, than the most informative ones."""

import numpy as np

from shadowcat.irt.criteria import d_criterion
from shadowcat.irt.items import PARTIAL_CREDIT, Items
from shadowcat.irt.standing import Standing
from shadowcat.irt.weights import ExpectedScores
from shadowcat_solvers.compiled import Floats

# An item that is this much further from the target needs twice the information to gain as much.
_DISTANCE_PER_DOUBLING = 0.025


class TargetProbability:
    """Prefer items that the examinee has a stated chance of answering rightly.

    The gain is ``(I 2^(-|p - probability| / 0.025))^(1/4)``. I is the gain of the criterion ``d``,
    which in one dimension is Fisher information. p is the item's expected score at the estimate, as
    a share of its top score; a reversed item's scores are counted from the other end.

    Parameters
    ----------
    items
        The bank's item parameters.
    probability
        The target for p, between 0 and 1.
    prior
        In several dimensions, whether ``d`` includes the prior's precision.
    """

    def __init__(self, items: Items, *, probability: float = 0.75, prior: bool = True) -> None:
        tops = items.categories - 1
        self._information = d_criterion(items, prior=prior)
        self._shares = ExpectedScores(items, 1 / tops)
        # A nominal item can also be reversed by its scoring values.
        falling = items.scoring[np.arange(len(tops)), tops] < items.scoring[:, 0]
        reversed_ = (items.directions() < 0) ^ (falling & (items.form[:, 0] == PARTIAL_CREDIT))
        self._targets = np.where(reversed_, 1 - probability, probability)

    def gains(self, standing: Standing) -> Floats:
        distances = np.abs(self._shares(standing.estimate.theta) - self._targets)
        gains = self._information.gains(standing) * np.exp2(distances / -_DISTANCE_PER_DOUBLING)
        # The root keeps the items' order. Without it, the gains of distant items would all be about
        # 0, and a shadow test would not care how far off those were that the rules force on it.
        return np.asarray(np.sqrt(np.sqrt(gains)))
