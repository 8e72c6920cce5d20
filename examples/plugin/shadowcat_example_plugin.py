"""A criterion and a solver for shadowcat. pyproject.toml gives them their names."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from shadowcat.irt.items import Items
from shadowcat.irt.standing import Standing
from shadowcat_solvers import Limits, SolverError, Stop
from shadowcat_solvers.general import GeneralSolver, Outcome, Problem


class MatchDifficulty:
    """Prefers items whose first step lies near the estimate, however flat they are."""

    def __init__(self, items: Items, *, width: float = 1.0) -> None:
        self._items, self._width = items, width

    def gains(self, standing: Standing) -> np.ndarray:
        slopes, intercepts = self._items.slopes, self._items.intercepts[:, 1]
        distance = (slopes @ standing.estimate.theta + intercepts) / np.linalg.norm(slopes, axis=1)
        return np.exp(-np.abs(distance) / self._width)


class Highs(GeneralSolver):
    """HiGHS, through SciPy."""

    name = "highs"

    def run(self, problem: Problem, limits: Limits) -> Outcome:
        objective, lower, upper, row_lower, row_upper = problem.round
        # milp takes no constant term, so its gap is relative to the rest of the objective.
        result = milp(
            -objective,
            integrality=problem.binary,
            bounds=Bounds(lower, upper),
            constraints=LinearConstraint(problem.matrix, row_lower, row_upper),
            options={
                "mip_rel_gap": limits.gap,
                "node_limit": limits.nodes,
                "time_limit": limits.seconds,
            },
        )
        if result.status == 2:
            return Outcome(Stop.INFEASIBLE)
        if result.status == 3:
            raise SolverError(result.message)
        if result.status != 0:
            return Outcome(Stop.LIMIT, result.x)
        bound = result.fun if result.mip_dual_bound is None else result.mip_dual_bound
        return Outcome(Stop.OPTIMAL, result.x, problem.offset - bound)
