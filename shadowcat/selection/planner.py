"""One round of the shadow test: its objective, its bounds, and the solve."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.feasibility import Prober, timed_out
from shadowcat.assembly.relaxing import least_violation
from shadowcat.errors import LimitError
from shadowcat.exposure.offer import STRICT_RANKS, Offer
from shadowcat.selection.method import Setting
from shadowcat.selection.sequence import history_bounds
from shadowcat_solvers import Limits, Round, Solution, Solver, Stop, open_solver
from shadowcat_solvers.compiled import Floats, Ints

_ELASTIC_NODES = 2000  # An examinee is waiting, and the proof of the least violation can be long.


class Plan(NamedTuple):
    """``elastic`` says that no valid test was left, so this one breaks the rules least."""

    solution: Solution
    items: Ints
    length: int
    elastic: bool
    ceiling: int  # No longer plan is worth looking for, until this one has been given.
    barred: tuple[int, ...] = ()  # How many of its items and passages each strict rank bars.
    penalty: float = 0.0  # For soft rules.
    mean_gain: float = 1.0


class _Model(NamedTuple):
    solver: Solver
    round: Round  # Its objective has only the prices of soft rules.
    hard_prices: Floats | None  # In an elastic model, those of hard rules; the lowest is 1.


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
        self._models: dict[tuple[int, bool], _Model] = {}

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
        solver, (costs, _, upper, row_lower, row_upper), hard_prices = self._model(length, elastic)
        n, limits = len(gains), self._setting.limits
        if elastic:
            limits = limits._replace(nodes=min(limits.nodes, _ELASTIC_NODES))
        objective = costs.copy()
        objective[:n] = gains
        if offer.pool is not None:
            upper = upper.copy()
            upper[:n] *= offer.pool
        climber = len(given) > offer.known and self._can_climb[given[-1]]
        bounds = [
            history_bounds(*self._sequence, given, offer.known, upper, climbs)
            for climbs in ((False, True) if climber else (False,))
        ]
        rounds = [Round(objective, *own, row_lower, row_upper) for own in bounds]
        start, solution = None if last is None else last.solution, None
        widest = Round(objective, bounds[0][0], upper, row_lower, row_upper)
        if offer.barred is not None and not (elastic or _takes_barred(last, offer, widest)):
            # Where it works this is exact, and much quicker than weighing what is barred.
            with suppress(LimitError):
                solution = _best(solver, [_closed(r, offer.barred) for r in rounds], limits, start)
        if solution is None:
            if offer.barred is not None or elastic:
                objective -= _ranked_costs(widest, offer, hard_prices, length, n)
            solution = _best(solver, rounds, limits, start)
        if solution is None or solution.point is None:
            if length not in self._attainable:
                # Or every round of every test would prove again that no test has this length.
                self._attainable[length] = self._prober.find(length).stop is not Stop.INFEASIBLE
            return None
        columns, values = solution.point
        ceiling = self._setting.lengths[-1] if last is None else last.ceiling
        barred = barred_counts(solution, offer)
        plan = Plan(solution, columns[columns < n], length, elastic, ceiling, barred)
        if len(self._setting.lengths) == 1:
            return plan
        return plan._replace(
            penalty=-float(costs[columns] @ values),
            mean_gain=(float(gains[plan.items].sum()) or 1.0) / length,
        )

    def mends(self, plan: Plan, other: Plan) -> bool:
        """Whether a plan pays less for soft rules than another, which is valid."""
        return not plan.elastic and self._price(plan) < self._price(other) - 1e-6

    def _price(self, plan: Plan) -> float:
        assert plan.solution.point is not None
        columns, values = plan.solution.point
        return float(self._compiled.prices[columns] @ values)

    def _model(self, length: int, elastic: bool) -> _Model:
        if (length, elastic) not in self._models:
            model = _Model(self._solver, self._compiled.round(length), None)
            self._models[length, elastic] = self._elastic(length) if elastic else model
        return self._models[length, elastic]

    def _elastic(self, length: int) -> _Model:
        blueprint = self._setting.blueprint
        compiled = compile_blueprint(least_violation(blueprint, length))
        soft = {c.rule for c in blueprint.constraints if c.rule.soft}
        hard_prices = compiled.prices.copy()
        hard_prices[[column for column, rule in compiled.slacks.items() if rule in soft]] = 0
        round_ = compiled.round()._replace(objective=hard_prices - compiled.prices)
        # A rule's weight is the price of one typical item; a sum's own unit may be far smaller.
        hard_prices /= min(rule.weight for rule in blueprint.rules if not rule.soft)
        return _Model(open_solver(self._setting.solver, compiled.program), round_, hard_prices)


def _best(
    solver: Solver, rounds: list[Round], limits: Limits, start: Solution | None
) -> Solution | None:
    """The best answer to any of these rounds, which share an objective; None if they have none."""
    best, undecided = None, False
    for round_ in rounds:
        answer = solver.solve(round_, limits, start)
        if answer.point is None and answer.stop is Stop.LIMIT and limits.seconds < np.inf:
            # With no valid plan to fall back on, a late answer is the only answer.
            answer = solver.solve(round_, limits._replace(seconds=np.inf), start)
        if answer.point is None:
            undecided |= answer.stop is Stop.LIMIT
        elif (
            best is None or not best.point or answer.point.worth(round_) > best.point.worth(round_)
        ):
            best = answer
    if best is None and undecided:
        raise timed_out(limits.nodes)
    return best


def _takes_barred(plan: Plan | None, offer: Offer, round_: Round) -> bool:
    """Whether a plan has anything barred still to come, which shows that it cannot do without."""
    if plan is None or plan.solution.point is None or offer.barred is None:
        return False
    columns = plan.solution.point.columns
    columns = columns[columns < len(offer.barred)]
    return bool(offer.barred[columns] @ (round_.upper[columns] - round_.lower[columns]))


def _closed(round_: Round, barred: Floats) -> Round:
    upper = round_.upper.copy()
    np.copyto(upper[: len(barred)], round_.lower[: len(barred)], where=barred > 0)
    return round_._replace(upper=upper)


def _ranked_costs(
    round_: Round, offer: Offer, hard_prices: Floats | None, length: int, n: int
) -> Floats:
    """Costs under which each rank outweighs all that a test can gain from the ranks below it."""
    objective, costs = round_.objective, np.zeros(len(round_.objective))
    below = length * (objective[:n].max() or 1.0) - objective[n:] @ round_.upper[n:]
    free = round_.upper > round_.lower
    for rank in sorted(offer.ranked, reverse=True):
        weights = offer.ranked[rank] * free[: len(offer.ranked[rank])]
        # What every item pays changes no plan, and would only drown the gains.
        weights[:n] -= free[:n] * weights[:n].min(where=free[:n], initial=2) * (hard_prices is None)
        costs[: len(weights)] += 4 * below * weights
        below += 4 * below * np.sort(weights)[-2 * length :].sum()
    return costs if hard_prices is None else costs + 10 * below * hard_prices


def barred_counts(solution: Solution, offer: Offer) -> tuple[int, ...]:
    """How many of its items and passages each strict rank bars; empty if none does."""
    if offer.strictly_barred is None or solution.point is None:
        return ()
    columns = solution.point.columns[solution.point.columns < len(offer.strictly_barred)]
    if not offer.strictly_barred[columns].any():
        return ()
    counts = [
        int(np.count_nonzero(offer.ranked[rank][columns])) if rank in offer.ranked else 0
        for rank in STRICT_RANKS
    ]
    return tuple(counts)
