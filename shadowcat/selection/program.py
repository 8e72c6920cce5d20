"""One round of the shadow test: its objective, its bounds, and the solve."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.assembly.feasibility import FeasibilitySearch, timed_out
from shadowcat.assembly.relaxing import least_violation
from shadowcat.errors import LimitError
from shadowcat.exposure.eligibility import Eligibility
from shadowcat.exposure.offer import Offer
from shadowcat.selection.method import Setting
from shadowcat.sequence.sequence import Sequence
from shadowcat_solvers import Limits, Round, Solution, Solver, Stop, open_solver
from shadowcat_solvers.compiled import Floats, Ints

_ELASTIC_NODES = 2000  # An examinee is waiting, and the proof of the least violation can be long.


class ShadowTest(NamedTuple):
    """A whole test that holds the items given, as one round's solve found it.

    It is ``elastic`` if no valid test was left, and then breaks the rules as little as it can.
    """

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


class ShadowTestProgram:
    """The blueprint's 0-1 program, with each round's objective and bounds."""

    def __init__(self, setting: Setting) -> None:
        self._setting, blueprint = setting, setting.blueprint
        self._search = FeasibilitySearch(blueprint, setting.limits.nodes)
        self._compiled = self._search.compiled
        self._attainable: dict[int, bool] = {}
        self._solver = open_solver(setting.solver, self._compiled.program)
        self._models: dict[tuple[int, bool], _Model] = {}

    def solve(
        self, offer: Offer, gains: Floats, last: ShadowTest | None, length: int, elastic: bool
    ) -> ShadowTest | None:
        """The best test of this length around the items given; None only if there is none."""
        if not self._attainable.get(length, True) and not elastic:
            return None
        solver, (costs, _, upper, row_lower, row_upper), hard_prices = self._model(length, elastic)
        n, limits = len(gains), self._setting.limits
        if elastic:
            limits = limits._replace(nodes=min(limits.nodes, _ELASTIC_NODES))
        objective = costs.copy()
        objective[:n] = gains
        eligibility, barred = offer.eligibility, offer.barred
        if eligibility.pool is not None:
            upper = upper.copy()
            upper[:n] *= eligibility.pool
        bounds = offer.sequence.bounds(upper)
        rounds = [Round(objective, *own, row_lower, row_upper) for own in bounds]
        start, solution = None if last is None else last.solution, None
        if barred is not None and not (elastic or _takes_barred(last, barred, bounds[0][0], upper)):
            # Where it works this is exact, and much quicker than weighing what is barred.
            with suppress(LimitError):
                solution = _best(solver, [_closed(own, barred) for own in rounds], limits, start)
        if solution is None:
            if barred is not None or elastic:
                widest = rounds[0]._replace(upper=upper)
                objective -= _ranked_costs(widest, eligibility, hard_prices, length, n)
            solution = _best(solver, rounds, limits, start)
        if solution is None or solution.point is None:
            if length not in self._attainable:
                # Or every round of every test would prove again that no test has this length.
                self._attainable[length] = self._search.find(length).stop is not Stop.INFEASIBLE
            return None
        columns, values = solution.point
        ceiling = self._setting.lengths[-1] if last is None else last.ceiling
        counts = eligibility.counts(columns)
        plan = ShadowTest(solution, columns[columns < n], length, elastic, ceiling, counts)
        if len(self._setting.lengths) == 1:
            return plan
        return plan._replace(
            penalty=-float(costs[columns] @ values),
            mean_gain=(float(gains[plan.items].sum()) or 1.0) / length,
        )

    def of_exactly(self, given: Ints) -> ShadowTest | None:
        """These items as a whole test, if they meet the hard rules."""
        blueprint = self._setting.blueprint
        offer = Offer(Eligibility(), Sequence(blueprint.order, given, len(given)))
        return self.solve(offer, np.ones(len(blueprint.bank)), None, len(given), False)

    def mends(self, plan: ShadowTest, other: ShadowTest) -> bool:
        """Whether a plan pays less for soft rules than another, which is valid."""
        return not plan.elastic and self._price(plan) < self._price(other) - 1e-6

    def _price(self, plan: ShadowTest) -> float:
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


def _takes_barred(plan: ShadowTest | None, barred: Floats, lower: Floats, upper: Floats) -> bool:
    """Whether a plan has anything barred still to come, which shows that it cannot do without."""
    if plan is None or plan.solution.point is None:
        return False
    columns = plan.solution.point.columns[plan.solution.point.columns < len(barred)]
    return bool(barred[columns] @ (upper[columns] > lower[columns]))


def _closed(round_: Round, barred: Floats) -> Round:
    upper = round_.upper.copy()
    np.copyto(upper[: len(barred)], round_.lower[: len(barred)], where=barred > 0)
    return round_._replace(upper=upper)


def _ranked_costs(
    round_: Round, eligibility: Eligibility, hard_prices: Floats | None, length: int, n: int
) -> Floats:
    """Costs under which each rank outweighs all that a test can gain from the ranks below it."""
    objective, costs = round_.objective, np.zeros(len(round_.objective))
    below = length * (objective[:n].max() or 1.0) - objective[n:] @ round_.upper[n:]
    free = round_.upper > round_.lower
    for _, stated in sorted(eligibility.ranked.items(), reverse=True):
        weights = stated * free[: len(stated)]
        # What every item pays changes no plan, and would only drown the gains.
        weights[:n] -= free[:n] * weights[:n].min(where=free[:n], initial=2) * (hard_prices is None)
        costs[: len(weights)] += 4 * below * weights
        below += 4 * below * np.sort(weights)[-2 * length :].sum()
    return costs if hard_prices is None else costs + 10 * below * hard_prices
