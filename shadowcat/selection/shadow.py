"""The shadow test: assemble the best whole valid test around the items given, and give its best."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shadowcat.errors import LimitError
from shadowcat.exposure.offer import Offer
from shadowcat.irt.criteria import PlanAware
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.planner import Plan, Planner
from shadowcat.selection.refresh import Refresh
from shadowcat.selection.sequence import deliverable
from shadowcat_solvers import Point, Solution, SolverError, Stop
from shadowcat_solvers.compiled import Floats, Ints

# From the last plan, a length, and whether the rules may bend.
Solve = Callable[[Plan | None, int, bool], Plan | None]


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
        given = standing.responses.items
        memo = None if last is None else last.memo
        if last is not None and last.stage:
            # A stage stands once it is handed out, even if an item of it is lost.
            pool = offer.pool
            if rest := [i for i in last.stage if i not in given and (pool is None or pool[i])]:
                return last._replace(item=rest[0], engine=None, stage=rest)
        elif memo is not None and not self._always and _still_open(memo.plan, given, offer):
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
        if (plan := self._plan(given, summed, offer, before)) is None:
            return None
        candidates = deliverable(*self._sequence, given, offer.known, plan.items)
        engine = plan.solution.engine
        if plan.solution.stop is Stop.LIMIT:
            engine += " (at its limit)"
        choice = self._pick(candidates, gains, standing, offer, Memo(plan, len(given)), engine)
        if choice is not None and self._refresh.stages:
            return choice._replace(stage=self._stage(choice, gains, standing, offer))
        return choice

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

    def _plan(self, given: Ints, gains: Floats, offer: Offer, last: Plan | None) -> Plan | None:
        solve = partial(self._planner.solve, given, gains, offer)
        count = len(given)
        longer = [length for length in self._lengths if length > count]
        if last is not None and count == last.length:  # The test is whole, and may be extended.
            return None if last.elastic else _shortest(solve, last, longer)
        try:
            if plan := self._whole(solve, last, longer, count):
                return plan
        except LimitError:
            if last is None:
                raise
            # A test under way must go on, and the rules can bend where the search gave up.
        if last is not None and last.elastic:
            return None
        if offer.pool is None and not count:
            raise SolverError("the solver found no valid test, though one exists; try another")
        return solve(None, longer[0], True)

    def _whole(self, solve: Solve, last: Plan | None, longer: list[int], count: int) -> Plan | None:
        """At the last plan's length if that is still possible, or else at any other."""
        if last is not None and ((plan := solve(last, last.length, last.elastic)) or last.elastic):
            return plan
        if plan := _shortest(solve, last, longer):
            return plan
        # A smaller pool may leave only shorter tests, or just the items given.
        for length in range(longer[-1], max(self._setting.blueprint.lengths.start, count) - 1, -1):
            if length not in longer and (plan := solve(last, length, False)):
                return plan
        return None

    def dump(self, memo: Memo) -> list[Any]:
        (_, point, _, _, basis), _, length, elastic, _ = memo.plan
        assert point is not None
        arrays = [None if array is None else array.tolist() for array in (*point, basis)]
        return [*arrays, length, elastic, memo.solved_at]

    def load(self, saved: list[Any]) -> Memo:
        columns, values, basis, length, elastic, solved_at = saved
        point = Point(np.array(columns, np.int64), np.array(values, float))
        flat = point.columns.shape == point.values.shape == (len(columns),)
        if not (flat and min(columns) >= 0 and 0 < length <= self._lengths[-1]):
            raise ValueError("its shadow test is malformed")
        basis = None if basis is None else np.array(basis, np.uint32).reshape(-1)
        items = point.columns[point.columns < len(self._sequence[0])]
        plan = Plan(
            Solution(Stop.LIMIT, point, np.inf, "saved", basis), items, int(length), bool(elastic)
        )
        return Memo(plan, int(solved_at))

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


def _shortest(solve: Solve, last: Plan | None, lengths: list[int]) -> Plan | None:
    """The shortest valid plan, unless a longer one saves more in penalties than its items gain."""
    best, least, undecided = None, np.inf, None
    for length in lengths:
        if length >= least:
            break
        try:
            if (plan := solve(last, length, False)) and length + plan.penalty < least:
                best, least = plan, length + plan.penalty
        except LimitError as error:
            undecided = error
    if best is None and undecided:
        raise undecided
    return best


def _still_open(plan: Plan, given: Ints, offer: Offer) -> bool:
    """Whether the plan has items left, and none of them has gone from the pool."""
    if offer.pool is not None and not offer.pool[np.setdiff1d(plan.items, given)].all():
        return False
    return len(given) < len(plan.items)
