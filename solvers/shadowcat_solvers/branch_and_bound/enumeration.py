"""Solves a node that has an exact or narrow sum, by meeting in the middle (Horowitz and Sahni).

The relaxation can meet any total with a few fractions, so branching would have to find by chance
the one point in many thousands that meets it in whole columns. Instead, the free columns are dealt
into two halves. For each half, the sets of changes that cost little are listed, with a key that
sums what they do to the narrow rows. Only pairs whose keys fit are tried.
"""

import numpy as np

from shadowcat_solvers.compiled import allocating, routine

from .change_sets import Changes, Sets, empty_sets, fill_buckets, list_sets, next_pair
from .core import Core
from .incumbent import Candidate, Pass, candidate, cutoff
from .model import NEVER
from .pricing import threshold
from .relaxation import FREE, NODES, Matrix, Relaxation, clear_ray, dot_column

_NARROW = 0.1  # The chance of meeting the rows by luck, below which this pays.
_FIRST_CHANGES, _MENDING_CHANGES = 20, 12
_WIDENING = 1.25  # Of the loss that is allowed. The lists then grow about threefold.
_LONGEST_LIST = 4**9  # 23 MB for the two.
_LEAST_PATIENCE = 8000  # The work of one try, in nodes; or as much as the round has had so far.
_STEPS_PER_NODE, _STEPS_PER_CANDIDATE = 1000, 60


@routine
def has_narrow_sum(core: Core) -> bool:
    n, chance = len(core.origin) - len(core.grain), 1.0
    for row in range(len(core.grain)):
        if core.grain[row] < 0.3:
            chance *= min(core.upper[n + row] - core.lower[n + row] + core.grain[row], 1.0)
    return chance < _NARROW


@allocating
def enumerate_node(
    a: Matrix, core: Core, lp: Relaxation, pass_: Pass, best: Candidate
) -> tuple[bool, Candidate]:
    """Look for points above the floor, and count the work as nodes.

    Returns whether the node is settled, and the best point. It overwrites ``lp.value``.
    """
    (gap, most_nodes, floor), nodes, n = pass_, lp.counts[NODES], len(lp.cost)
    most_steps = _STEPS_PER_NODE * min(max(nodes, _LEAST_PATIENCE), most_nodes - nodes)
    reals, wholes, rows = np.empty((3, n)), np.zeros((2, n), np.int64), np.empty((len(lp.ray), 3))
    order, mending = np.empty(n, np.uint32), np.zeros(2 * n + 1)
    changes = Changes(reals[0], reals[1], reals[2], wholes[0], wholes[1], order, rows, mending)
    bound, steps, size, settled = _price_changes(a, core, lp, changes), 0, 256, False
    if np.isnan(bound):
        return False, best
    _price_lengths(a, core, lp, changes)
    room = bound - max(floor, cutoff(lp.counts[NODES], best, gap))
    allowed = max(-threshold(changes.key, 0.0, _FIRST_CHANGES), 1e-7)
    while steps < most_steps and not (settled or lp.interrupted[0]):
        allowed = min(allowed, room)
        low, high, chance = _set_keys(a, core, lp, changes, allowed)
        if chance > _NARROW:
            break
        sets = empty_sets(size)
        first, end, work = list_sets(changes, _group(a, core, lp, changes, allowed), allowed, sets)
        fill_buckets(sets, first, high - low, allowed)
        steps, one, other = steps + work + n, 0, size
        while other < end and steps < most_steps:
            one, other, work = next_pair(sets, (one, other, end), (low, high, min(allowed, room)))
            steps += work
            if other < end:
                _set_point(a, core, lp, sets, (one - 1, other))
                found = candidate(a, core, lp)
                best = found if found.value > best.value else best
                room = bound - max(floor, cutoff(lp.counts[NODES], best, gap))
                steps += _STEPS_PER_CANDIDATE
        whole = first < size and end < 2 * size and other == end
        settled = room < 0 or (whole and allowed >= room)
        if not whole and size == _LONGEST_LIST:
            break
        allowed *= _WIDENING if whole else 1.0
        size = min(4 * size, _LONGEST_LIST) if 4 * max(first, end - size) > size else size
    lp.counts[NODES] += steps // _STEPS_PER_NODE
    return settled, best


@routine
def _price_changes(a: Matrix, core: Core, lp: Relaxation, changes: Changes) -> float:
    """Set the losses and the rows, and return the bound. The keys are left as minus the losses.

    A row with one free column is only a bound on it, so its dual is left with that column. The
    bound is NaN if a continuous column is more than the priced slack of one row.
    """
    n, bound = len(lp.cost), 0.0
    clear_ray(lp)
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        for entry in range(a.start[j], a.start[j + 1]):
            lp.ray[a.other[entry]] += 1
        if core.priority[j] == NEVER and (a.start[j + 1] - a.start[j] > 1 or lp.cost[j] > 0):
            bound = np.nan
    for row in range(len(lp.ray)):
        dual = lp.reduced[n + row] if lp.ray[row] > 1 and lp.place[n + row] >= 0 else 0.0
        lp.ray[row] = changes.rows[row, 2] = dual
        bound += max(dual * lp.lower[n + row], dual * lp.upper[n + row])
    for j in range(n):
        reduced = lp.cost[j] - dot_column(a, j, lp.ray)
        bound += max(reduced * lp.lower[j], reduced * lp.upper[j])
        # The point that the changes start from.
        lp.alpha[j] = lp.upper[j] if reduced > 0 and core.priority[j] != NEVER else lp.lower[j]
        changes.loss[j] = abs(reduced) if core.priority[j] != NEVER else max(-reduced, 0.0)
        changes.loss[j] = changes.loss[j] if lp.lower[j] < lp.upper[j] else np.inf
        changes.key[j] = -changes.loss[j]
    for row in range(len(lp.ray)):
        total = dot_column(a, n + row, lp.alpha)
        changes.rows[row, 0] = lp.lower[n + row] - total
        changes.rows[row, 1] = lp.upper[n + row] - total
    return bound


