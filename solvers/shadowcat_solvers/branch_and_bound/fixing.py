"""Fixes columns that can take only one value in any point better than the incumbent."""

from shadowcat_solvers.compiled import Ints, routine

from .model import NEVER
from .relaxation import FREE, HELD, Matrix, Relaxation, add_column, fix

_MARGIN = 1e-7
_MOST_SWEEPS = 4


@routine
def fix_by_reduced_cost(lp: Relaxation, priority: Ints, room: float) -> None:
    """Fix each column whose other value would lower the bound by more than ``room``."""
    kept = 0
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        if abs(lp.reduced[j]) > room + 1e-12 and priority[j] != NEVER:
            fix(lp, j, 1.0 if lp.reduced[j] > 0 else 0.0)
        else:
            lp.free[kept] = j
            kept += 1
    lp.counts[FREE] = kept


@routine
def propagate(a: Matrix, lp: Relaxation, priority: Ints) -> bool:
    """Fix each column whose other value would put a row out of reach; False if one already is."""
    n, m = len(lp.cost), len(lp.ray)
    # How much each row could still rise from its least, and fall from its most, within bounds.
    rise, fall = lp.ray, lp.ratios
    for row in range(m):
        rise[row], fall[row] = lp.upper[n + row] + _MARGIN, _MARGIN - lp.lower[n + row]
    for h in range(lp.counts[HELD]):
        add_column(a, lp.held[h], -lp.lower[lp.held[h]], rise, 0)
        add_column(a, lp.held[h], lp.lower[lp.held[h]], fall, 0)
    for f in range(lp.counts[FREE]):
        j = lp.free[f]
        for entry in range(a.start[j], a.start[j + 1]):
            low, high = a.value[entry] * lp.lower[j], a.value[entry] * lp.upper[j]
            rise[a.other[entry]] -= min(low, high)
            fall[a.other[entry]] += max(low, high)

    for _ in range(_MOST_SWEEPS):
        kept, free = 0, lp.counts[FREE]
        for f in range(free):
            j = lp.free[f]
            to_zero = to_one = False
            for entry in range(a.start[j], a.start[j + 1]):
                value, row = a.value[entry], a.other[entry]
                to_zero |= (value > rise[row]) | (-value > fall[row])
                to_one |= (value > fall[row]) | (-value > rise[row])
            if not (priority[j] != NEVER and (to_zero or to_one)):
                lp.free[kept] = j
                kept += 1
                continue
            fix(lp, j, 1.0 if to_one else 0.0)
            for entry in range(a.start[j], a.start[j + 1]):
                value, row = a.value[entry], a.other[entry]
                rise[row] -= value * lp.lower[j] - min(value, 0.0)
                fall[row] -= max(value, 0.0) - value * lp.lower[j]
        lp.counts[FREE] = kept
        if kept == free:
            break
    reachable = True
    for row in range(m):
        reachable &= (rise[row] >= 0) & (fall[row] >= 0)
    return reachable
