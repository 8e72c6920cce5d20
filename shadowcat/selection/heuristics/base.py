"""The frame that the heuristics share. Each supplies only how it values gains and quotas."""

from abc import ABC, abstractmethod

import numpy as np

from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.barriers import barriers
from shadowcat.selection.heuristics.choice import choose
from shadowcat.selection.heuristics.quotas import Quotas, Structure, view
from shadowcat.selection.heuristics.tally import Tally, appraise, tally
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.sequence import close_passed
from shadowcat_solvers.compiled import Bools, Floats


class Heuristic(ABC):
    sway = 1.0  # The merit of one unit less deviation in a sum or mean.

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._whole_bank = np.ones(len(setting.blueprint.bank), bool)
        self._views: dict[int, tuple[Quotas, Structure]] = {}

    @abstractmethod
    def pulls(self, quotas: Quotas, now: Tally) -> Floats:
        """The merit of belonging to each count, against not belonging."""

    @abstractmethod
    def worth(self, gains: Floats) -> Floats:
        """What gains, as shares of the largest, add to merit."""

    def select(self, standing: Standing, pool: Bools | None, last: Choice | None) -> Choice | None:
        given = standing.responses.items
        quotas, plan = self._view(max(self._setting.lengths.start, len(given) + 1))
        now, open_ = tally(quotas, plan.passage, given), plan.allowed.copy()
        close_passed(plan.passage, plan.rank, given, open_)
        barrier = barriers(
            plan, quotas, now, given, self._whole_bank if pool is None else pool, open_
        )
        misses, merit = appraise(quotas, now, self.pulls(quotas, now), self.sway)
        gains = self._setting.criterion.gains(standing)
        largest = gains[barrier == barrier.min()].max()
        item = choose(plan, given, barrier, misses, merit, self.worth(gains / (largest or 1.0)))
        return Choice(item) if item >= 0 else None

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        """Once the lower bounds are met, since more items can mend no others."""
        given = standing.responses.items
        if len(given) < self._setting.lengths.start:
            return False
        quotas, plan = self._view(len(given))
        now = tally(quotas, plan.passage, given)
        passages = plan.passage[given]
        unfinished = (
            passages[-1] >= 0 and (passages == passages[-1]).sum() < plan.fewest_items[passages[-1]]
        )
        return not (unfinished or (quotas.hard & (now.have < now.lower - 1e-7)).any())

    def _view(self, length: int) -> tuple[Quotas, Structure]:
        if length not in self._views:
            self._views[length] = view(self._setting.blueprint, self._setting.example, length)
        return self._views[length]
