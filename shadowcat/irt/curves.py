"""The response models: each score's probability as a function of ``z = slopes @ theta``.

Each model is written once, as a loop over values of z that fills ``table[score, point]``. The
compiler makes two things of it. For many points it is a vectorised loop. For a ``single`` point the
loop vanishes, and the next two columns take the derivatives.
"""

import math
from typing import cast

import numpy as np

from shadowcat.irt.elementary import exp
from shadowcat.irt.items import DICHOTOMOUS, GRADED, Items
from shadowcat.irt.matrices import combine
from shadowcat_solvers.compiled import Floats, Ints, allocating, inlined, kernel, routine

# The columns for a single point: a score's probability, and the first and second derivatives of
# its logarithm in z.
P, D1, D2 = range(3)
# The rows after those of the scores: working space, and the values of z.
_SPARE, Z = -2, -1
# For a constant that is a plain int, numba would compile each function once more.
ALL_SCORES = cast(int, np.int64(-1))

LARGEST_LOGIT = 400.0  # Keeps every probability above zero.


@allocating
def curve_table(items: Items) -> Floats:
    """An empty table for ``curves``. One for ``curves_at_points`` has a column for each point."""
    return np.empty((items.intercepts.shape[1] + 2, 3))


@inlined
def project(items: Items, i: int, theta: Floats) -> float:
    """Item i's z at this ability."""
    z = 0.0
    for k in range(len(theta)):
        z += items.slopes[i, k] * theta[k]
    return z


@inlined
def curves(items: Items, i: int, z: float, score: int, table: Floats) -> None:
    """Fill the columns P, D1 and D2 for item i: for this score at least, or for ``ALL_SCORES``."""
    table[Z, 0] = z
    if items.form[i, 0] == DICHOTOMOUS:
        _dichotomous(items, i, table, 1, True)
    else:
        _polytomous(items, i, score, table, 1, True)


@routine
def curves_at_points(items: Items, i: int, score: int, table: Floats, count: int) -> None:
    """As ``curves``, for P alone, at ``count`` values of ``table[Z]``, which are used up."""
    if items.form[i, 0] == DICHOTOMOUS:
        _dichotomous(items, i, table, count, False)
    else:
        _polytomous(items, i, score, table, count, False)


@inlined
def logistic(x: float, single: bool) -> tuple[float, float]:
    """The logistic function and its complement, each accurate in its own tail."""
    x = -min(max(x, -LARGEST_LOGIT), LARGEST_LOGIT)
    odds_against = math.exp(x) if single else exp(x)
    p = 1 / (1 + odds_against)
    return p, odds_against * p


@inlined
def _dichotomous(items: Items, i: int, table: Floats, count: int, single: bool) -> None:
    """The logistic models: P(1) = lower + (upper - lower) logistic(z + d)."""
    lower, upper, intercept = items.asymptotes[i, 0], items.asymptotes[i, 1], items.intercepts[i, 1]
    for p in range(count):
        s, t = logistic(table[Z, p] + intercept, single)
        wrong, right = 1 - upper + (upper - lower) * t, lower + (upper - lower) * s
        table[0, p], table[1, p] = wrong, right
        if single:
            rise = (upper - lower) * s * t
            down, up = -rise / wrong, rise / right
            table[0, D1], table[0, D2] = down, down * (t - s - down)
            table[1, D1], table[1, D2] = up, up * (t - s - up)


@routine
def _polytomous(items: Items, i: int, score: int, table: Floats, count: int, single: bool) -> None:
    if items.form[i, 0] == GRADED:
        _graded(items, i, score, table, count, single)
    else:
        _partial_credit(items, i, score, table, count, single)


