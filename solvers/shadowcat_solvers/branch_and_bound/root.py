"""The relaxation of a whole round, by sifting: solve it on a core, price the other columns, and
take in the best of them until none would help.
"""

from typing import NamedTuple

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, allocating, routine
from shadowcat_solvers.program import Round

from .blocks import ALTERNATIVES, FIRST, LEADER
from .core import IN, OUT, Core, extract
from .incumbent import LEAST_GAIN, Candidate, candidate
from .model import Model
from .pricing import LOWEST, price_all, row_range, threshold
from .relaxation import FEASIBLE, TIGHT, Relaxation
from .simplex import relax

_SPARE = 24  # The columns at 0 that a core begins with, and the first number that join it.
_LARGE_BASIS = 100  # Past this, a smaller core is worth the further rounds of pricing.
_FAR = 1e4  # How far the duals follow a proof that a core is infeasible.

# A saved basis, and a point's columns and values. The basis lists the number of tight rows, the
# basic columns, those rows, and then the columns of the next core.
Start = tuple[Indices, Ints, Floats]


class Root(NamedTuple):
    """What the relaxation of a round has shown."""

    bound: float  # -inf if the round is infeasible, and NaN if the simplex failed.
    margins: Floats
    basis: Indices
    best: Candidate
    scale: float  # About the size of the objective.


@routine
def unit_of(model: Model, round_: Round) -> float:
    """The objective's unit, or 0 if bounds cross.

    It is the largest gain, since beside a huge penalty all gains would look like noise.
    """
    gain, penalty, crossed = 0.0, 1e-300, False
    for j in range(len(round_.objective)):
        gain, penalty = max(gain, round_.objective[j]), max(penalty, -round_.objective[j])
    for j in range(len(round_.objective)):
        crossed |= round_.lower[j] > round_.upper[j]
    for row in range(len(model.inner)):
        lower, upper = row_range(model, round_, row)
        crossed |= lower > upper + FEASIBLE
    return 0.0 if crossed else max(gain, 1e-5 * penalty)


@allocating
def solve_root(model: Model, round_: Round, unit: float, start: Start, interrupted: Bools) -> Root:
    """Its best point is the start or the rounded optimum, if either is feasible."""
    n, (basis, columns, values) = len(round_.lower), start
    parts, margins, space = np.empty(n, np.uint32), np.empty(n), np.empty(2 * n)
    if not _fits(basis, n, len(model.inner)):
        basis = np.zeros(1, np.uint32)
    usable = _first_core(round_, start[1], basis, parts)
    best, joining, last = Candidate(columns, values, -np.inf, 0.0), _SPARE, -np.inf
    while True:
        a, core, lp = extract(model, round_, unit, parts, basis, interrupted)
        if usable:
            _set_point(core, lp, columns, values)
            best, usable = candidate(a, core, lp), False
        value = relax(a, lp, best.value + LEAST_GAIN)
        if np.isnan(value):
            return Root(value, margins, basis, best, 0.0)
        rows = np.empty(len(lp.ray), np.uint32)
        _duals(core, lp, n, value == -np.inf, rows, lp.ratios)
        bound = price_all(model, round_, unit, (rows, lp.ratios), margins, space)
        if bound <= max(value, best.value) + LEAST_GAIN or (
            value == -np.inf and bound < _least(round_, unit)
        ):
            break
        basis = _saved(core, lp, n, margins, np.inf)
        if not _take_in(model, parts, margins, joining, space, value == -np.inf):
            break
        # Columns leave only after progress, or the same ones could come and go for ever.
        if value > last + LEAST_GAIN and lp.counts[TIGHT] > _LARGE_BASIS:
            _leave_out(core, lp, parts, margins, threshold(margins, -LEAST_GAIN, _SPARE))
        else:
            joining += joining // 2
        last = max(last, value)
    if value == -np.inf:
        return Root(value, margins, basis, best, 0.0)
    scale = best.scale
    if value > best.value + LEAST_GAIN:
        rounded = candidate(a, core, lp)
        best, scale = rounded if rounded.value > best.value else best, rounded.scale
    basis = _saved(core, lp, n, margins, threshold(margins, -LEAST_GAIN, _SPARE))
    return Root(bound, margins, basis, best, scale)


