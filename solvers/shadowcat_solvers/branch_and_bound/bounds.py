"""Bounds that hold whatever the state of the inverse.

For any multipliers y, the objective is ``y @ rows + (cost - y @ A) @ columns``, and every variable
has a range. So rounding can weaken a bound computed this way, but cannot make it false.
"""

from shadowcat_solvers.compiled import inlined, routine
from shadowcat_solvers.program import PRECISION

from .inverse import add_multiple
from .relaxation import (
    CANDIDATES,
    FEASIBLE,
    FREE,
    HELD,
    TIGHT,
    Matrix,
    Relaxation,
    clear_ray,
    combine,
    dot_column,
)

_CANCELLING = 10.0  # How much of a scaled row's terms is taken to cancel in its total.


@routine
def price(a: Matrix, lp: Relaxation) -> float:
    """Compute the duals and reduced costs afresh, and return the bound that they prove."""
    n, k = len(lp.cost), lp.counts[TIGHT]
    for t in range(k):
        lp.edges[CANDIDATES, t] = 0.0
    for b in range(k):
        add_multiple(lp.edges, CANDIDATES, lp.cost[lp.basic[b]], lp.inverse, b, k)
    clear_ray(lp)
    bound = 0.0
    for t in range(k):
        row = lp.tight[t]
        lp.reduced[n + row] = lp.ray[row] = lp.edges[CANDIDATES, t]
        bound += _largest(lp, n + row, lp.ray[row])
    combine(a, lp, -1)
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        lp.reduced[j] = lp.cost[j] + lp.alpha[j]
        bound += _largest(lp, j, lp.reduced[j])
    for h in range(lp.counts[HELD]):
        j = lp.held[h]
        bound += (lp.cost[j] - dot_column(a, j, lp.ray)) * lp.lower[j]
    return bound


@routine
def proves_infeasible(a: Matrix, lp: Relaxation, sign: float) -> bool:
    """Whether ``ray @ rows + alpha @ columns``, which is zero at any point, cannot reach zero.

    It leaves the ray with that sign: the direction in which the duals lower the bound without end.
    """
    reach = 0.0
    for row in range(len(lp.ray)):
        variable = len(lp.cost) + row
        lp.ray[row] *= sign
        reach += _largest(lp, variable, lp.ray[row])
        # Rows that are nearly parallel have huge multipliers, which magnify their rounding.
        size = min(abs(lp.lower[variable]), abs(lp.upper[variable])) + _CANCELLING
        reach += PRECISION * size * abs(lp.ray[row])
    for f in range(lp.counts[FREE]):
        reach += _largest(lp, lp.free[f], sign * lp.alpha[lp.free[f]])
    for h in range(lp.counts[HELD]):
        reach -= dot_column(a, lp.held[h], lp.ray) * lp.lower[lp.held[h]]
    return reach < -FEASIBLE / 2


@inlined
def _largest(lp: Relaxation, variable: int, weight: float) -> float:
    return float(max(weight * lp.lower[variable], weight * lp.upper[variable]))
