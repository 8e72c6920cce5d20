"""Branch and bound, in passes that each assume the optimum lies near the relaxation's bound.

The assumption lets nearly all columns be fixed by reduced cost. A pass that finds nothing has
disproved it, and the next assumes less.
"""

import heapq
from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, Ints, allocating, kernel
from shadowcat_solvers.program import Round

from . import nodes
from .bounds import price
from .branching import choose_branch, record_loss
from .fixing import fix_by_reduced_cost, propagate
from .incumbent import current_point, is_feasible, objective_value
from .inverse import factorise
from .relaxation import FREE, NODES, Matrix, Relaxation, Shape
from .simplex import relax

_LEAST_GAIN = 1e-9  # In the objective's unit.
_ROUNDING = 1e-11  # Of a bound, which penalties can make far larger than that unit.
_EXACT_NODES = 8  # A round this easy is solved exactly, whatever the gap.
# How far below the bound the first pass looks, and the last before a full search, as shares of it.
_FIRST_WINDOW, _LAST_WINDOW = 7e-4, 0.1
_MOST_SAVED = 40_000_000  # Four bytes each, over all open nodes.

_Limits = tuple[float, int]  # The gap, and the most nodes.
_Start = tuple[Indices, Ints, Floats]  # A basis, and a point's columns and values.
_Pass = tuple[float, int, float, Floats]  # The limits, the least value sought, the pseudo-costs.


class Incumbent(NamedTuple):
    """The best feasible point so far."""

    columns: Ints
    values: Floats
    value: float  # -inf while there is none.
    allowance: float  # What the gap amounts to.


@kernel
def search(
    a: Matrix, shape: Shape, lp: Relaxation, round_: Round, limits: _Limits, start: _Start
) -> tuple[bool, bool, float, Ints, Floats, Indices]:
    """Solve a round, starting from an earlier basis and point.

    Returns whether it finished, whether it has a point, the bound, the point's columns and values,
    and the root's basis.
    """
    (gap, most_nodes), (basis, columns, values) = limits, start
    unit = nodes.load_round(lp, shape, round_)
    if unit == 0:
        return True, False, -np.inf, columns, values, basis
    best = _evaluate(a, lp, columns, values, gap)
    nodes.load_basis(lp, basis)
    factorise(a, lp)
    price(a, lp)
    lp.counts[NODES] = 1
    proven = bound = relax(a, lp, best.value + _LEAST_GAIN)
    if np.isnan(bound):
        return False, best.value > -np.inf, np.inf, columns, values, basis
    basis = nodes.save_basis(lp, 0)

    if bound > best.value + _LEAST_GAIN:
        rounded = current_point(lp, shape.binary)
        candidate = _evaluate(a, lp, rounded[0], rounded[1], gap)
        best = candidate if candidate.value > best.value else best
    if bound > _cutoff(lp, best):
        root = nodes.save_node(lp)
        reduced = lp.reduced.copy()
        costs = np.zeros((len(lp.cost) + 1, 2, 2))
        scale = objective_value(lp, rounded[0], rounded[1])[1]
        window = max(_FIRST_WINDOW, 2 * gap)
        while proven > _cutoff(lp, best):
            floor = bound - window * scale if window < _LAST_WINDOW and scale > 0 else -np.inf
            nodes.load_node(lp, round_, root)
            for j in range(len(reduced)):
                lp.reduced[j] = reduced[j]
            fix_by_reduced_cost(lp, shape.binary, bound - max(floor, _cutoff(lp, best)))
            finished, best = _explore(a, shape, lp, round_, (gap, most_nodes, floor, costs), best)
            if not finished:
                break
            proven, window = floor, 2 * window
    finished = proven <= _cutoff(lp, best)
    bound = max(proven, _cutoff(lp, best)) * unit
    return finished, best.value > -np.inf, bound, best.columns, best.values, basis


@allocating
def _evaluate(a: Matrix, lp: Relaxation, columns: Ints, values: Floats, gap: float) -> Incumbent:
    for column in columns:
        if not 0 <= column < len(lp.cost):  # A start from another program.
            return Incumbent(columns, values, -np.inf, 0.0)
    value, scale = objective_value(lp, columns, values)
    value = value if is_feasible(a, lp, columns, values) else -np.inf
    return Incumbent(columns, values, value, gap * scale)


@allocating
def _cutoff(lp: Relaxation, best: Incumbent) -> float:
    """The bound at or below which a node is pruned."""
    return best.value + max(best.allowance * (lp.counts[NODES] > _EXACT_NODES), _LEAST_GAIN)


@allocating
def _explore(
    a: Matrix, shape: Shape, lp: Relaxation, round_: Round, pass_: _Pass, best: Incumbent
) -> tuple[bool, Incumbent]:
    """Search the current node for points above the floor, diving from the best open node."""
    gap, most_nodes, floor, costs = pass_
    # An open node: minus its parent's bound, its place in `saved`, and the column to set to 0.
    waiting = [(0.0, 0, 0, 0.0) for _ in range(0)]
    saved = [np.empty(0, np.uint32) for _ in range(0)]
    parent, column, side, distance = np.inf, -1, 0, 0.0
    stored, factorised = 0, 0
    while lp.counts[NODES] < most_nodes and stored < _MOST_SAVED:
        lp.counts[NODES] += 1
        bound, cutoff = -np.inf, max(floor, _cutoff(lp, best))
        # Fixing an ordinary column seldom fixes others, so propagation would not pay.
        if (column >= 0 and shape.priority[column] == 0) or propagate(a, lp, shape.binary):
            # The basis shrinks with the free columns, but only when it is factorised.
            if not 0 < factorised < 2 * lp.counts[FREE]:
                factorise(a, lp)
                price(a, lp)
                factorised = lp.counts[FREE]
            bound = relax(a, lp, cutoff)
        if np.isnan(bound):
            break
        if column >= 0 and max(bound, cutoff) > -np.inf:
            record_loss(costs, column, side, max(parent - max(bound, cutoff), 0.0) / distance)

        column = choose_branch(lp, shape, costs) if bound > cutoff else -1
        if bound > cutoff and column < 0:
            columns, values = current_point(lp, shape.binary)
            found = _evaluate(a, lp, columns, values, gap)
            if _cutoff(lp, found) < bound - _ROUNDING * abs(bound):
                break  # The numbers have drifted.
            best = found if found.value > best.value else best
            bound, cutoff = -np.inf, max(floor, _cutoff(lp, best))

        if bound > cutoff:
            fix_by_reduced_cost(lp, shape.binary, bound - cutoff)
            parent, side, distance = bound, 1, 1 - lp.value[column]
            heapq.heappush(waiting, (-bound, len(saved), column, lp.value[column]))
            saved.append(nodes.save_node(lp))
            stored += len(saved[-1])
        elif waiting and -waiting[0][0] > cutoff:
            parent, place, column, distance = heapq.heappop(waiting)
            parent, side, factorised = -parent, 0, 0
            nodes.load_node(lp, round_, saved[place])
            stored -= len(saved[place])
            saved[place] = saved[place][:0].copy()
        else:
            return True, best
        nodes.take_branch(lp, column, side)
    return False, best
