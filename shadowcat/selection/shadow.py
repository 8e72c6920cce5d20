"""The shadow test: assemble the best whole valid test around the items given, and give its best."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadowcat.errors import LimitError
from shadowcat.exposure.offer import Offer
from shadowcat.irt.criteria import PlanAware
from shadowcat.irt.standing import Standing
from shadowcat.selection.lengths import Lengths
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.planner import Plan, Planner, barred_counts
from shadowcat.selection.refresh import Refresh
from shadowcat.selection.sequence import deliverable
from shadowcat_solvers import Point, Solution, SolverError, Stop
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
        # Within a stage, the stepper does not ask.
        self._always = stages or (refresh == "always" and refresh_change is None)
        self._aware = setting.criterion if isinstance(setting.criterion, PlanAware) else None
        self._lengths = Lengths(setting, self._refresh)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        given = standing.responses.items
        if len(given) == last.memo.plan.length:
            return True
        # Without a forecast, the plan is the shortest valid test around the items given.
        if self._setting.suffices is None or len(given) not in self._lengths.usual:
            return False
        alike = np.ones(len(self._sequence[0]))
        whole = self._planner.solve(given, alike, Offer(), None, len(given), False)
        return whole is not None and not self._planner.mends(last.memo.plan, whole)

    def select(self, standing: Standing, offer: Offer, last: Choice | None) -> Choice | None:
        given = standing.responses.items
        memo = None if last is None else last.memo
        if memo is not None and not self._always and _still_open(memo.plan, given, offer):
            candidates = deliverable(*self._sequence, given, offer.known, memo.plan.items)
            passage = self._sequence[0]
            inside = len(given) > 0 and passage[candidates[0]] == passage[given[-1]] >= 0
            if not self._refresh.due(standing, memo.solved_at, bool(inside)):
                gains = self._gains(standing, offer)
                return self._pick(candidates, gains, standing, offer, memo, None)

        gains = self._gains(standing, offer)
        before = None if memo is None else memo.plan
        summed = None
        if self._aware is not None:
            planned = self._setting.example if before is None else before.items
            summed = self._aware.plan_gains(standing, planned)
        summed = gains if summed is None else offer.steering.shade(summed, standing)
        if (plan := self._plan(standing, summed, offer, before)) is None:
            return None
        candidates = self._deliverable(given, offer, plan)
        if offer.steering.breadth > len(candidates) > 0:
            candidates, plan = self._drawn(standing, summed, gains, offer, plan)
        engine = plan.solution.engine
        if plan.solution.stop is Stop.LIMIT:
            engine += " (at its limit)"
        choice = self._pick(candidates, gains, standing, offer, Memo(plan, len(given)), engine)
        if choice is not None and self._refresh.stages:
            return choice._replace(stage=self._stage(choice, gains, standing, offer))
        return choice

    def _deliverable(self, given: Ints, offer: Offer, plan: Plan) -> Ints:
        candidates = deliverable(*self._sequence, given, offer.known, plan.items)
        if offer.passage >= 0 and (inside := self._sequence[0][candidates] == offer.passage).any():
            return np.asarray(candidates[inside])
        return candidates

    def _drawn(
        self, standing: Standing, summed: Floats, gains: Floats, offer: Offer, best: Plan
    ) -> tuple[Ints, Plan]:
        """One of the best few items and its plan, where the best plan has too few to draw from.

        The others come from the best plans without those found so far. Such a plan may not cost
        more in barred items or in soft rules.
        """
        given, steering = standing.responses.items, offer.steering
        found: dict[int, Plan] = {}

        def add(plan: Plan) -> None:
            for item in sorted(self._deliverable(given, offer, plan), key=lambda i: -gains[i]):
                found.setdefault(item, plan)

        add(best)
        wanted, narrowed, tried = steering.pick(steering.breadth, standing) + 1, offer, 0
        while tried < len(found) < wanted and not best.elastic:
            without = narrowed.without(np.arange(len(gains)) == list(found)[tried])
            tried += 1
            with suppress(LimitError):
                plan = self._planner.solve(given, summed, without, best, best.length, False)
                if plan and plan.barred <= best.barred and not self._planner.mends(best, plan):
                    narrowed = without
                    add(plan)
        item = list(found)[steering.pick(min(len(found), steering.breadth), standing)]
        return np.array([item]), found[item]

    def _stage(self, first: Choice, gains: Floats, standing: Standing, offer: Offer) -> list[int]:
        """The items up to the next solve, all picked by the gains that the first was."""
        stage: list[int] = []
        choice: Choice | None = first
        while choice is not None:
            stage.append(choice.item)
            standing = standing._replace(responses=standing.responses.plus(choice.item, 0))
            given = standing.responses.items
            if self._refresh.scheduled(len(given)):
                break
            candidates = deliverable(*self._sequence, given, offer.known, first.memo.plan.items)
            choice = self._pick(candidates, gains, standing, offer, first.memo, None)
        return stage

    def _gains(self, standing: Standing, offer: Offer) -> Floats:
        return offer.steering.shade(self._setting.criterion.gains(standing), standing)

    def _plan(
        self, standing: Standing, gains: Floats, offer: Offer, last: Plan | None
    ) -> Plan | None:
        count = len(standing.responses.items)
        solve = partial(self._planner.solve, standing.responses.items, gains, offer)
        whole = last is not None and count == last.length
        if last is not None and whole and last.elastic:
            return None
        try:
            if plan := self._lengths.plan(solve, last, count):
                return self._lengths.aimed(solve, plan, standing, gains)
        except LimitError:
            # A test under way must go on, and the rules can bend where the search gave up.
            if last is None or whole:
                raise
        if whole or (last is not None and last.elastic):
            return None
        if offer.pool is None and not count:
            raise SolverError("the solver found no valid test, though one exists; try another")
        return solve(None, min(n for n in self._lengths.usual if n > count), True)

    def dump(self, memo: Memo) -> list[Any]:
        plan = memo.plan
        assert plan.solution.point is not None
        arrays = (*plan.solution.point, plan.solution.basis)
        listed = [None if array is None else array.tolist() for array in arrays]
        return [*listed, plan.length, plan.elastic, plan.ceiling, memo.solved_at, *plan.barred]

    def load(self, saved: list[Any]) -> Memo:
        columns, values, basis, length, elastic, ceiling, solved_at, *barred = saved
        point = Point(np.array(columns, np.int64), np.array(values, float))
        flat = point.columns.shape == point.values.shape == (len(columns),)
        if not (flat and min(columns) >= 0 and 0 < length <= self._lengths.longest):
            raise ValueError("its shadow test is malformed")
        basis = None if basis is None else np.array(basis, np.uint32).reshape(-1)
        items = point.columns[point.columns < len(self._sequence[0])]
        solution = Solution(Stop.LIMIT, point, np.inf, "saved", basis)
        facts = int(length), bool(elastic), int(ceiling), tuple(map(int, barred))
        return Memo(Plan(solution, items, *facts), int(solved_at))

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
        item = candidates[offer.steering.among(gains[candidates], standing)]
        return Choice(int(item), memo, engine, memo.plan.items, not memo.plan.elastic)


def _still_open(plan: Plan, given: Ints, offer: Offer) -> bool:
    """Whether the plan has items left, and none has since been barred or left the pool."""
    if barred_counts(plan.solution, offer) > plan.barred:
        return False
    if offer.pool is not None and not offer.pool[np.setdiff1d(plan.items, given)].all():
        return False
    return len(given) < len(plan.items)
