"""A *core* is the few columns of a round that can matter, with the rows that they could break.

The relaxation and the search work on a core, so their cost does not grow with the program. Every
other column is 0.
"""

from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, allocating, inlined, routine
from shadowcat_solvers.program import Round

from .bounds import price
from .inverse import factorise
from .model import NEVER, Model
from .pricing import row_range
from .relaxation import FREE, WHOLE, Matrix, Relaxation, fix, workspace

# A column's part in a core.
OUT, IN, AT_ONE = range(3)


class Core(NamedTuple):
    """The variables of a core, which are its columns and then its rows."""

    origin: Indices  # Each one's number in the whole program, where rows follow columns too.
    priority: Ints
    lower: Floats  # The bounds before any branch.
    upper: Floats
    counting: Indices  # The rows that are branched on.
    grain: Floats  # Of each row.


@allocating
def extract(
    model: Model, round_: Round, unit: float, parts: Indices, basis: Indices, interrupted: Bools
) -> tuple[Matrix, Core, Relaxation]:
    """The core of the columns whose part is not ``OUT``, priced from what it has of a basis."""
    n, m = len(parts), len(model.inner)
    origin, place = np.empty(n + m, np.uint32), np.zeros(n + m, np.int64)
    reach = np.zeros((m, 3))
    columns, rows, entries = _select(model, round_, parts, basis, (origin, place, reach))
    size = columns + rows
    indices, reals = np.empty(size + 2 + 2 * entries, np.uint32), np.empty((3, size))
    a = Matrix(indices[: size + 2], indices[size + 2 :], np.empty(2 * entries))
    lp, priority = workspace(columns, rows, interrupted), np.empty(size, np.int64)
    own, lower, upper, grain = origin[:size], reals[0], reals[1], reals[2, :rows]
    core = Core(own, priority, lower, upper, np.empty(rows, np.uint32), grain)
    _copy_entries(model, n, own[:columns], place, a)
    counting = core.counting[: _copy_bounds(model, round_, unit, parts, core, lp)]
    _start_from(basis, n, place, a, lp)
    return a, Core(own, priority, lower, upper, counting, grain), lp


@routine
def _select(
    model: Model, round_: Round, parts: Indices, basis: Indices, out: tuple[Indices, Ints, Floats]
) -> tuple[int, int, int]:
    """Count the core's columns, rows and entries, and list its variables in ``origin``.

    ``place`` gets each variable's number in the core, plus 1.
    """
    origin, place, reach = out  # A row's least and greatest total, and its free columns.
    n, columns = len(parts), 0
    for j in range(n):
        origin[columns] = j
        columns += int(parts[j] != OUT)
    for c in range(columns):
        j = origin[c]
        place[j] = c + 1
        lower, upper = _bounds(round_, parts, j)
        for entry in range(model.start[j], model.start[j + 1]):
            row, value = model.other[entry], model.value[entry]
            reach[row, 0] += min(value * lower, value * upper)
            reach[row, 1] += max(value * lower, value * upper)
            reach[row, 2] += lower < upper
            place[n + row] += 1
    for t in range(basis[0]):  # A row that is kept only for the sake of the basis.
        row = basis[1 + basis[0] + t]
        if reach[row, 2] > 0 and place[n + row] > 1:
            reach[row, 1] = np.inf
    size, entries = columns, 0
    for row in range(len(reach)):
        lower, upper = row_range(model, round_, row)
        counted = model.priority[n + row] != NEVER and reach[row, 2] > 1
        if reach[row, 0] < lower or reach[row, 1] > upper or counted:
            origin[size], size, entries = n + row, size + 1, entries + place[n + row]
            place[n + row] = size
        else:
            place[n + row] = 0
    return columns, size - columns, entries


@inlined
def _bounds(round_: Round, parts: Indices, j: int) -> tuple[float, float]:
    return 1.0 if parts[j] == AT_ONE else round_.lower[j], round_.upper[j]


@routine
def _copy_entries(model: Model, n: int, columns: Indices, place: Ints, a: Matrix) -> None:
    size, at = len(a.start) - 2, 0
    for variable in range(size + 2):
        a.start[variable] = 0
    for c in range(len(columns)):
        a.start[c] = at
        for entry in range(model.start[columns[c]], model.start[columns[c] + 1]):
            row = place[n + model.other[entry]]
            if row > 0:
                a.other[at], a.value[at] = row - 1 - len(columns), model.value[entry]
                a.start[row + 1] += 1
                at += 1
    # Until its row is filled, each row's next place stands one after that row's start.
    a.start[len(columns)] = a.start[len(columns) + 1] = at
    for variable in range(len(columns) + 2, size + 2):
        a.start[variable] += a.start[variable - 1]
    for c in range(len(columns)):
        for entry in range(a.start[c], a.start[c + 1]):
            after = len(columns) + a.other[entry] + 1
            a.other[a.start[after]], a.value[a.start[after]] = c, a.value[entry]
            a.start[after] += 1


@routine
def _copy_bounds(
    model: Model, round_: Round, unit: float, parts: Indices, core: Core, lp: Relaxation
) -> int:
    """Also the costs and priorities. Returns how many rows are branched on."""
    counting = 0
    for own in range(len(core.origin)):
        j = core.origin[own]
        core.priority[own], lp.lengths[own], lp.value[own] = model.priority[j], 1.0, 0.0
        if own < len(lp.cost):
            lower, upper = _bounds(round_, parts, j)
            lp.cost[own] = round_.objective[j] * (1 / unit)
            if lower < upper:
                lp.free[lp.counts[FREE]] = own
                lp.counts[FREE] += 1
            else:
                fix(lp, own, lower)
        else:
            lower, upper = row_range(model, round_, j - len(parts))
            core.grain[own - len(lp.cost)] = model.ranges[j - len(parts), 3]
            if model.priority[j] != NEVER and np.ceil(lower - WHOLE) <= upper + WHOLE:
                lower, upper = np.ceil(lower - WHOLE), np.floor(upper + WHOLE)
                core.counting[counting], counting = own, counting + 1
        core.lower[own] = lp.lower[own] = min(lower, upper)
        core.upper[own] = lp.upper[own] = upper
    return counting


@routine
def _start_from(basis: Indices, n: int, place: Ints, a: Matrix, lp: Relaxation) -> None:
    columns = rows = 0
    for b in range(basis[0]):
        if place[basis[1 + b]] and columns < len(lp.basic):
            lp.basic[columns] = place[basis[1 + b]] - 1
            columns += 1
    for t in range(basis[0]):
        own = place[n + basis[1 + basis[0] + t]]
        if own and rows < len(lp.tight):
            lp.tight[rows] = own - 1 - len(lp.cost)
            rows += 1
    factorise(a, lp, columns, rows)
    price(a, lp)
