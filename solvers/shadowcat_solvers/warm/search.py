"""Branch and bound: dive from the open node with the best bound, until none can matter."""

import heapq

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, Ints, kernel
from shadowcat_solvers.program import Round
from shadowcat_solvers.warm.bounds import price
from shadowcat_solvers.warm.branching import choose_branch, record_loss
from shadowcat_solvers.warm.fixing import fix_by_reduced_cost, propagate
from shadowcat_solvers.warm.incumbent import current_point, cutoff_of, is_feasible
from shadowcat_solvers.warm.inverse import factorise
from shadowcat_solvers.warm.nodes import (
    load_basis,
    load_node,
    load_round,
    save_basis,
    save_node,
    take_branch,
)
from shadowcat_solvers.warm.relaxation import Matrix, Relaxation, Shape
from shadowcat_solvers.warm.simplex import relax

_MOST_SAVED = 40_000_000  # Four bytes each, over all open nodes.


@kernel
def search(
    a: Matrix,
    shape: Shape,
    lp: Relaxation,
    round_: Round,
    gap: float,
    most_nodes: int,
    basis: Indices,
    columns: Ints,
    values: Floats,
) -> tuple[bool, bool, float, Ints, Floats, Indices]:
    """Returns: finished, found a point, the bound, the point, and the root's basis."""
    unit = 1e-300
    for gain in round_.objective:
        unit = max(unit, abs(gain))
    if not load_round(lp, shape, round_, unit):
        return True, False, -np.inf, columns, values, basis
    cutoff = -np.inf
    if is_feasible(a, lp, columns, values):
        cutoff = cutoff_of(lp, columns, values, gap)
    load_basis(lp, basis)
    factorise(a, lp)
    price(a, lp)

    # An open node: minus its parent's bound, its place in `saved`, and the branch to take there.
    waiting = [(0.0, 0, 0, 0, 0.0) for _ in range(0)]
    saved = [basis for _ in range(0)]
    history = np.zeros((0, 2, 2))
    parent, column, side, distance = np.inf, -1, 0, 0.0
    stored = 0
    for node in range(most_nodes):
        bound = -np.inf
        if node == 0 or shape.priority[column] == 0 or propagate(a, lp, shape.binary):
            bound = relax(a, lp, cutoff)
        if np.isnan(bound) or stored > _MOST_SAVED:
            break
        if node == 0:
            basis = save_basis(lp, 0)
        elif max(bound, cutoff) > -np.inf:
            record_loss(history, column, side, max(parent - max(bound, cutoff), 0.0) / distance)

        column = choose_branch(lp, shape, history) if bound > cutoff and node else -1
        if bound > cutoff and node == 0:
            history = np.zeros((len(lp.cost) + 1, 2, 2))
            column = choose_branch(lp, shape, history)
        if bound > cutoff and column < 0:
            found = current_point(lp, shape.binary)
            reached = cutoff_of(lp, found[0], found[1], gap)
            if reached < bound or not is_feasible(a, lp, found[0], found[1]):
                break  # The numbers have drifted.
            (columns, values), cutoff = found, reached

        if bound > cutoff:
            fix_by_reduced_cost(lp, shape.binary, bound - cutoff + 1e-12)
            parent, side, distance = bound, 1, 1 - lp.value[column]
            heapq.heappush(waiting, (-bound, len(saved), column, 0, lp.value[column]))
            saved.append(save_node(lp))
            stored += len(saved[-1])
        elif waiting and -waiting[0][0] > cutoff:
            parent, place, column, side, distance = heapq.heappop(waiting)
            parent = -parent
            load_node(lp, round_, saved[place])
            stored -= len(saved[place])
            saved[place] = basis
            factorise(a, lp)
            price(a, lp)
            fix_by_reduced_cost(lp, shape.binary, parent - cutoff + 1e-12)
        else:
            return True, cutoff > -np.inf, cutoff * unit, columns, values, basis
        take_branch(lp, column, side)
    bound = max(parent, -waiting[0][0]) if waiting else parent
    return False, cutoff > -np.inf, max(bound, cutoff) * unit, columns, values, basis
