"""The shadow test: assemble the best whole valid test around the items given, and give its best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shadowcat.exposure.offer import Offer
from shadowcat.irt.criteria import PlanAware
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.planner import Plan, Planner
from shadowcat.selection.refresh import Refresh
from shadowcat.selection.sequence import deliverable
from shadowcat_solvers import SolverError, Stop
from shadowcat_solvers.compiled import Floats, Ints


class Memo(NamedTuple):
    plan: Plan
    solved_at: int  # The number of items given when the plan was made.


class Shadow:
    def __init__(
        self,
        setting: Setting,
        *,
        refresh: str | int | Sequence[int] = "always",
        refresh_change: float | None = None,
        stages: bool = False,
    ) -> None:
        self._setting, self._planner = setting, Planner(setting)
        self._sequence = setting.blueprint.bank.passage, setting.blueprint.rank
        self._refresh = Refresh(refresh, refresh_change, stages)
        self._always = refresh == "always" and refresh_change is None
        self._aware = setting.criterion if isinstance(setting.criterion, PlanAware) else None
        lengths = setting.lengths
        # A stage that has been handed out cannot be cut short.
        self._lengths = [
            n for n in lengths if not stages or self._refresh.scheduled(n) or n == lengths[-1]
        ]

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        # The plan is the shortest valid test around the items given.
        return bool(len(standing.responses.items) == last.memo.plan.length)

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        given, memo = standing.responses.items, None if last is None else last.memo
        if memo is not None and not self._always and len(given) < memo.plan.length:
            candidates = deliverable(*self._sequence, given, memo.plan.items)
            passage = self._sequence[0]
            inside = len(candidates) > 0 and passage[candidates[0]] == passage[given[-1]] >= 0
            if not self._refresh.due(standing, memo.solved_at, bool(inside)):
                seen = standing.back_to(memo.solved_at) if self._refresh.stages else standing
                return self._pick(candidates, self._gains(seen, offer), standing, offer, memo, None)

        gains, before = self._gains(standing, offer), None if memo is None else memo.plan
        summed = None
        if self._aware is not None:
            planned = self._setting.example if before is None else before.items
            summed = self._aware.plan_gains(standing, planned)
        summed = gains if summed is None else offer.steering.shade(summed, standing)
        if (plan := self._plan(given, summed, offer, before)) is None:
            return None
        candidates = deliverable(*self._sequence, given, plan.items)
        engine = plan.solution.engine + " (out of nodes)" * (plan.solution.stop is Stop.LIMIT)
        return self._pick(candidates, gains, standing, offer, Memo(plan, len(given)), engine)

    def _gains(self, standing: Standing, offer: Offer) -> Floats:
        return offer.steering.shade(self._setting.criterion.gains(standing), standing)

    def _plan(self, given: Ints, gains: Floats, offer: Offer, last: Plan | None) -> Plan | None:
        solve = self._planner.solve
        if last is not None and len(given) < last.length:
            return solve(given, gains, offer, last, last.length, last.elastic)
        if last is not None and last.elastic:
            return None
        lengths = [length for length in self._lengths if length > len(given)]
        if last is None:  # An examinee's pool may allow only tests shorter than the usual ones.
            lengths += reversed(range(self._setting.blueprint.lengths.start, self._lengths[0]))
        for length in lengths:
            if plan := solve(given, gains, offer, last, length, False):
                return plan
        if last is None and offer.pool is None:
            raise SolverError(
                f"{self._setting.solver} found no valid test, though one exists; try another solver"
            )
        return solve(given, gains, offer, None, self._lengths[0], True) if last is None else None

    @staticmethod
    def _pick(
        candidates: Ints,
        gains: Floats,
        standing: Standing,
        offer: Offer,
        memo: Memo,
        engine: str | None,
    ) -> Choice | None:
        if not len(candidates):
            return None
        if offer.steering.breadth == 1:
            return Choice(int(candidates[gains[candidates].argmax()]), memo, engine)
        best = candidates[np.argsort(-gains[candidates], kind="stable")[: offer.steering.breadth]]
        return Choice(int(best[offer.steering.pick(len(best), standing)]), memo, engine)
