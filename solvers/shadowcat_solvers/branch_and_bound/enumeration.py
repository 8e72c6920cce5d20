"""Solves a node that has an exact or narrow sum, by meeting in the middle (Horowitz and Sahni).

The relaxation can meet any total with a few fractions, so branching would have to find by chance
the one point in many thousands that meets it in whole columns. Instead, the free columns are dealt
into two halves. For each half, the sets of changes that cost little are listed, with a key that
sums what they do to the narrow rows. Only pairs whose keys fit are tried.
"""

from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Floats, Indices, allocating, routine

from .core import Core
from .incumbent import Candidate, Pass, candidate, cutoff
from .model import NEVER
from .relaxation import FREE, NODES, Matrix, Relaxation, clear_ray, dot_column

NARROW = 0.1  # The chance of meeting the rows by luck, below which this pays.
_WIDENING = 1.25  # Of the loss that is allowed. The lists then grow about threefold.
_LONGEST_LIST = 4**9  # 17 MB for the two.
_LEAST_PATIENCE = 4000  # The work of one try, in nodes; or as much as the round has had so far.
_STEPS_PER_NODE, _STEPS_PER_CANDIDATE = 200, 30


class _Sets(NamedTuple):
    """Sets of changes, in two lists. Each is an earlier set of its list, and one more column."""

    loss: Floats
    key: Floats
    earlier: Indices
    column: Indices
    chain: Indices  # The next set of the first list in the same bucket, plus 1.
    buckets: Indices


@routine
def has_narrow_sum(core: Core) -> bool:
    n, chance = len(core.origin) - len(core.grain), 1.0
    for row in range(len(core.grain)):
        chance *= (
            min(core.upper[n + row] - core.lower[n + row] + core.grain[row], 1.0)
            if core.grain[row] < 0.3
            else 1.0
        )
    return chance < NARROW


@allocating
def enumerate_node(
    a: Matrix, core: Core, lp: Relaxation, pass_: Pass, best: Candidate
) -> tuple[bool, Candidate]:
    """Look for points above the floor, and count the work as nodes.

    Returns whether the node is settled, and the best point. It overwrites ``lp.value``.
    """
    (gap, most_nodes, floor), nodes = pass_, lp.counts[NODES]
    most_steps = _STEPS_PER_NODE * min(max(nodes, _LEAST_PATIENCE), most_nodes - nodes)
    losses, keys = np.empty(len(lp.cost)), np.empty(len(lp.cost))
    bound, steps, size = _price_changes(a, core, lp, losses), 0, 256
    if np.isnan(bound):
        return False, best
    room = bound - max(floor, cutoff(lp, best.value, gap * best.scale))
    order = np.empty(lp.counts[FREE], np.uint32)
    order = order[: _by_falling_loss(core, lp, losses, room, order)]
    allowed = max(losses[order[-min(len(order), 20)]], 1e-7) if len(order) else room
    settled = False
    while steps < most_steps and not (settled or lp.interrupted[0]):
        allowed = min(allowed, room)
        low, high, chance = _set_keys(a, core, lp, losses, allowed, keys)
        if chance > NARROW:
            break
        reals, links = np.empty((2, 2 * size)), np.zeros((4, 2 * size), np.uint32)
        sets = _Sets(reals[0], reals[1], links[0], links[1], links[2], links[3])
        first = _list_sets(order[0::2], losses, keys, allowed, sets, size - size, size)
        end = _list_sets(order[1::2], losses, keys, allowed, sets, size, 2 * size)
        _fill_buckets(sets, first, high - low)
        steps, one, other = steps + first + end - size, 0, size
        while other < end and steps < most_steps:
            one, other, tried = _next_pair(sets, (one, other, end), (low, high, min(allowed, room)))
            steps += tried
            if other < end:
                _set_point(a, core, lp, sets, (one - 1, other))
                found = candidate(a, core, lp)
                best = found if found.value > best.value else best
                room = bound - max(floor, cutoff(lp, best.value, gap * best.scale))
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
def _price_changes(a: Matrix, core: Core, lp: Relaxation, losses: Floats) -> float:
    """Set ``lp.alpha`` to the reduced costs and ``losses`` to their sizes, and return the bound.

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
        lp.ray[row] = dual
        bound += max(dual * lp.lower[n + row], dual * lp.upper[n + row])
    for j in range(n):
        lp.alpha[j] = reduced = lp.cost[j] - dot_column(a, j, lp.ray)
        losses[j] = abs(reduced)
        bound += max(reduced * lp.lower[j], reduced * lp.upper[j])
    return bound


@routine
def _by_falling_loss(
    core: Core, lp: Relaxation, losses: Floats, room: float, order: Indices
) -> int:
    """List the binary columns that can change. With the dearest first, the lists grow late."""
    size = 0
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        if core.priority[j] != NEVER and losses[j] <= room:
            at, size = size, size + 1
            while at > 0 and losses[order[at - 1]] < losses[j]:
                order[at], at = order[at - 1], at - 1
            order[at] = j
    return size


@routine
def _unchanged(core: Core, lp: Relaxation, j: int) -> float:
    """A column's value in the point that the changes start from."""
    return float(lp.upper[j] if lp.alpha[j] > 0 and core.priority[j] != NEVER else lp.lower[j])


