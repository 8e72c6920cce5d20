"""Branch and bound on one core."""

import heapq

import numpy as np

from shadowcat_solvers.compiled import allocating

from . import nodes
from .bounds import price
from .branching import choose_branch, free_leader
from .core import Core
from .enumeration import enumerate_node, has_narrow_sum
from .fixing import fix_by_reduced_cost, propagate
from .incumbent import Candidate, Pass, candidate, cutoff
from .inverse import factorise
from .relaxation import FREE, NODES, TIGHT, Matrix, Relaxation
from .simplex import relax

_ROUNDING = 1e-11  # Of a bound, which penalties can make far larger than the objective's unit.
_MOST_SAVED = 40_000_000  # Four bytes each, over all open nodes.
_FIRST_ENUMERATION = 10  # The node at which it is first tried.


@allocating
def explore(
    a: Matrix, core: Core, lp: Relaxation, pass_: Pass, best: Candidate
) -> tuple[bool, Candidate]:
    """Search for points above the floor, diving from the best open node. False if it gave up."""
    gap, most_nodes, floor = pass_
    # An open node: minus its parent's bound, its place in `saved`, and the branch to take.
    waiting = [(0.0, 0, 0, 0, 0.0) for _ in range(0)]
    saved = [np.empty(0, np.uint32) for _ in range(0)]
    variable, value, side = -1, 0.0, 0
    stored, factorised = 0, 0
    due = _FIRST_ENUMERATION if has_narrow_sum(core) else most_nodes + 1
    while lp.counts[NODES] < most_nodes and stored < _MOST_SAVED:
        lp.counts[NODES] += 1
        bound, least = -np.inf, max(floor, cutoff(lp.counts[NODES], best, gap))
        # Fixing an ordinary column seldom fixes others, so propagation would not pay.
        if (variable >= 0 and core.priority[variable] == 0) or propagate(a, lp, core.priority):
            # The basis shrinks with the free columns, but only when it is factorised.
            if not 0 < factorised < 2 * lp.counts[FREE]:
                factorise(a, lp, lp.counts[TIGHT], lp.counts[TIGHT])
                price(a, lp)
                factorised = lp.counts[FREE]
            bound = relax(a, lp, least)
        if np.isnan(bound):
            break

        variable = choose_branch(lp, core) if bound > least else -1
        if bound > least and variable < 0:
            found = candidate(a, core, lp)
            if cutoff(lp.counts[NODES], found, gap) < bound - _ROUNDING * abs(bound):
                break  # The numbers have drifted.
            best = found if found.value > best.value else best
            bound, least = -np.inf, max(floor, cutoff(lp.counts[NODES], best, gap))

        if bound > least:
            fix_by_reduced_cost(lp, core.priority, bound - least)
            value = lp.value[variable]
            side = int(value % 1 >= 0.5)
        if bound > least and lp.counts[NODES] >= due and core.priority[variable] == 0:
            leader, before = free_leader(lp, core), lp.counts[NODES]
            if leader >= 0:  # Enumeration cannot change a passage.
                variable, side = leader, int(lp.value[leader] > 0.5)
            else:
                settled, best = enumerate_node(a, core, lp, pass_, best)
                least = max(floor, cutoff(lp.counts[NODES], best, gap))
                # After a failure, branching gets as much work before the next try.
                due = due if settled else 2 * lp.counts[NODES] - before + 1
                bound = -np.inf if settled else bound

        if bound > least:
            heapq.heappush(waiting, (-bound, len(saved), variable, 1 - side, value))
            saved.append(nodes.save_node(lp, core))
            stored += len(saved[-1])
        elif waiting and -waiting[0][0] > least:
            (_, place, variable, side, value), factorised = heapq.heappop(waiting), 0
            nodes.load_node(lp, core, saved[place])
            stored -= len(saved[place])
            saved[place] = saved[place][:0].copy()
        else:
            return True, best
        nodes.take_branch(lp, variable, value, side)
    return False, best
