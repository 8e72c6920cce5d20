"""The shadow test: assemble the best whole valid test around the items given, and give its best."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.feasibility import timed_out
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.irt.criteria import PlanAware
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Setting
from shadowcat.selection.sequence import deliverable, history_bounds
from shadowcat_solvers import Round, Solution, Stop, open_solver
from shadowcat_solvers.compiled import Bools, Floats, Ints


class Plan(NamedTuple):
    """``elastic`` says that no valid test was left, so this one breaks the rules least."""

    solution: Solution
    length: int
    elastic: bool

    @property
    def columns(self) -> Ints:
        assert self.solution.point is not None
        return self.solution.point.columns


class _Gains(NamedTuple):
    next: Floats  # Picks the item from the plan.
    summed: Floats  # Picks the plan.


class _Model:
    def __init__(self, blueprint: Blueprint, solver: str, *, elastic: bool) -> None:
        self.compiled = compile_blueprint(blueprint, elastic=elastic)
        self.solver = open_solver(solver, self.compiled.program)
        self._rounds: dict[int, Round] = {}

    def round(self, length: int) -> Round:
        if length not in self._rounds:
            self._rounds[length] = self.compiled.round(length)
        return self._rounds[length]


class Shadow:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._sequence = passage, rank = setting.blueprint.bank.passage, setting.blueprint.rank
        tops = [rank[items].max(initial=0) for items in setting.blueprint.bank.passage_items]
        self._can_climb = rank < np.array([*tops, 0])[passage]
        self._strict = _Model(setting.blueprint, setting.solver, elastic=False)
        aware = setting.criterion if isinstance(setting.criterion, PlanAware) else None
        self._plan_gains = None if aware is None else aware.plan_gains

    @cached_property
    def _elastic(self) -> _Model:
        return _Model(self._setting.blueprint, self._setting.solver, elastic=True)

    def may_stop(self, standing: Standing, last: Choice) -> bool:
        # The plan is the shortest valid test around the items given.
        return bool(len(standing.responses.items) == last.plan.length)

    def select(self, standing: Standing, pool: Bools | None, last: Choice | None) -> Choice | None:
        given, lengths = standing.responses.items, self._setting.lengths
        plan: Plan | None = None if last is None else last.plan
        gains = self._gains(standing, plan)
        if plan is not None and len(given) < plan.length:
            return self._choose(given, gains, pool, plan, plan.length, plan.elastic)
        if plan is not None and plan.elastic:
            return None
        for length in range(max(lengths.start, len(given) + 1), lengths.stop):
            if choice := self._choose(given, gains, pool, plan, length, False):
                return choice
        if plan is not None:
            return None
        for length in reversed(range(self._setting.blueprint.lengths.start, lengths.start)):
            if choice := self._choose(given, gains, pool, plan, length, False):
                return choice
        return self._choose(given, gains, pool, None, lengths.start, True)

    def _gains(self, standing: Standing, plan: Plan | None) -> _Gains:
        criterion, setting = self._setting.criterion, self._setting
        gains = criterion.gains(standing)
        if self._plan_gains is None:
            return _Gains(gains, gains)
        planned = setting.example if plan is None else plan.columns[plan.columns < len(gains)]
        summed = self._plan_gains(standing, planned)
        return _Gains(gains, gains if summed is None else summed)

    def _choose(
        self,
        given: Ints,
        gains: _Gains,
        pool: Bools | None,
        plan: Plan | None,
        length: int,
        elastic: bool,
    ) -> Choice | None:
        model = self._elastic if elastic else self._strict
        costs, _, template, row_lower, row_upper = model.round(length)
        objective = costs.copy()
        objective[: len(gains.summed)] = gains.summed
        if elastic:
            objective -= model.compiled.breaches * 10 * length * gains.summed.max()
        if pool is not None:
            template = template.copy()
            template[: len(pool)] *= pool
        limits, best = self._setting.limits, None
        for climbs in (False, True) if len(given) and self._can_climb[given[-1]] else (False,):
            lower, upper = history_bounds(*self._sequence, given, template, climbs)
            round_ = Round(objective, lower, upper, row_lower, row_upper)
            answer = model.solver.solve(round_, limits, None if plan is None else plan.solution)
            if answer.point and (best is None or answer.point.worth(round_) > best.worth(round_)):
                solution, best = answer, answer.point
            elif answer.stop is Stop.LIMIT and plan is None:
                raise timed_out(limits.nodes)
        if best is None:
            return None
        candidates = deliverable(*self._sequence, given, best.columns, lower)
        if not len(candidates):
            return None
        item = int(candidates[gains.next[candidates].argmax()])
        return Choice(item, Plan(solution, length, elastic), solution.engine)
