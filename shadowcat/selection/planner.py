"""One round of the shadow test: its objective, its bounds, and the solve."""

from typing import NamedTuple

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.feasibility import Prober, timed_out
from shadowcat.assembly.relaxing import least_violation
from shadowcat.exposure.offer import Offer
from shadowcat.selection.method import Setting
from shadowcat.selection.sequence import history_bounds
from shadowcat_solvers import Round, Solution, Solver, Stop, open_solver
from shadowcat_solvers.compiled import Floats, Ints

_ELASTIC_NODES = 2000  # An examinee is waiting, and the proof of the least violation can be long.


class Plan(NamedTuple):
    """``elastic`` says that no valid test was left, so this one breaks the rules least."""

    solution: Solution
    items: Ints
    length: int
    elastic: bool
    ceiling: int  # No longer plan is worth looking for, until this one has been given.
    penalty: float = 0.0  # For soft rules and barred items.
    mean_gain: float = 1.0


class Planner:
    def __init__(self, setting: Setting) -> None:
        self._setting, blueprint = setting, setting.blueprint
        self._sequence = passage, rank = blueprint.bank.passage, blueprint.rank
        tops = [rank[items].max(initial=0) for items in blueprint.bank.passage_items]
        self._can_climb = rank < np.array([*tops, 0])[passage]
        self._prober = Prober(blueprint, setting.limits.nodes)
        self._compiled = self._prober.compiled
        self._attainable: dict[int, bool] = {}
        self._solver = open_solver(setting.solver, self._compiled.program)
        self._models: dict[tuple[int, bool], tuple[Solver, Round]] = {}

    def solve(
        self,
        given: Ints,
        gains: Floats,
        offer: Offer,
        last: Plan | None,
        length: int,
        elastic: bool,
    ) -> Plan | None:
        """The best test of this length around the items given; None only if there is none."""
        if not self._attainable.get(length, True) and not elastic:
            return None
        solver, (costs, _, template, row_lower, row_upper) = self._model(length, elastic)
        objective, n = costs.copy(), len(gains)
        if elastic or offer.barred is not None:
            # More than all the gains of a test could make up for.
            dear = 4 * length * (gains.max() or 1.0)
            objective *= 10 * dear if elastic else 1
        objective[:n] = gains
        if offer.barred is not None:
            objective[: len(offer.barred)] -= dear * offer.barred
            objective[:n] += dear * offer.barred[:n].min()  # What all items pay changes no plan.
            objective[given] = gains[given]
        if offer.pool is not None:
            template = template.copy()
            template[:n] *= offer.pool

        limits = self._setting.limits
        if elastic:
            limits = limits._replace(nodes=min(limits.nodes, _ELASTIC_NODES))
        best = None
        start = None if last is None else last.solution
        undecided = False
        climber = len(given) > offer.known and self._can_climb[given[-1]]
        for climbs in (False, True) if climber else (False,):
            lower, upper = history_bounds(*self._sequence, given, offer.known, template, climbs)
            round_ = Round(objective, lower, upper, row_lower, row_upper)
            answer = solver.solve(round_, limits, start)
            if answer.point is None and answer.stop is Stop.LIMIT and limits.seconds < np.inf:
                # With no valid plan to fall back on, a late answer is the only answer.
                answer = solver.solve(round_, limits._replace(seconds=np.inf), start)
            if answer.point is None:
                undecided |= answer.stop is Stop.LIMIT
            elif best is None or answer.point.worth(round_) > best.worth(round_):
                solution, best = answer, answer.point
        if best is None:
            if undecided:
                raise timed_out(limits.nodes)
            if length not in self._attainable:
                # Or every round of every test would prove again that no test has this length.
                self._attainable[length] = self._prober.find(length).stop is not Stop.INFEASIBLE
            return None
        items, penalty, gain = best.columns[best.columns < n], 0.0, 0.0
        if len(self._setting.lengths) > 1:
            gain = float(gains[items].sum())
            penalty = gain - best.worth(round_)
        ceiling = self._setting.lengths[-1] if last is None else last.ceiling
        return Plan(solution, items, length, elastic, ceiling, penalty, (gain or 1.0) / length)

    def mends(self, plan: Plan, other: Plan) -> bool:
        """Whether a plan pays less for soft rules than another, which is valid."""
        return not plan.elastic and self._price(plan) < self._price(other) - 1e-6

    def _price(self, plan: Plan) -> float:
        assert plan.solution.point is not None
        columns, values = plan.solution.point
        return float(self._compiled.prices[columns] @ values)

    def _model(self, length: int, elastic: bool) -> tuple[Solver, Round]:
        if (length, elastic) not in self._models:
            solver, round_ = self._solver, self._compiled.round(length)
            if elastic:
                compiled = compile_blueprint(least_violation(self._setting.blueprint, length))
                solver = open_solver(self._setting.solver, compiled.program)
                round_ = compiled.round()
            self._models[length, elastic] = solver, round_
        return self._models[length, elastic]
