"""The frame that the heuristics share. Each supplies only how it values gains and quotas."""

from abc import ABC, abstractmethod

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.exposure.offer import Offer
from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.barriers import barriers
from shadowcat.selection.heuristics.choice import choose
from shadowcat.selection.heuristics.quotas import Quotas, Structure, view
from shadowcat.selection.heuristics.tally import Tally, tally
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.sequence import close_passed
from shadowcat_solvers.compiled import Bools, Floats

_BARRED = 1e-3  # Beside a certain miss of a hard rule, which outranks an exposure limit.


class Heuristic(ABC):
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        # Other rules give way when no item meets them all, but an exclusion never does.
        self._usable = compile_blueprint(setting.blueprint).usable(setting.blueprint.bank)
        self._views: dict[int, tuple[Quotas, Structure]] = {}

    @abstractmethod
    def merits(self, quotas: Quotas, now: Tally, eligible: Bools) -> tuple[Floats, Floats]:
        """For each column, the misses that it makes certain, and its merit to the quotas."""

    @abstractmethod
    def worth(self, gains: Floats, standing: Standing) -> Floats:
        """What gains, as shares of the largest, add to merit."""

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        given, steering = standing.responses.items, offer.steering
        quotas, plan = self._view(max(self._setting.lengths.start, len(given) + 1))
        now = tally(quotas, plan.passage, given)
        open_ = plan.allowed.copy()
        close_passed(plan.passage, plan.rank, given[offer.known :], open_)
        pool = self._usable if offer.pool is None else self._usable & offer.pool
        barrier = barriers(plan, quotas, now, given, pool, open_)
        if (lowest := barrier.min()) == np.inf:
            return None
        eligible = barrier == lowest
        misses, merit = self.merits(quotas, now, eligible)
        gains = steering.shade(self._setting.criterion.gains(standing), standing)
        worth = self.worth(gains / (gains[eligible].max() or 1.0), standing)
        if offer.barred is not None:
            misses[: len(gains)] += _BARRED * offer.barred_items(plan.passage, given)
        best = [choose(plan, given, eligible, misses, merit, worth)]
        while len(best) < steering.breadth:  # Only items that do no more harm than the best.
            eligible &= misses[: len(gains)] <= misses[best[0]]
            eligible[best[-1]] = False
            if not eligible.any():
                break
            best.append(choose(plan, given, eligible, misses, merit, worth))
        return Choice(best[steering.pick(len(best), standing)])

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
