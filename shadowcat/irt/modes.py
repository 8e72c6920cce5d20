"""The highest point of the likelihood times a penalty: MAP, maximum and weighted likelihood."""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.irt.curves import BEND, SLOPE, P, curve_table, curves, project, weight
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import (
    Responses,
    fill_information,
    log_likelihood,
    log_likelihoods_in,
)
from shadowcat.irt.matrices import add_outer, cholesky, invert, quadratic, solve
from shadowcat_solvers.compiled import Floats, allocating, inlined, kernel, routine

# In the scale's SDs: where the fences stand, their slope, and the longest step.
FENCE, _FENCE_SLOPE, _LONGEST_STEP = 5.0, 10.0, 1.5
_SCAN_POINTS = 16
_CONVERGED = 1e-7
_LAST_STEP = 1e-4  # A true Newton step leaves an error of about its own square.


class Penalty(NamedTuple):
    """A normal prior, and optionally fences and Warm's weight. ``sd`` sets the scale."""

    mean: Floats
    precision: Floats
    sd: Floats
    fenced: bool
    weighted: bool


class _Work(NamedTuple):
    """Room for a climb, so that its steps allocate nothing."""

    table: Floats
    root: Floats
    observed: Floats
    concave: Floats
    vectors: Floats


@kernel
def mode(items: Items, responses: Responses, penalty: Penalty) -> tuple[Floats, Floats, bool]:
    """The mode, the inverse of the information there, and whether it is only the fences' doing."""
    best, highest = penalty.mean.copy(), -np.inf
    work = _work(items, len(best))
    starts = _starts(items, responses, penalty, work)
    for s in range(len(starts)):
        theta = starts[s].copy()
        height = _ascend(items, responses, penalty, theta, work)
        if height > highest:
            best, highest = theta, height
    table, size = work.table, len(best) if penalty.fenced else 0
    for trial in range(2 * size if size > 1 else 0):
        # Without a prior, a higher peak can lie at the far end of a single dimension.
        theta, k = best.copy(), trial // 2
        theta[k] = penalty.mean[k] + (FENCE - 1) * penalty.sd[k] * (trial % 2 * 2 - 1)
        if not penalty.weighted and _height(items, responses, penalty, theta, table) > highest - 4:
            height = _ascend(items, responses, penalty, theta, work)
            if height > highest + 1e-6:
                best, highest = theta, height
    covariance = np.empty(work.root.shape)
    _information_root(items, responses, penalty, best, work)
    invert(work.root, covariance)
    held = False
    for k in range(size):
        held |= abs(_fences(penalty, best, k)[1]) * covariance[k, k] > 0.01 * penalty.sd[k]
    for trial in range(0 if penalty.weighted else 2 * size):
        # With guessing, the likelihood can rise again far beyond a fence.
        theta = best.copy()
        theta[trial // 2] += 100 * penalty.sd[trial // 2] * (trial % 2 * 2 - 1)
        held |= log_likelihood(items, responses, theta, table) > highest + 1e-6
    return best, covariance, held


@allocating
def _starts(items: Items, responses: Responses, penalty: Penalty, work: _Work) -> Floats:
    """The mean; or, as guessing allows several modes, each peak on a line from low to high."""
    size, concave = len(penalty.mean), not penalty.weighted
    for i in responses.items:
        concave &= items.asymptotes[i, 1] - items.asymptotes[i, 0] == 1
    count = 1 if concave or len(responses.items) == 0 else _SCAN_POINTS
    line, columns = np.empty((count, size)), np.empty((size, count))
    for p in range(count):
        for k in range(size):
            offset = (p - (count - 1) / 2) * 0.55 * penalty.sd[k]
            line[p, k] = columns[k, p] = penalty.mean[k] + offset
    if count == 1:
        return line
    heights = log_likelihoods_in(items, responses, columns)
    return line[: _keep_peaks(items, responses, penalty, line, heights, work)]


@routine
def _keep_peaks(
    items: Items, responses: Responses, penalty: Penalty, line: Floats, heights: Floats, work: _Work
) -> int:
    """Penalise the heights, move the points that are peaks to the front, and count them."""
    count, size = line.shape
    for p in range(count):
        heights[p] += _penalised(penalty, line[p])
        heights[p] += _jeffreys(items, responses, penalty, line[p], work)
    peaks = 0
    for p in range(count):
        if (p == 0 or heights[p] > heights[p - 1]) and (
            p == count - 1 or heights[p] >= heights[p + 1]
        ):
            for k in range(size):
                line[peaks, k] = line[p, k]
            peaks += 1
    return peaks


@allocating
def _work(items: Items, size: int) -> _Work:
    squares = np.zeros((3, size, size))
    return _Work(curve_table(items), squares[0], squares[1], squares[2], np.zeros((5, size)))


@routine
def _ascend(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, work: _Work
) -> float:
    """Climb in place by damped Newton steps, and return the height reached."""
    size, vectors = len(theta), work.vectors
    gradient, step, trial, bias, there = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    height = _height(items, responses, penalty, theta, work.table)
    _warm_term(items, responses, penalty, theta, bias, work)
    for _ in range(200):
        exact = _newton_system(items, responses, penalty, theta, gradient, work)
        for k in range(size):
            gradient[k] += bias[k]
            step[k] = gradient[k]
        solve(work.root, step)
        length = promise = 0.0
        for k in range(size):
            length = max(length, abs(step[k]) / penalty.sd[k])
            promise += step[k] * gradient[k]
        last = exact and not penalty.weighted and length < _LAST_STEP
        for r in range(
            len(responses.items) if last else 0
        ):  # Under a wide prior, logits move more.
            last &= abs(project(items, responses.items[r], step)) < 10 * _LAST_STEP
        if last:
            for k in range(size):
                theta[k] += step[k]
            return height + promise / 2
        share = min(1.0, _LONGEST_STEP / length)
        while share * length > _CONVERGED:
            for k in range(size):
                trial[k] = theta[k] + share * step[k]
            reached = _height(items, responses, penalty, trial, work.table)
            # With guessing Warm's term is no gradient, so its gain is integrated along the step.
            gain = reached - height
            _warm_term(items, responses, penalty, trial, there, work)
            for k in range(size):
                gain += share * step[k] * (bias[k] + there[k]) / 2
            if gain >= 0.25 * share * promise:
                height = reached
                break
            share /= 2
        if not share * length > _CONVERGED:
            break
        for k in range(size):
            theta[k], bias[k] = trial[k], there[k]
    return height + _jeffreys(items, responses, penalty, theta, work)


@routine
def _height(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, table: Floats
) -> float:
    return log_likelihood(items, responses, theta, table) + _penalised(penalty, theta)


@routine
def _penalised(penalty: Penalty, theta: Floats) -> float:
    height = 0.0
    for k in range(len(theta) if penalty.fenced else 0):
        height += _fences(penalty, theta, k)[0]
    mean, precision = penalty.mean, penalty.precision
    for j in range(len(theta)):
        for k in range(len(theta)):
            height -= (theta[j] - mean[j]) * precision[j, k] * (theta[k] - mean[k]) / 2
    return height


@routine
def _newton_system(
    items: Items,
    responses: Responses,
    penalty: Penalty,
    theta: Floats,
    gradient: Floats,
    work: _Work,
) -> bool:
    """Fill the height's gradient, and ``work.root``; True if that is of the true curvature."""
    table, root, convex, concave, _ = work
    for j in range(len(theta)):
        gradient[j] = 0.0
        for k in range(len(theta)):
            gradient[j] -= penalty.precision[j, k] * (theta[k] - penalty.mean[k])
            concave[j, k], convex[j, k] = penalty.precision[j, k], 0.0
        if penalty.fenced:
            _, push, stiffness = _fences(penalty, theta, j)
            gradient[j] += push
            concave[j, j] += stiffness
    for r in range(len(responses.items)):
        i, score = responses.items[r], responses.scores[r]
        curves(items, i, project(items, i, theta), score, score + 1, table)
        for k in range(len(theta)):
            gradient[k] += table[SLOPE, score] * items.slopes[i, k]
        bend = table[BEND, score]
        add_outer(convex if bend > 0 else concave, abs(bend), items.slopes[i])
    observed, mirrored = convex, concave
    for j in range(len(theta)):
        for k in range(len(theta)):
            down, up = concave[j, k], convex[j, k]
            observed[j, k], mirrored[j, k] = down - up, down + up
    if cholesky(observed, root):
        return True
    cholesky(mirrored, root)
    return False


@inlined
def _fences(penalty: Penalty, theta: Floats, k: int) -> tuple[float, float, float]:
    """A steep easy item passed and a steep hard one failed: height, slope and curvature."""
    height = push = stiffness = 0.0
    for side in (-1.0, 1.0):
        slope = side * _FENCE_SLOPE / penalty.sd[k]
        past = slope * (theta[k] - penalty.mean[k]) - _FENCE_SLOPE * FENCE
        p = 1 / (1 + math.exp(-past))
        height -= max(past, 0.0) + math.log1p(math.exp(-abs(past)))
        push -= slope * p
        stiffness += slope * slope * p * (1 - p)
    return height, push, stiffness


@routine
def _warm_term(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, term: Floats, work: _Work
) -> None:
    """Fill in what weighted likelihood adds to the gradient to remove the first-order bias."""
    if not penalty.weighted:
        return
    table, covariance = work.table, work.concave
    _information_root(items, responses, penalty, theta, work)
    invert(work.root, covariance)
    for k in range(len(theta)):
        term[k] = 0.0
    for i in responses.items:
        weight(items, i, project(items, i, theta), table)
        skew = 0.0
        for k in range(items.form[i, 1]):
            skew += table[P, k] * table[SLOPE, k] * (table[SLOPE, k] ** 2 + table[BEND, k])
        skew *= quadratic(covariance, items.slopes[i]) / 2
        for k in range(len(theta)):
            term[k] += skew * items.slopes[i, k]


@routine
def _jeffreys(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, work: _Work
) -> float:
    """Half the information's log determinant, which ranks the weighted likelihood's roots."""
    total = 0.0
    if penalty.weighted:
        _information_root(items, responses, penalty, theta, work)
        for k in range(len(theta)):
            total += math.log(work.root[k, k])
    return total


@routine
def _information_root(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, work: _Work
) -> None:
    fill_information(items, responses.items, theta, penalty.precision, work.observed, work.table)
    cholesky(work.observed, work.root)