@routine
def _price_lengths(a: Matrix, core: Core, lp: Relaxation, changes: Changes) -> None:
    """Set ``length`` and ``mending``. A set that adds three items needs three others to go."""
    n, longest, most = len(lp.cost), -1, 0
    for row in range(len(lp.ray)):
        entries, counts = range(a.start[n + row], a.start[n + row + 1]), True
        for entry in entries:
            counts &= a.value[entry] == 1 and core.priority[a.other[entry]] != NEVER
        if counts and len(entries) > most:
            longest, most = row, len(entries)
    if longest < 0:
        return
    for entry in range(a.start[n + longest], a.start[n + longest + 1]):
        changes.length[a.other[entry]] = 1 - 2 * lp.alpha[a.other[entry]]
    for side in range(2):
        sign, cheapest = 2 * side - 1, lp.ratios[:_MENDING_CHANGES]
        for c in range(len(cheapest)):
            cheapest[c] = np.inf
        for j in range(n):
            loss = changes.loss[j] if changes.length[j] == -sign else np.inf
            for c in range(len(cheapest)):
                cheapest[c], loss = min(cheapest[c], loss), max(cheapest[c], loss)
        total, first = 0.0, int(np.floor(sign * changes.rows[longest, side] + 1e-8)) + 1
        for added in range(first, n + 1):
            total += cheapest[min(added - first, len(cheapest) - 1)]
            if added >= -n:
                changes.mending[n + sign * added] = total


@routine
def _set_keys(
    a: Matrix, core: Core, lp: Relaxation, changes: Changes, allowed: float
) -> tuple[float, float, float]:
    """Set each column's key. Returns the range of a feasible set's key, and the chance of that."""
    n, low, high, chance = len(lp.cost), -0.01, 0.01, 1.0
    for row in range(len(lp.ray)):
        lower, upper = changes.rows[row, 0] - 1e-8, changes.rows[row, 1] + 1e-8
        for entry in range(a.start[n + row], a.start[n + row + 1]):
            j = a.other[entry]
            if core.priority[j] == NEVER:
                most = allowed / changes.loss[j] if 0 < changes.loss[j] < np.inf else np.inf
                reach = a.value[entry] * min(lp.upper[j] - lp.lower[j], most)
                lower, upper = lower - max(reach, 0.0), upper - min(reach, 0.0)
        lp.ray[row] = 0.0
        if upper - lower < 2 * _NARROW:
            # Weights that differ keep one row's excess from cancelling another's lack.
            lp.ray[row] = (2 + np.sin(row * row + 1.0)) / (upper - lower + 1e-7)
            low, high = low + lp.ray[row] * lower, high + lp.ray[row] * upper
            chance *= min(upper - lower + core.grain[row], 1.0)
    for j in range(n):
        changes.key[j] = dot_column(a, j, lp.ray) * (1 - 2 * lp.alpha[j])
    return low, high, chance


@routine
def _group(a: Matrix, core: Core, lp: Relaxation, changes: Changes, allowed: float) -> int:
    """Put the columns that may change into groups, by the first rows that fit, and count them."""
    n, count, open_ = len(lp.cost), 0, 0
    for j in range(n):
        changes.group[j], changes.amount[j] = -1, 0.0
        open_ += int(changes.loss[j] <= allowed)
    for row in range(len(lp.ray)):
        entries, size, apart = range(a.start[n + row], a.start[n + row + 1]), 0, True
        for entry in entries:
            j = a.other[entry]
            size += int(changes.loss[j] <= allowed)
            apart &= changes.group[j] < 0 and core.priority[j] != NEVER
        if apart and 5 * size <= open_:  # A large group would make one list far the longer.
            for entry in entries:
                j = a.other[entry]
                if changes.loss[j] <= allowed:
                    changes.group[j], changes.amount[j] = (
                        row,
                        a.value[entry] * (1 - 2 * lp.alpha[j]),
                    )
                    changes.order[count], count = j, count + 1
    for j in range(n):
        if changes.loss[j] <= allowed and changes.group[j] < 0 and core.priority[j] != NEVER:
            changes.order[count], count = j, count + 1
    return count


@routine
def _set_point(a: Matrix, core: Core, lp: Relaxation, sets: Sets, pair: tuple[int, int]) -> None:
    """Put in ``lp.value`` the point after these two sets, with the least slack that it needs."""
    n = len(lp.cost)
    for j in range(n):
        lp.value[j] = lp.alpha[j]
    for last in pair:
        s = np.uint32(last)
        while sets.earlier[s] != s:
            lp.value[sets.column[s]], s = 1 - lp.value[sets.column[s]], sets.earlier[s]
    for j in range(n):
        if core.priority[j] == NEVER and a.start[j] < a.start[j + 1]:
            row, coefficient = n + a.other[a.start[j]], a.value[a.start[j]]
            side = lp.lower[row] if coefficient > 0 else lp.upper[row]
            lacking = (side - dot_column(a, row, lp.value)) / coefficient
            lp.value[j] = min(lp.value[j] + max(lacking, 0.0), lp.upper[j])