@inlined
def _graded(items: Items, i: int, score: int, table: Floats, count: int, single: bool) -> None:
    """The graded response model: P(score >= k) = s_k = logistic(z + d_k).

    The difference ``s_k - s_(k+1)`` would cancel in the tails, so P(k) is computed as the product
    ``s_k (1 - s_(k+1)) (1 - exp(d_(k+1) - d_k))``.
    """
    size = items.form[i, 1]
    first, last = (0, size) if score == ALL_SCORES else (score, score + 1)
    s = t = 0.0
    for k in range(first - 1, last):
        for p in range(count):
            s_next, t_next = (1.0, 0.0) if k < 0 else (0.0, 1.0)
            if 0 <= k < size - 1:
                s_next, t_next = logistic(table[Z, p] + items.intercepts[i, k + 1], single)
            if k >= first:
                table[k, p] = (s if single else table[k, p]) * t_next * items.scoring[i, k]
                if single:
                    table[k, D1], table[k, D2] = t - s_next, -s * t - s_next * t_next
            if single:
                s, t = s_next, t_next
            else:
                table[k + 1, p] = s_next


@inlined
def _partial_credit(
    items: Items, i: int, score: int, table: Floats, count: int, single: bool
) -> None:
    """The partial credit and nominal models: P(k) is proportional to exp(scoring_k z + d_k)."""
    size = items.form[i, 1]
    for p in range(count):
        table[_SPARE, p] = -np.inf  # The largest exponent, which is taken out of all.
    for k in range(size):
        scoring, intercept = items.scoring[i, k], items.intercepts[i, k]
        for p in range(count):
            table[k, p] = scoring * table[Z, p] + intercept
            table[_SPARE, p] = max(table[_SPARE, p], table[k, p])
    for k in range(size):
        for p in range(count):
            x = max(table[k, p] - table[_SPARE, p], -LARGEST_LOGIT)
            table[k, p] = math.exp(x) if single else exp(x)
            table[Z, p] = table[k, p] + (table[Z, p] if k else 0.0)  # From here on, the total.
    mean = variance = 0.0
    for k in range(size):
        for p in range(count if single or score in (k, ALL_SCORES) else 0):
            table[k, p] /= table[Z, p]
        mean += table[k, P] * items.scoring[i, k]
    for k in range(size if single else 0):
        table[k, D1] = items.scoring[i, k] - mean
        variance += table[k, P] * table[k, D1] * table[k, D1]
    for k in range(size if single else 0):
        table[k, D2] = -variance


@inlined
def weight(items: Items, i: int, z: float, table: Floats) -> float:
    """The w for which the item's information matrix is ``w a a'``. Fills the whole table."""
    curves(items, i, z, ALL_SCORES, table)
    # With two scores outside the loop, a dichotomous item's numbers stay in registers.
    total: float = table[1, P] * table[1, D1] ** 2 + table[0, P] * table[0, D1] ** 2
    for k in range(2, items.form[i, 1]):
        total += table[k, P] * table[k, D1] ** 2
    return total


@kernel
def probabilities(items: Items, theta: Floats) -> Floats:
    """Each item's probability of each score."""
    table = curve_table(items)
    result = np.zeros(items.intercepts.shape)
    for i in range(len(result)):
        curves(items, i, project(items, i, theta), ALL_SCORES, table)
        for k in range(items.form[i, 1]):
            result[i, k] = table[k, P]
    return result


def draw_scores(items: Items, abilities: Floats, uniforms: Floats) -> Ints:
    """A score on every item, each decided by its own uniform number.

    The arrays are one examinee's, or have a row for each of several.
    """
    scores, size = np.zeros(uniforms.shape, np.int64), len(items.form)
    points = abilities.reshape(-1, items.dimensions).T.copy()
    _draw(items, points, uniforms.reshape(-1, size), scores.reshape(-1, size))
    return scores


@kernel
def _draw(items: Items, points: Floats, uniforms: Floats, scores: Ints) -> None:
    table = np.empty((items.intercepts.shape[1] + 2, len(scores)))
    for i in range(len(items.form)):
        combine(0.0, items.slopes[i], points, 0, table[Z])
        curves_at_points(items, i, ALL_SCORES, table, len(scores))
        for p in range(len(scores)):
            below, score = 0.0, 0
            for k in range(items.form[i, 1] - 1):
                below += table[k, p]
                score += uniforms[p, i] >= below
            scores[p, i] = score
