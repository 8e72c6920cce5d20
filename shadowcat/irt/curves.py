"""The response models. Everything else is written in terms of ``curves`` and ``along``."""

import math

import numpy as np

from shadowcat.irt.elementary import exp
from shadowcat.irt.items import DICHOTOMOUS, GRADED, PARTIAL_CREDIT, Items
from shadowcat_solvers.compiled import Floats, Ints, allocating, inlined, kernel, routine

# Rows of the table that `curves` fills: a score's probability, and the first and second
# derivatives of its logarithm in z.
P, SLOPE, BEND = range(3)

_STEEPEST = 400.0  # Keeps every probability above zero.


@allocating
def curve_table(items: Items) -> Floats:
    return np.empty((3, items.intercepts.shape[1]))


@inlined
def project(items: Items, i: int, theta: Floats) -> float:
    z = 0.0
    for k in range(len(theta)):
        z += items.slopes[i, k] * theta[k]
    return z


@inlined
def _logistic(x: float) -> tuple[float, float]:
    """The logistic function and its complement, each accurate in its own tail."""
    odds_against = math.exp(-min(max(x, -_STEEPEST), _STEEPEST))
    p = 1 / (1 + odds_against)
    return p, odds_against * p


@inlined
def curves(items: Items, i: int, z: float, first: int, last: int, table: Floats) -> None:
    """Fill the table for at least the scores from ``first`` up to, but without, ``last``."""
    if items.form[i, 0] != DICHOTOMOUS:
        _polytomous(items, i, z, first, last, table)
        return
    lower, upper = items.asymptotes[i, 0], items.asymptotes[i, 1]
    s, t = _logistic(z + items.intercepts[i, 1])
    rise = (upper - lower) * s * t
    wrong, right = 1 - upper + (upper - lower) * t, lower + (upper - lower) * s
    down, up = -rise / wrong, rise / right
    table[P, 0], table[SLOPE, 0], table[BEND, 0] = wrong, down, down * (t - s - down)
    table[P, 1], table[SLOPE, 1], table[BEND, 1] = right, up, up * (t - s - up)


@routine
def _polytomous(items: Items, i: int, z: float, first: int, last: int, table: Floats) -> None:
    size = items.form[i, 1]
    if items.form[i, 0] == GRADED:
        s, t = _logistic(z + items.intercepts[i, first]) if first else (1.0, 0.0)
        for k in range(first, last):
            s_next, t_next = (
                _logistic(z + items.intercepts[i, k + 1]) if k + 1 < size else (0.0, 1.0)
            )
            # Equal to s - s_next, which would cancel in the tails.
            table[P, k] = s * t_next * items.scoring[i, k]
            table[SLOPE, k], table[BEND, k] = t - s_next, -s * t - s_next * t_next
            s, t = s_next, t_next
        return
    top, total, mean, variance = -np.inf, 0.0, 0.0, 0.0
    for k in range(size):
        table[P, k] = items.scoring[i, k] * z + items.intercepts[i, k]
        top = max(top, table[P, k])
    for k in range(size):
        table[P, k] = math.exp(max(table[P, k] - top, -_STEEPEST))
        total += table[P, k]
    for k in range(size):
        table[P, k] /= total
        mean += table[P, k] * items.scoring[i, k]
    for k in range(size):
        table[SLOPE, k] = items.scoring[i, k] - mean
        variance += table[P, k] * table[SLOPE, k] * table[SLOPE, k]
    for k in range(size):
        table[BEND, k] = -variance


@routine
def along(items: Items, i: int, z: Floats, count: int, chances: Floats) -> None:
    """Fill ``chances[score, p]`` for the first ``count`` values of z. It needs a spare row.

    These are the probabilities of ``curves`` again, in loops that vectorise.
    """
    size, lower, upper = items.form[i, 1], items.asymptotes[i, 0], items.asymptotes[i, 1]
    if items.form[i, 0] != PARTIAL_CREDIT:
        for p in range(count):
            chances[0, p] = 1.0
        for k in range(1, size):
            intercept = items.intercepts[i, k]
            width = items.scoring[i, k - 1] if size > 2 else 1.0
            for p in range(count):
                odds_against = exp(-min(max(z[p] + intercept, -_STEEPEST), _STEEPEST))
                s = (upper - lower) / (1 + odds_against)
                chances[k - 1, p] = 1 - upper + chances[k - 1, p] * odds_against * s * width
                chances[k, p] = lower + s
        return
    for p in range(count):
        chances[size, p] = -np.inf
    for k in range(size):
        scoring, intercept = items.scoring[i, k], items.intercepts[i, k]
        for p in range(count):
            chances[k, p] = scoring * z[p] + intercept
            chances[size, p] = max(chances[size, p], chances[k, p])
    for k in range(size):
        for p in range(count):
            chances[k, p] = exp(max(chances[k, p] - chances[size, p], -_STEEPEST))
    for p in range(count):
        chances[size, p] = 0.0
    for k in range(size):
        for p in range(count):
            chances[size, p] += chances[k, p]
    for k in range(size):
        for p in range(count):
            chances[k, p] /= chances[size, p]


@inlined
def weight(items: Items, i: int, z: float, table: Floats) -> float:
    """The w for which the item's information matrix is ``w a a'``. Fills the whole table."""
    curves(items, i, z, 0, items.form[i, 1], table)
    total = 0.0
    for k in range(items.form[i, 1]):
        total += table[P, k] * table[SLOPE, k] * table[SLOPE, k]
    return total


@kernel
def weights(items: Items, theta: Floats) -> Floats:
    table, result = curve_table(items), np.empty(len(items.form))
    for i in range(len(result)):
        result[i] = weight(items, i, project(items, i, theta), table)
    return result


@kernel
def probabilities(items: Items, theta: Floats) -> Floats:
    """Each item's probability of each score."""
    table = curve_table(items)
    result = np.zeros(items.intercepts.shape)
    for i in range(len(result)):
        curves(items, i, project(items, i, theta), 0, items.form[i, 1], table)
        for k in range(items.form[i, 1]):
            result[i, k] = table[P, k]
    return result


@kernel
def draw_scores(items: Items, theta: Floats, uniforms: Floats) -> Ints:
    """A score on every item, each decided by its own uniform number."""
    table = curve_table(items)
    scores = np.zeros(len(uniforms), np.int64)
    for i in range(len(scores)):
        curves(items, i, project(items, i, theta), 0, items.form[i, 1], table)
        below = 0.0
        for k in range(items.form[i, 1] - 1):
            below += table[P, k]
            scores[i] += uniforms[i] >= below
    return scores
