"""The dense inverse of the tight rows, so that slack rows cost nothing."""

from shadowcat_solvers.compiled import Floats, inlined, routine

from .relaxation import CANDIDATES, TIGHT, Matrix, Relaxation

_SINGULAR = 1e-9
_LONG_ROW = 100  # So a pivot is at least a hundredth of the largest in its column.


@inlined
def add_multiple(target: Floats, i: int, amount: float, source: Floats, j: int, size: int) -> None:
    """Add a multiple of the source's row j to the target's row i."""
    if abs(amount) > 1e-13:
        for t in range(size):
            target[i, t] += amount * source[j, t]


@routine
def factorise(a: Matrix, lp: Relaxation, columns: int, rows: int) -> None:
    """Invert the basis by Gauss-Jordan in place, after dropping what no longer plays a part.

    It starts from this many basic columns and tight rows. A row with no free column goes, and
    with it a fixed column. So does any singular part.
    """
    n, w, spare = len(lp.cost), lp.inverse, lp.edges
    rows = _prune(a, lp, columns, rows)
    lp.place[:] = -1
    for t in range(rows):
        lp.place[n + lp.tight[t]] = t
        w[t, :columns] = 0.0
    for b in range(columns):
        for entry in range(a.start[lp.basic[b]], a.start[lp.basic[b] + 1]):
            t = lp.place[n + a.other[entry]]
            if t >= 0:
                w[t, b] = a.value[entry]
    for t in range(rows):
        lp.place[n + lp.tight[t]] = -1

    p = 0
    while p < min(rows, columns):
        # A short row leaves the most zeros, which later steps skip.
        best, pivot, merit = p, 0.0, 0.0
        for t in range(p, rows):
            if abs(w[t, p]) >= _SINGULAR:
                row = n + lp.tight[t]
                own = abs(w[t, p]) / min(a.start[row + 1] - a.start[row], _LONG_ROW)
                if own > merit:
                    best, pivot, merit = t, w[t, p], own
        if pivot == 0:
            columns -= 1
            lp.basic[p] = lp.basic[columns]
            for t in range(rows):
                w[t, p] = w[t, columns]
            continue
        # The tight rows have no order of their own, so the swap need not be undone.
        lp.tight[p], lp.tight[best] = lp.tight[best], lp.tight[p]
        w[best, p] = 1.0
        for b in range(columns):
            spare[0, b] = w[best, b] / pivot
        for b in range(columns):
            w[best, b] = w[p, b]
        w[p, :columns] = 0.0
        w[p, p] = -1.0
        for t in range(rows):
            amount = w[t, p]
            if amount != 0:
                w[t, p] = 0.0
                add_multiple(w, t, -amount, spare, 0, columns)
        lp.place[lp.basic[p]] = lp.place[n + lp.tight[p]] = p
        p += 1
    lp.counts[TIGHT] = p


@inlined
def _prune(a: Matrix, lp: Relaxation, basic: int, tight: int) -> int:
    """Move the free basic columns and the rows that hold a free column to the front."""
    n, columns, rows = len(lp.cost), 0, 0
    for p in range(basic):
        j = lp.basic[p]
        if lp.lower[j] < lp.upper[j]:
            lp.basic[p], lp.basic[columns] = lp.basic[columns], j
            columns += 1
    for p in range(tight):
        row = lp.tight[p]
        for entry in range(a.start[n + row], a.start[n + row + 1]):
            if lp.lower[a.other[entry]] < lp.upper[a.other[entry]]:
                lp.tight[rows] = row
                rows += 1
                break
    return rows


@routine
def exchange(a: Matrix, lp: Relaxation, leaving: int, entering: int, edge: int) -> None:
    """Update the basis and its inverse for one pivot.

    ``edges[edge]`` gives the leaving variable in terms of the tight rows, and ``alpha[entering]``
    is the pivot. A leaving row becomes tight; an entering row becomes slack.
    """
    n, k, w = len(lp.cost), lp.counts[TIGHT], lp.inverse
    pivot, rho = lp.alpha[entering], lp.edges

    # How each basic column moves when the entering variable does.
    moves = lp.edges[CANDIDATES]
    for b in range(k):
        moves[b] = 0.0 if entering < n else w[b, lp.place[entering]]
    if entering < n:
        for entry in range(a.start[entering], a.start[entering + 1]):
            t = lp.place[n + a.other[entry]]
            if t >= 0:
                for b in range(k):
                    moves[b] -= w[b, t] * a.value[entry]
    for b in range(k):
        add_multiple(w, b, -moves[b] / pivot, rho, edge, k)

    # An entering column takes a leaving one's place, and a leaving row an entering one's.
    p = lp.place[leaving] if leaving < n else k
    t = lp.place[entering] if entering >= n else k
    if entering < n:
        for other in range(k):
            w[p, other] = -rho[edge, other] / pivot
        lp.basic[p], lp.place[entering] = entering, p
    else:
        lp.place[entering] = -1
    if leaving >= n:
        for b in range(k):
            w[b, t] = moves[b] / pivot
        lp.tight[t], lp.place[leaving] = leaving - n, t
    else:
        lp.place[leaving] = -1

    if entering < n <= leaving:
        w[k, k] = 1 / pivot
        lp.counts[TIGHT] = k + 1
    elif leaving < n <= entering:
        _close_gap(lp, p, t)


@inlined
def _close_gap(lp: Relaxation, p: int, t: int) -> None:
    """Shrink the basis by moving its last column to place p and its last row to place t."""
    last, w = lp.counts[TIGHT] - 1, lp.inverse
    if p != last:
        for other in range(last + 1):
            w[p, other] = w[last, other]
        lp.basic[p] = lp.basic[last]
        lp.place[lp.basic[p]] = p
    if t != last:
        for b in range(last):
            w[b, t] = w[b, last]
        lp.tight[t] = lp.tight[last]
        lp.place[len(lp.cost) + lp.tight[t]] = t
    lp.counts[TIGHT] = last