@routine
def _set_keys(
    a: Matrix, core: Core, lp: Relaxation, losses: Floats, allowed: float, keys: Floats
) -> tuple[float, float, float]:
    """Set each column's key. Returns the range of a feasible set's key, and the chance of that."""
    n, low, high, chance = len(lp.cost), 0.0, 0.0, 1.0
    for row in range(len(lp.ray)):
        lower, upper = lp.lower[n + row] - 1e-8, lp.upper[n + row] + 1e-8
        for entry in range(a.start[n + row], a.start[n + row + 1]):
            j = a.other[entry]
            if core.priority[j] == NEVER:
                most = allowed / losses[j] if lp.alpha[j] < 0 else np.inf
                reach = a.value[entry] * min(lp.upper[j] - lp.lower[j], most)
                lower, upper = lower - max(reach, 0.0), upper - min(reach, 0.0)
        lp.ray[row] = 0.0
        if upper - lower < 2 * NARROW:
            # Weights that differ keep one row's excess from cancelling another's lack.
            lp.ray[row] = (2 + np.sin(row * row + 1.0)) / (upper - lower + 1e-7)
            low, high = low + lp.ray[row] * lower, high + lp.ray[row] * upper
            chance *= min(upper - lower + core.grain[row], 1.0)
    for j in range(n):
        key, value = dot_column(a, j, lp.ray), _unchanged(core, lp, j)
        keys[j], low, high = -key if value else key, low - key * value, high - key * value
    return low - 0.01, high + 0.01, chance


@routine
def _list_sets(
    columns: Indices,
    losses: Floats,
    keys: Floats,
    allowed: float,
    sets: _Sets,
    first: int,
    end: int,
) -> int:
    """List the sets that lose no more than is allowed, from ``first`` to the place returned."""
    sets.loss[first], sets.key[first], size = 0.0, 0.0, first + 1
    sets.earlier[first] = first
    for j in columns:
        for s in range(first, size if losses[j] <= allowed else first):
            if sets.loss[s] + losses[j] <= allowed and size < end:
                sets.loss[size], sets.key[size] = sets.loss[s] + losses[j], sets.key[s] + keys[j]
                sets.earlier[size], sets.column[size] = s, j
                size += 1
    return size


@routine
def _bucket(sets: _Sets, place: float) -> int:
    """Neighbouring places never share one."""
    whole = int(np.floor(place))
    return (whole + (whole >> 9) * 7918 + (whole >> 21) * 104728) & (len(sets.buckets) - 1)


@routine
def _fill_buckets(sets: _Sets, size: int, width: float) -> None:
    for s in range(size):
        bucket = _bucket(sets, sets.key[s] / width)
        sets.chain[s], sets.buckets[bucket] = sets.buckets[bucket], s + 1


@routine
def _next_pair(
    sets: _Sets, after: tuple[int, int, int], limits: tuple[float, float, float]
) -> tuple[int, int, int]:
    """The next pair that fits: its first set plus 1, and its second. And the steps taken."""
    (last, other, end), (low, high, allowed), steps = after, limits, 0
    while other < end:
        least = low - sets.key[other]
        for side in range(2):
            one = int(sets.buckets[_bucket(sets, np.floor(least / (high - low)) + side)]) + 0
            while one:
                s, steps = one - 1, steps + 1
                fits = 0 <= sets.key[s] - least <= high - low
                if not last and fits and sets.loss[s] + sets.loss[other] <= allowed:
                    return one, other, steps
                last, one = 0 if one == last else last, int(sets.chain[s]) + 0
        other += 1
    return 0, other, steps


@routine
def _set_point(a: Matrix, core: Core, lp: Relaxation, sets: _Sets, pair: tuple[int, int]) -> None:
    n = len(lp.cost)
    for j in range(n):
        lp.value[j] = _unchanged(core, lp, j)
    for s in pair:
        while sets.earlier[s] != s:
            lp.value[sets.column[s]], s = 1 - lp.value[sets.column[s]], int(sets.earlier[s]) + 0
    for j in range(n):
        if core.priority[j] == NEVER and a.start[j] < a.start[j + 1]:
            row, coefficient = n + a.other[a.start[j]], a.value[a.start[j]]
            side = lp.lower[row] if coefficient > 0 else lp.upper[row]
            lacking = (side - dot_column(a, row, lp.value)) / coefficient
            lp.value[j] = min(lp.value[j] + max(lacking, 0.0), lp.upper[j])
