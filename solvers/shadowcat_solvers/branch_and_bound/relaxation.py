"""The linear relaxation: its rows, its basis and the values of its variables.

The variables are the n columns, then the m rows' totals. Each has finite bounds.
"""

from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, allocating, inlined, routine

FEASIBLE = 1e-9  # How far a variable may pass a bound.
WHOLE = 1e-8  # How far from a whole number a value may be and count as one.
CANDIDATES = 6  # How many violated variables are weighed for one pivot.
LARGEST_BASIS = 2600  # With more tight rows, a dense inverse loses to a general engine.

# Places in `Relaxation.counts`.
TIGHT, FREE, HELD, NODES = range(4)


class Matrix(NamedTuple):
    """The scaled coefficients as lists: of column j at j, and of row i at n + i."""

    start: Indices
    other: Indices  # The row of a column's entry, or the column of a row's.
    value: Floats


class Relaxation(NamedTuple):
    """The state of the dual simplex at one node, in arrays that are changed in place.

    A row is *tight* if its total is non-basic, and so stands at a bound. The basis is the square
    part of the matrix in the tight rows and the basic columns.
    """

    interrupted: Bools  # One flag, which another thread may set to end the search.
    counts: Ints
    cost: Floats
    lower: Floats
    upper: Floats
    value: Floats
    reduced: Floats  # A column's reduced cost; a row's dual value.
    totals: Floats  # Each row's, then the objective's, at the columns' present values.
    free: Indices  # The columns not fixed.
    held: Indices  # The columns fixed above zero.
    basic: Indices  # As many columns as there are tight rows.
    tight: Indices
    place: Ints  # Where a variable stands in `basic` or `tight`, or -1.
    inverse: Floats  # Of the tight rows' basic columns; indexed [basic, tight].
    lengths: Floats  # Of each variable's edge, squared, when it was last computed.
    # Scratch space.
    alpha: Floats
    ray: Floats
    edges: Floats
    ratios: Floats
    queue: Indices


@allocating
def workspace(n: int, m: int, interrupted: Bools) -> Relaxation:
    """Arrays for a relaxation of n columns and m rows, with nothing in them yet."""
    size, both = min(m, n, LARGEST_BASIS), n + m + CANDIDATES
    reals, places = np.empty((10, both)), np.empty((5, both), np.uint32)
    squares = np.empty((size + CANDIDATES + 1, size))
    return Relaxation(
        interrupted=interrupted,
        counts=np.zeros(4, np.int64),
        cost=reals[0, :n],
        lower=reals[1, : n + m],
        upper=reals[2, : n + m],
        value=reals[3, : n + m],
        reduced=reals[4, : n + m],
        totals=reals[5, : m + 1],
        free=places[0, :n],
        held=places[1, :n],
        basic=places[2, :size],
        tight=places[3, :size],
        place=np.empty(n + m, np.int64),
        inverse=squares[:size],
        lengths=reals[9],
        alpha=reals[6, : n + m],
        ray=reals[7, :m],
        edges=squares[size:],
        ratios=reals[8],
        queue=places[4],
    )


@inlined
def add_column(a: Matrix, column: int, amount: float, totals: Floats, offset: int) -> None:
    for entry in range(a.start[column], a.start[column + 1]):
        totals[np.uint32(offset + a.other[entry])] += amount * a.value[entry]


@inlined
def dot_column(a: Matrix, column: int, weights: Floats) -> float:
    total = 0.0
    for entry in range(a.start[column], a.start[column + 1]):
        total += a.value[entry] * weights[a.other[entry]]
    return total


@inlined
def shift(a: Matrix, lp: Relaxation, column: int, amount: float) -> None:
    """Bring the totals up to date with this change in a column's value."""
    if amount != 0:
        add_column(a, column, amount, lp.totals, 0)
        lp.totals[len(lp.ray)] += amount * lp.cost[column]


@inlined
def fix(lp: Relaxation, column: int, value: float) -> None:
    """Fix a column, which the caller takes off the free list."""
    lp.lower[column] = lp.upper[column] = value
    if value != 0:
        lp.held[lp.counts[HELD]] = column
        lp.counts[HELD] += 1


@routine
def combine(a: Matrix, lp: Relaxation, extra: int) -> None:
    """Set ``alpha`` to minus the free columns' coefficients, summed over rows by ``ray``.

    ``ray`` is zero outside the tight rows and the row ``extra``, if that is not -1.
    """
    n, k, free = len(lp.cost), lp.counts[TIGHT], lp.counts[FREE]
    by_row = 0
    for t in range(k + (extra >= 0)):
        row = lp.tight[t] if t < k else extra
        if lp.ray[row] != 0:
            by_row += len(range(a.start[n + row], a.start[n + row + 1]))
    # Deep in the search few columns are free; at the root few rows take part.
    if 2 * free * a.start[n] < by_row * n:
        for f in range(free):
            lp.alpha[lp.free[f]] = -dot_column(a, lp.free[f], lp.ray)
        return
    for j in range(n):
        lp.alpha[j] = 0.0
    for t in range(k + (extra >= 0)):
        row = lp.tight[t] if t < k else extra
        if lp.ray[row] != 0:
            add_column(a, n + row, -lp.ray[row], lp.alpha, 0)


@inlined
def clear_ray(lp: Relaxation) -> None:
    for row in range(len(lp.ray)):
        lp.ray[row] = 0.0
