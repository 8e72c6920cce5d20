"""The Maximum Priority Index (Cheng and Chang, 2009), computed in logarithms."""

import math

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Quotas
from shadowcat.selection.heuristics.tally import Tally, appraise
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Bools, Floats, inlined, kernel

# Stands for a factor of zero, so that items can still be ranked when every priority is zero.
_CLOSED = 1e-6


class MaximumPriority(Heuristic):
    """Gives the item with the largest product of its gain and a factor for each quota."""

    def __init__(self, setting: Setting, *, form: str = "one-phase") -> None:
        super().__init__(setting)
        self._pulls = {"one-phase": _one_phase, "two-phase": _two_phase, "multidimensional": _yao}[
            form
        ]
        self._target_se = setting.target_se if form == "multidimensional" else None
        self._loads = setting.blueprint.bank.items.slopes != 0

    def merits(self, quotas: Quotas, now: Tally, eligible: Bools) -> tuple[Floats, Floats]:
        return appraise(quotas, now, self._pulls(quotas, now), 1.0)

    def worth(self, gains: Floats, standing: Standing) -> Floats:
        if self._target_se is not None:
            needs = np.maximum(1 - (self._target_se / standing.estimate.se) ** 2, 0) + 0.01
            # As in Su and Huang (2015); a product would count against cross-loading items.
            gains = gains * np.sqrt(self._loads @ needs**2)
        return np.log(gains + 1e-300)


@kernel
def _one_phase(quotas: Quotas, now: Tally) -> Floats:
    """Members get the share of the upper bound that is left; others, that of the spare slots."""
    pulls = np.zeros(len(now.have))
    for row in range(len(pulls)):
        have, lower, other = now.have[row], now.lower[row], 1.0
        if have < lower:
            spare = now.most[row] + 1 - (lower - have)
            other = spare / max(quotas.most[0, row] + 1 - lower, 1.0)
        pulls[row] = _log(quotas.weight[row] * (1 - _used(quotas, now, row))) - _log(other)
    return pulls


@kernel
def _two_phase(quotas: Quotas, now: Tally) -> Floats:
    """Members get the share of the lower bound that is left, and once all are met, of the upper."""
    pulls, first_phase = np.zeros(len(now.have)), False
    for row in range(len(pulls)):
        first_phase |= quotas.counts[row] and now.have[row] < now.lower[row]
    for row in range(len(pulls)):
        factor = 1 - _used(quotas, now, row)
        if first_phase:
            factor = 1 - now.have[row] / now.lower[row] if now.lower[row] > 0 else math.ceil(factor)
        pulls[row] = _log(quotas.weight[row] * factor)
    return pulls


@kernel
def _yao(quotas: Quotas, now: Tally) -> Floats:
    """Yao's (2013): above 1 until the lower bound is met, then falling to 0 at the upper."""
    pulls = np.zeros(len(now.have))
    for row in range(len(pulls)):
        short = now.have[row] < now.lower[row]
        factor = 2 - now.have[row] / now.lower[row] if short else 1 - _used(quotas, now, row) ** 2
        pulls[row] = _log(quotas.weight[row] * factor)
    return pulls


@inlined
def _used(quotas: Quotas, now: Tally, row: int) -> float:
    """The share of the upper bound, or of the slots that could hold a member, already taken."""
    upper = min(quotas.upper[row], max(quotas.most[0, row], now.have[row]) + 1)
    return float(now.have[row] / upper) if upper > 0 else 1.0


@inlined
def _log(factor: float) -> float:
    return math.log(max(factor, _CLOSED))
