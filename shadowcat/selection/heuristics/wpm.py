"""The Weighted Penalty Model (Shin, Chien, Way and Swanson, 2009)."""

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Quotas
from shadowcat.selection.heuristics.tally import Tally, appraise
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Bools, Floats, kernel


class WeightedPenalty(Heuristic):
    """Groups items by the quotas that they would help or harm, then weighs penalty against gain."""

    def __init__(self, setting: Setting, *, information_weight: float = 1.0) -> None:
        super().__init__(setting)
        self._information_weight = information_weight

    def merits(self, quotas: Quotas, now: Tally, eligible: Bools) -> tuple[Floats, Floats]:
        penalties, short, full = _penalties(quotas, now)
        misses, merit = appraise(quotas, now, -penalties, 1 / quotas.slots.max(initial=1))
        among = merit[: len(eligible)][eligible]
        helps, harms = (appraise(quotas, now, flags, 0.0)[1] > 0 for flags in (short, full))
        # Green, orange, yellow, red: a colour outranks any penalty or gain.
        colour = (2 * helps - harms) * 2 * (1 + self._information_weight)
        return misses, colour + merit / (np.ptp(among) or 1.0)

    def worth(self, gains: Floats, standing: Standing) -> Floats:
        return self._information_weight * gains**2


@kernel
def _penalties(quotas: Quotas, now: Tally) -> tuple[Floats, Floats, Floats]:
    """Each count's weighted penalty, and 1 where it is heading below its bounds, or above."""
    penalties, short, full = np.zeros((3, len(now.have)))
    for row in range(len(now.have)):
        slots = max(quotas.slots[row], 1.0)
        lower = max(now.lower[row], 0.0) / slots
        upper = min(quotas.upper[row] / slots, 1.0)
        share = (now.have[row] + now.upcoming[row] + now.expected[row]) / slots
        half = max(upper - lower, 1 / slots) / 2  # An exact quota gets half an item each way.
        off = share - (lower + upper) / 2
        if now.lower[row] <= 0:  # With no lower bound there is nothing to draw items towards.
            off = max(off, 0.0)
        penalty = off if abs(off) <= half else np.sign(off) * (off**2 / (2 * half) + half / 2)
        penalties[row] = quotas.weight[row] * penalty
        short[row], full[row] = off <= -half, off >= half
    return penalties, short, full
