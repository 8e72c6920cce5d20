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
from shadowcat.irt.ranges import has_maximum_beyond, threshold_range
from shadowcat_solvers.compiled import Floats, allocating, inlined, kernel, routine

# In units of `Penalty.sd`: the fences' least distance from the mean and from any finite maximum,
# their slope, and the longest step.
_FENCE, _CLEARANCE, _FENCE_SLOPE, _LONGEST_STEP = 5.0, 1.6, 10.0, 1.5
# A maximum with a larger standard error, in the same units, is not told from one at infinity.
_LARGEST_ERROR = 30.0
_FEWEST_POINTS, _MOST_POINTS = 16, 200  # Of the scan for peaks.
_SCAN_LOGITS = 1.5  # Between its points, on the steepest item.
_TIE = 1e-6  # Of two peaks this close in height the first is taken, so rounding does not choose.
_CONVERGED = 1e-7
_LAST_STEP = 1e-4  # A true Newton step leaves an error of about its own square.


class Penalty(NamedTuple):
    """A normal prior, and optionally fences or Warm's weight. ``sd`` sets the scale."""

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
    fences: Floats  # The lower and the upper one of each dimension.


@kernel
def mode(items: Items, responses: Responses, penalty: Penalty) -> tuple[Floats, Floats, bool]:
    """The mode, the inverse of the information there, and whether it is only the fences' doing."""
    best, highest = penalty.mean.copy(), -np.inf
    work = _work(items, len(best))
    table, size = work.table, len(best) if penalty.fenced else 0
    if penalty.fenced:
        _place_fences(items, responses, penalty, work)
    starts = _starts(items, responses, penalty, work)
    for s in range(len(starts)):
        theta = starts[s].copy()
        height = _ascend(items, responses, penalty, theta, work)
        gain = _warm_gain(items, responses, penalty, best, theta, work) if s else 0.0
        if height + gain > highest + _TIE:
            best, highest = theta, height
    for trial in range(2 * size if size > 1 else 0):
        # Without a prior, a higher peak can lie at the far end of a single dimension.
        theta, k = best.copy(), trial // 2
        theta[k] = work.fences[trial % 2, k] - penalty.sd[k] * (trial % 2 * 2 - 1)
        if _height(items, responses, penalty, theta, work) > highest - 4:
            height = _ascend(items, responses, penalty, theta, work)
            if height > highest + _TIE:
                best, highest = theta, height
    covariance = np.empty(work.root.shape)
    _information_root(items, responses, penalty, best, work)
    invert(work.root, covariance)
    shift = 0.0  # How far the fences move the estimate.
    for k in range(size):
        push = _fences(penalty, work.fences, best, k)[1]
        shift = max(shift, abs(push) * covariance[k, k] / penalty.sd[k])
    if 1 < size < len(responses.items) and shift > _CONVERGED:
        # Items on several dimensions can have a finite maximum past the fences.
        theta, spread = best.copy(), np.empty(work.root.shape)
        height = _ascend_unfenced(items, responses, penalty, theta, spread, work)
        if height > -np.inf:
            best, highest, covariance, shift = theta, height, spread, 0.0
    held = shift > 0.01
    for trial in range(2 * size):
        # With guessing, the likelihood can rise again far beyond a fence.
        theta = best.copy()
        theta[trial // 2] += 100 * penalty.sd[trial // 2] * (trial % 2 * 2 - 1)
        held |= log_likelihood(items, responses, theta, table) > highest + 1e-6
    return best, covariance, held


@routine
def _place_fences(items: Items, responses: Responses, penalty: Penalty, work: _Work) -> None:
    """They depend on the items and not on the scores, so they keep the patterns in order."""
    for k in range(len(penalty.mean)):
        for end in range(2):
            side, distance = 2.0 * end - 1, _FENCE - _CLEARANCE
            mean, unit = penalty.mean[k], side * penalty.sd[k]
            while has_maximum_beyond(
                items, responses.items, k, mean + distance * unit, side, work.table
            ):
                distance *= 1.03
            work.fences[end, k] = mean + (distance + _CLEARANCE) * unit


@routine
def _ascend_unfenced(
    items: Items,
    responses: Responses,
    penalty: Penalty,
    theta: Floats,
    covariance: Floats,
    work: _Work,
) -> float:
    """Climb on, and fill the covariance. The height, or -inf if there is no finite maximum."""
    unfenced = Penalty(penalty.mean, penalty.precision, penalty.sd, False, False)
    height = _ascend(items, responses, unfenced, theta, work)
    _information_root(items, responses, penalty, theta, work)
    invert(work.root, covariance)
    for k in range(len(theta)):
        if not covariance[k, k] < (_LARGEST_ERROR * penalty.sd[k]) ** 2:
            return -np.inf
    return height


@allocating
def _starts(items: Items, responses: Responses, penalty: Penalty, work: _Work) -> Floats:
    """The mean; or, as guessing allows several modes, each peak on a line from low to high."""
    size, concave = len(penalty.mean), not penalty.weighted
    for i in responses.items:
        concave &= items.asymptotes[i, 1] - items.asymptotes[i, 0] == 1
    if concave or len(responses.items) == 0:
        return penalty.mean.reshape(1, size)
    low, high, count = work.vectors[0], work.vectors[1], _FEWEST_POINTS
    for k in range(size):
        reach = 4.125 * penalty.sd[k]
        low[k], high[k] = penalty.mean[k] - reach, penalty.mean[k] + reach
        if penalty.fenced or penalty.weighted:  # With no prior, the peaks lie where the items do.
            first, last, slope = threshold_range(items, responses.items, k)
            if slope:
                low[k], high[k] = first, last
                count = max(count, int(min((last - first) * slope / _SCAN_LOGITS, _MOST_POINTS)))
    line, columns = np.empty((count, size)), np.empty((size, count))
    for p in range(count):
        for k in range(size):
            value = low[k] + (high[k] - low[k]) * p / (count - 1)
            if penalty.fenced and p == 0:
                value = min(value, work.fences[0, k] + penalty.sd[k])
            elif penalty.fenced and p == count - 1:
                value = max(value, work.fences[1, k] - penalty.sd[k])
            line[p, k] = columns[k, p] = value
    heights = log_likelihoods_in(items, responses, columns)
    return line[: _keep_peaks(items, responses, penalty, line, heights, work)]


@routine
def _keep_peaks(
    items: Items, responses: Responses, penalty: Penalty, line: Floats, heights: Floats, work: _Work
) -> int:
    """Penalise the heights, move the points that are peaks to the front, and count them."""
    count, size = line.shape
    term, log_weight, before = work.vectors[0], 0.0, 0.0
    for p in range(count):
        if penalty.weighted:  # Warm's term is the slope of the log weight.
            _warm_term(items, responses, penalty, line[p], term, work)
            slope = 0.0
            for k in range(size):
                slope += term[k] * (line[1, k] - line[0, k])
            log_weight, before = log_weight + (before + slope) / 2, slope
        heights[p] += _penalised(penalty, work.fences, line[p]) + log_weight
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
    squares, vectors = np.zeros((3, size, size)), np.zeros((7, size))
    return _Work(curve_table(items), squares[0], squares[1], squares[2], vectors[:5], vectors[5:])


@routine
def _ascend(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, work: _Work
) -> float:
    """Climb in place by damped Newton steps, and return the height without Warm's weight."""
    size, vectors = len(theta), work.vectors
    gradient, step, trial, bias, there = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    height = _height(items, responses, penalty, theta, work)
    for k in range(size):
        bias[k] = there[k] = 0.0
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
            reached = _height(items, responses, penalty, trial, work)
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
    return height


@routine
def _height(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, work: _Work
) -> float:
    height = log_likelihood(items, responses, theta, work.table)
    return height + _penalised(penalty, work.fences, theta)


@routine
def _penalised(penalty: Penalty, fences: Floats, theta: Floats) -> float:
    height = 0.0
    for k in range(len(theta) if penalty.fenced else 0):
        height += _fences(penalty, fences, theta, k)[0]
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
    table, root, convex, concave, _, fences = work
    for j in range(len(theta)):
        gradient[j] = 0.0
        for k in range(len(theta)):
            gradient[j] -= penalty.precision[j, k] * (theta[k] - penalty.mean[k])
            concave[j, k], convex[j, k] = penalty.precision[j, k], 0.0
        if penalty.fenced:
            _, push, stiffness = _fences(penalty, fences, theta, j)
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
def _fences(penalty: Penalty, fences: Floats, theta: Floats, k: int) -> tuple[float, float, float]:
    """A steep easy item passed and a steep hard one failed: height, slope and curvature."""
    height = push = stiffness = 0.0
    for end in range(2):
        slope = (2 * end - 1) * _FENCE_SLOPE / penalty.sd[k]
        past = slope * (theta[k] - fences[end, k])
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
def _warm_gain(
    items: Items, responses: Responses, penalty: Penalty, start: Floats, end: Floats, work: _Work
) -> float:
    """The rise in the log of Warm's weight from one root to another, which ranks them."""
    theta, term, total, parts = work.vectors[0], work.vectors[1], 0.0, 2 * _FEWEST_POINTS
    for part in range(parts if penalty.weighted else 0):
        for k in range(len(theta)):
            theta[k] = start[k] + (end[k] - start[k]) * (part + 0.5) / parts
        _warm_term(items, responses, penalty, theta, term, work)
        for k in range(len(theta)):
            total += term[k] * (end[k] - start[k]) / parts
    return total


@routine
def _information_root(
    items: Items, responses: Responses, penalty: Penalty, theta: Floats, work: _Work
) -> None:
    fill_information(items, responses.items, theta, penalty.precision, work.observed, work.table)
    cholesky(work.observed, work.root)
