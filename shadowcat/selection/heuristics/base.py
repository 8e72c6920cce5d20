"""The frame that the heuristics share. Each supplies only how it values gains and quotas."""

from abc import ABC, abstractmethod

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.exposure.offer import Offer
from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.barriers import against_hard_rules, barriers
from shadowcat.selection.heuristics.choice import choose
from shadowcat.selection.heuristics.quotas import Quotas, Structure, view
from shadowcat.selection.heuristics.supply import needed
from shadowcat.selection.heuristics.tally import Tally, tally
from shadowcat.selection.method import Choice, Setting
from shadowcat_solvers import PRECISION
from shadowcat_solvers.compiled import Bools, Floats, Ints

_BARRED = 1e-3  # Among barred items that hard rules have let in, beside a certain miss of one.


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
        """The best item that nothing bars, unless a barred one does less harm to hard rules."""
        given, passage = standing.responses.items, self._setting.blueprint.bank.passage
        gains = offer.steering.adjust(self._setting.criterion.gains(standing), standing)
        quotas, plan = self._view(self._length(given, offer))
        now = tally(quotas, passage, given)
        open_ = plan.allowed.copy()
        offer.sequence.close(open_)
        weights = None if offer.barred is None else offer.eligibility.barred_items(passage, given)
        best, least = None, (np.inf, np.inf)
        for pool in offer.eligibility.widening_pools(passage, given):
            pool = pool & self._usable
            pool[[extra.item for extra in offer.sequence.unscored]] = False
            if weights is not None:
                pool |= needed(quotas, plan, now, given, pool, self._spare(offer, open_), weights)
            barrier = barriers(plan, quotas, now, given, pool, open_.copy())
            if (lowest := barrier.min()) == np.inf:
                continue
            eligible = barrier == lowest
            misses, merit = self.merits(quotas, now, eligible)
            worth = self.worth(gains / (gains[eligible].max() or 1.0), standing)
            costs = misses if weights is None else misses + _BARRED * _padded(weights, misses)
            items = _best(plan, given, eligible, costs, merit, worth, offer.steering.breadth)
            harm = against_hard_rules(lowest), float(misses[items[0]])
            if harm < least:
                best, least = items, harm
            if weights is None or harm <= (
                0,
                misses[: len(gains)][self._spare(offer, open_)].min(initial=np.inf),
            ):
                break
        return None if best is None else Choice(best[offer.steering.pick(len(best), standing)])

    def _spare(self, offer: Offer, open_: Floats) -> Bools:
        """The items that the pool and the order allow, whether or not they are barred."""
        spare = self._usable & (open_[: len(self._usable)] > 0)
        return spare if offer.pool is None else spare & offer.pool

    def _length(self, given: Ints, offer: Offer) -> int:
        """The length to pace quotas for: the usual one, or less if too few items are open."""
        usual, shortest = self._setting.lengths.start, self._setting.blueprint.lengths.start
        if shortest < usual and offer.eligibility.strictly_barred is not None:
            open_ = self._usable & offer.eligibility.open_items(
                self._setting.blueprint.bank.passage, given
            )
            open_[given] = True
            usual = int(np.clip(open_.sum(), shortest, usual))
        return max(usual, len(given) + 1)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        """Once the lower bounds are met, since more items can mend no others."""
        given = standing.responses.items
        if len(given) < self._setting.blueprint.lengths.start:
            return False
        quotas, plan = self._view(len(given))
        now = tally(quotas, plan.passage, given)
        passages = plan.passage[given]
        unfinished = (
            passages[-1] >= 0 and (passages == passages[-1]).sum() < plan.fewest_items[passages[-1]]
        )
        return not (
            unfinished or (quotas.hard & (now.lower - now.have > PRECISION * now.size)).any()
        )

    def _view(self, length: int) -> tuple[Quotas, Structure]:
        if length not in self._views:
            self._views[length] = view(self._setting.blueprint, self._setting.example, length)
        return self._views[length]


def _padded(weights: Floats, columns: Floats) -> Floats:
    return np.append(weights, np.zeros(len(columns) - len(weights)))


def _best(
    plan: Structure,
    given: Ints,
    eligible: Bools,
    misses: Floats,
    merit: Floats,
    worth: Floats,
    count: int,
) -> list[int]:
    """Up to this many items, best first, none of which does more harm than the first."""
    best = [choose(plan, given, eligible, misses, merit, worth)]
    while len(best) < count:
        eligible &= misses[: len(worth)] <= misses[best[0]]
        eligible[best[-1]] = False
        if not eligible.any():
            break
        best.append(choose(plan, given, eligible, misses, merit, worth))
    return best
