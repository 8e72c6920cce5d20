"""The Maximum Priority Index (Cheng and Chang, 2009), computed in logarithms."""

import numpy as np

from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Quotas
from shadowcat.selection.heuristics.tally import Tally
from shadowcat_solvers.compiled import Floats

# Stands for a factor of zero, so that items can still be ranked when every priority is zero.
_CLOSED = 1e-9


class MaximumPriority(Heuristic):
    """Gives the item with the largest product of its gain and the room left in each quota."""

    def pulls(self, quotas: Quotas, now: Tally) -> Floats:
        slots = quotas.most[0] + 1
        upper = np.minimum(quotas.upper, np.maximum(slots, now.have + 1))
        member = quotas.weight * (1 - now.have / np.maximum(upper, _CLOSED))
        owed = now.lower - now.have
        spare = (now.most + 1 - owed) / np.maximum(slots - now.lower, 1)
        other = np.where(owed > 0, spare, 1)
        return np.log(np.maximum(member, _CLOSED) / np.maximum(other, _CLOSED))

    def worth(self, gains: Floats) -> Floats:
        return np.log(gains + 1e-300)
