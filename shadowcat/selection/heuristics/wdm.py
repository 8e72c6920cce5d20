"""The Weighted Deviations Model (Stocking and Swanson, 1993)."""

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.base import Heuristic
from shadowcat.selection.heuristics.quotas import Quotas
from shadowcat.selection.heuristics.tally import Tally, appraise, deviation_pulls
from shadowcat.selection.method import Setting
from shadowcat_solvers.compiled import Bools, Floats


class WeightedDeviations(Heuristic):
    """Gives the item with the least weighted deviation from the bounds, less its weighted gain."""

    def __init__(self, setting: Setting, *, information_weight: float = 1.0) -> None:
        super().__init__(setting)
        self._information_weight = information_weight

    def merits(self, quotas: Quotas, now: Tally, eligible: Bools) -> tuple[Floats, Floats]:
        return appraise(quotas, now, deviation_pulls(quotas, now), 1.0)

    def worth(self, gains: Floats, standing: Standing) -> Floats:
        return self._information_weight * gains
