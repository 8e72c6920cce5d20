"""The Maximum Priority Index (Cheng and Chang, 2009), computed in logarithms."""

import math

import numpy as np

from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Quotas
from shadowcat.selection.heuristics.tally import Tally
from shadowcat_solvers.compiled import Floats, kernel

# Stands for a factor of zero, so that items can still be ranked when every priority is zero.
_CLOSED = 1e-6


class MaximumPriority(Heuristic):
    """Gives the item with the largest product of its gain and the room left in each quota."""

    def pulls(self, quotas: Quotas, now: Tally) -> Floats:
        return _one_phase(quotas, now)

    def worth(self, gains: Floats) -> Floats:
        return np.log(gains + 1e-300)


@kernel
def _one_phase(quotas: Quotas, now: Tally) -> Floats:
    """Members get the share of the upper bound that is left; others, that of the spare slots."""
    pulls = np.zeros(len(now.have))
    for row in range(len(pulls)):
        have, lower, slots = now.have[row], max(now.lower[row], 0.0), quotas.most[0, row] + 1
        upper = min(quotas.upper[row], max(slots, have + 1))
        member = quotas.weight[row] * (1 - have / max(upper, _CLOSED))
        other = 1.0
        if have < lower:
            other = (now.most[row] + 1 - (lower - have)) / max(slots - lower, 1.0)
        pulls[row] = math.log(max(member, _CLOSED) / max(other, _CLOSED))
    return pulls