@routine
def _fits(basis: Indices, n: int, m: int) -> bool:
    """False for the basis of another program."""
    k = int(basis[0]) if len(basis) else len(basis)
    fits = len(basis) > 2 * k
    for p in range(1, len(basis)):
        fits &= basis[p] < (m if k < p <= 2 * k else n)
    return fits


@routine
def _first_core(round_: Round, point: Ints, basis: Indices, parts: Indices) -> bool:
    """What is forced, the last core and the last point. False if that point cannot be used."""
    for j in range(len(parts)):
        parts[j] = IN if round_.lower[j] > 0 else OUT
    for p in range(1 + 2 * basis[0], len(basis)):
        parts[basis[p]] = IN
    for c in range(len(point)):
        if not (point[c - 1] if c else -1) < point[c] < len(parts):
            return False
        parts[point[c]] = IN
    return len(point) > 0


@routine
def _set_point(core: Core, lp: Relaxation, columns: Ints, values: Floats) -> None:
    """Put a point of the whole program, all of whose columns are in the core, in ``lp.value``."""
    c = 0
    for j in range(len(lp.cost)):
        chosen = c < len(columns) and core.origin[j] == columns[c]
        lp.value[j] = values[c] if chosen else 0.0
        c += int(chosen)


@routine
def _duals(
    core: Core, lp: Relaxation, n: int, infeasible: bool, rows: Indices, duals: Floats
) -> None:
    """Each of the core's rows, and its dual. For an infeasible core, they favour what mends it."""
    first, largest = len(lp.cost), 1e-300
    for row in range(len(rows)):
        largest = max(largest, abs(lp.ray[row]))
    for row in range(len(rows)):
        rows[row] = core.origin[first + row] - n
        duals[row] = lp.reduced[first + row] if lp.place[first + row] >= 0 else 0.0
        if infeasible:
            duals[row] += _FAR * lp.ray[row] / largest


@routine
def _least(round_: Round, unit: float) -> float:
    """Clearly less than any point is worth."""
    least = -1.0
    for j in range(len(round_.upper)):
        least += min(round_.objective[j], 0.0) * round_.upper[j] / unit
    return least * (1 + 1e-6)


@routine
def _take_in(
    model: Model, parts: Indices, margins: Floats, count: int, outside: Floats, infeasible: bool
) -> bool:
    """Add to the core about this many of the best columns outside it. False if none can help."""
    n, top = len(parts), -np.inf
    for j in range(n):
        outside[j] = margins[j] if parts[j] == OUT else -np.inf
        top = max(top, outside[j])
    if top < (LOWEST if infeasible else -LEAST_GAIN):
        return False
    least = threshold(outside[:n], top, count)
    for j in range(n):
        parts[j] = IN if outside[j] >= least else parts[j]
    for block in range(len(model.blocks)):
        if parts[model.blocks[block, LEADER]] == IN:  # A leader is no use without its best members.
            for j in model.lists[model.blocks[block, FIRST] : model.blocks[block, ALTERNATIVES]]:
                parts[j] = IN if margins[j] >= 0 else parts[j]
    return True


@routine
def _leave_out(core: Core, lp: Relaxation, parts: Indices, margins: Floats, least: float) -> None:
    """Take from the core the columns at 0 whose margin is below the least."""
    for j in range(len(lp.cost)):
        if margins[core.origin[j]] < least and lp.value[j] <= FEASIBLE and lp.lower[j] == 0:
            parts[core.origin[j]] = OUT


@allocating
def _saved(core: Core, lp: Relaxation, n: int, margins: Floats, least: float) -> Indices:
    """The basis in the program's own numbers, and the columns with at least this margin."""
    k, size = lp.counts[TIGHT], 0
    for j in range(n):
        size += int(margins[j] >= least)
    saved = np.empty(1 + 2 * k + size + 1, np.uint32)
    saved[0], at = k, 1 + 2 * k
    for p in range(k):
        saved[1 + p] = core.origin[lp.basic[p]]
        saved[1 + k + p] = core.origin[len(lp.cost) + lp.tight[p]] - n
    for j in range(n):
        saved[at] = j
        at += int(margins[j] >= least)
    return saved[:-1]
