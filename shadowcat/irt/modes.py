"""The mode of the penalised likelihood: MAP, maximum likelihood and weighted likelihood.

The *objective* is the log likelihood plus the log prior and the fences. Warm's weight is known only
by its gradient, so it is kept apart, and integrated where two points are compared.
"""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.irt.curves import D1, D2, P, curve_table, curves, project, weight
from shadowcat.irt.items import ItemArrays, Items
from shadowcat.irt.likelihood import Responses, log_likelihood, log_likelihoods_by_column, multiply
from shadowcat.irt.matrices import add_outer, cholesky, copy, invert, quadratic, solve
from shadowcat.irt.ranges import furthest_maximum, threshold_range
from shadowcat_solvers.compiled import Floats, Ints, allocating, inlined, kernel, routine

# In units of `Penalty.sd`: the fences' least distance from the mean and from any finite maximum,
# their slope, and the longest step.
_FENCE, _CLEARANCE, _FENCE_SLOPE, _LONGEST_STEP = 5.0, 1.6, 10.0, 1.5
_FAR_FROM_FENCE = -50.0  # In the fence's logits. Its effect there is below rounding.
# A maximum with a larger standard error, in units of `Penalty.sd`, is not told from infinity.
_LARGEST_ERROR = 30.0
_FEWEST_POINTS, _MOST_POINTS = 16, 200  # Of the scan for peaks.
_SCAN_LOGITS = 1.5  # Between its points, on the steepest item.
_TIE = 1e-6  # Of two peaks this close in height the first is taken, so rounding does not choose.
_CONVERGED = 1e-7
_LAST_STEP = 1e-4  # A true Newton step leaves an error of about its own square.


class Penalty(NamedTuple):
    """What the likelihood is multiplied by: a normal prior, and optionally fences or a weight."""

    mean: Floats
    precision: Floats
    sd: Floats  # The unit of steps and fences on each dimension.
    fenced: bool = False  # A steep easy item passed and a steep hard one failed (Han, 2016).
    weighted: bool = False  # By Warm's (1989) weight.


class _Search(NamedTuple):
    """One search for a mode: its data, and working arrays so that its steps allocate nothing."""

    items: Items
    responses: Responses
    penalty: Penalty
    fences: Floats  # The lower and the upper one of each dimension; infinite where there is none.
    table: Floats
    matrices: Floats  # Three. The first holds a Cholesky root.
    vectors: Floats  # The first holds the gradient.
    skews: Floats  # For each response, the item's sum of P' P'' / P in z.


def mode(items: Items, responses: Responses, penalty: Penalty) -> tuple[Floats, Floats, bool]:
    """The mode, the inverse of the information there, and whether the data fail to determine it.

    They fail if a fence holds the mode or hides a higher likelihood, or if in some direction the
    prior gives more than 1e-4 of the information.
    """
    theta, covariance = penalty.mean.copy(), np.empty(penalty.precision.shape)
    return theta, covariance, _find_mode(items[:], responses[:], penalty[:], theta, covariance)


@kernel
def _find_mode(
    arrays: ItemArrays,
    pattern: tuple[Ints, Ints],
    terms: tuple[Floats, Floats, Floats, bool, bool],
    best: Floats,
    covariance: Floats,
) -> bool:
    items, responses, penalty = Items(*arrays), Responses(*pattern), Penalty(*terms)
    size = len(penalty.mean)
    vectors, matrices = np.zeros((7, size)), np.zeros((3, size, size))
    table, skews, fences = curve_table(items), np.empty(len(responses.items)), vectors[5:]
    search = _Search(items, responses, penalty, fences, table, matrices, vectors, skews)
    theta = np.empty(size)
    _place_fences(search)
    starts, columns = _scan_line(search)
    if len(starts) > 1:
        logs = log_likelihoods_by_column(items, responses, columns)
        starts = starts[: _keep_peaks(search, starts, logs)]
    highest = _highest_peak(search, starts, best, theta)
    _fill_covariance(search, best, covariance)
    shift = prior_share = 0.0  # How far the fences move the estimate, and what the prior adds.
    for k in range(size):
        gradient = abs(_fence_terms(search, best, k)[1])
        shift = max(shift, gradient * covariance[k, k] / penalty.sd[k])
    if 1 < size < len(responses.items) and shift > _CONVERGED:
        # Items on several dimensions can have a finite maximum past the fences.
        for k in range(size):
            theta[k], fences[0, k], fences[1, k] = best[k], -np.inf, np.inf
        reached, spread, finite = _ascend(search, theta), np.empty((size, size)), True
        _fill_covariance(search, theta, spread)
        for k in range(size):
            finite &= spread[k, k] < (_LARGEST_ERROR * penalty.sd[k]) ** 2
        if finite:
            highest, shift = reached, 0.0
            copy(theta, best)
            _fill_covariance(search, best, covariance)
    for j in range(size):
        for k in range(size):
            prior_share += covariance[j, k] * penalty.precision[j, k]
    flagged = shift > 0.01 or prior_share > 1e-4
    return flagged or (penalty.fenced and _rises_again(search, best, highest))


@routine
def _place_fences(search: _Search) -> None:
    """They depend on the items and not on the scores, so they keep the patterns in order."""
    items, given, penalty = search.items, search.responses.items, search.penalty
    for k in range(len(penalty.mean)):
        for end in range(2):
            mean, unit, distance = penalty.mean[k], (2 * end - 1) * penalty.sd[k], np.inf
            if penalty.fenced:
                least = (_FENCE - _CLEARANCE) * unit
                distance = furthest_maximum(items, given, k, mean, least, search.table) / unit
            search.fences[end, k] = mean + (distance + _CLEARANCE) * unit


@routine
def _highest_peak(search: _Search, starts: Floats, best: Floats, theta: Floats) -> float:
    """Ascend from each start, fill ``best`` with the highest peak, and return its objective."""
    highest, size = -np.inf, len(best)
    # Without a prior, a higher peak can lie at the far end of a single dimension.
    ends = 2 * size if search.penalty.fenced and size > 1 else 0
    for s in range(-len(starts), ends):
        copy(starts[s] if s < 0 else best, theta)
        if s >= 0:
            k, end = s // 2, s % 2
            theta[k] = search.fences[end, k] - search.penalty.sd[k] * (2 * end - 1)
            unpenalised = log_likelihood(search.items, search.responses, theta, search.table)
            if not unpenalised + _log_penalty(search, theta) > highest - 4:
                continue
        reached = _ascend(search, theta)
        gain = _warm_gain(search, best, theta) if highest > -np.inf else 0.0
        if reached + gain > highest + _TIE:
            highest = reached
            copy(theta, best)
    return highest


@routine
def _rises_again(search: _Search, best: Floats, highest: float) -> bool:
    """Whether the likelihood is higher far beyond a fence than at the mode, as guessing allows."""
    theta = search.vectors[0]
    for trial in range(2 * len(best)):
        copy(best, theta)
        theta[trial // 2] += 100 * search.penalty.sd[trial // 2] * (trial % 2 * 2 - 1)
        if log_likelihood(search.items, search.responses, theta, search.table) > highest + _TIE:
            return True
    return False


@allocating
def _scan_line(search: _Search) -> tuple[Floats, Floats]:
    """Points from low to high ability at which to look for peaks, as rows and as columns.

    Without guessing or Warm's weight there is only one peak, and the mean alone is returned.
    """
    items, responses, penalty = search.items, search.responses, search.penalty
    size, concave = len(penalty.mean), not penalty.weighted
    for i in responses.items:
        concave &= items.asymptotes[i, 1] - items.asymptotes[i, 0] == 1
    if concave or len(responses.items) == 0:
        return penalty.mean.reshape(1, size), penalty.mean.reshape(size, 1)
    low, high, count = search.vectors[0], search.vectors[1], _FEWEST_POINTS
    for k in range(size):
        reach = 4.125 * penalty.sd[k]
        low[k], high[k] = penalty.mean[k] - reach, penalty.mean[k] + reach
        if penalty.fenced or penalty.weighted:  # With no prior, the peaks lie where the items do.
            first, last, slope = threshold_range(items, responses.items, k)
            if slope:
                low[k], high[k] = first, last
                count = max(count, int(min((last - first) * slope / _SCAN_LOGITS, _MOST_POINTS)))
    # Spare columns make whole vectors, which are quicker than a remainder taken singly.
    line, columns = np.empty((count, size)), np.zeros((size, (count + 7) // 8 * 8))
    for p in range(count):
        for k in range(size):
            value = low[k] + (high[k] - low[k]) * p / (count - 1)
            if penalty.fenced and p == 0:
                value = min(value, search.fences[0, k] + penalty.sd[k])
            elif penalty.fenced and p == count - 1:
                value = max(value, search.fences[1, k] - penalty.sd[k])
            line[p, k] = columns[k, p] = value
    return line, columns


@routine
def _keep_peaks(search: _Search, line: Floats, logs: Floats) -> int:
    """Penalise the log likelihoods, move the points that are peaks to the front, and count them."""
    count, size = line.shape
    term, log_weight, before = search.vectors[0], 0.0, 0.0
    for p in range(count):
        if search.penalty.weighted:
            _warm_term(search, line[p], term)
            slope = 0.0
            for k in range(size):
                slope += term[k] * (line[1, k] - line[0, k])
            log_weight, before = log_weight + (before + slope) / 2, slope
        logs[p] += _log_penalty(search, line[p]) + log_weight
    peaks = 0
    for p in range(count):
        if (p == 0 or logs[p] > logs[p - 1]) and (p == count - 1 or logs[p] >= logs[p + 1]):
            copy(line[p], line[peaks])
            peaks += 1
    return peaks


@routine
def _ascend(search: _Search, theta: Floats) -> float:
    """Move ``theta`` to a local maximum by damped Newton steps, and return the objective there."""
    size, given = len(theta), search.responses.items
    vectors, penalty = search.vectors, search.penalty
    gradient, step, trial = vectors[0], vectors[1], vectors[2]
    term, trial_term = vectors[3], vectors[4]  # Warm's. They stay 0 without his weight.
    if penalty.weighted:
        _warm_term(search, theta, term)
    objective, exact = _newton_system(search, theta)
    for _ in range(200):
        for k in range(size):
            gradient[k] += term[k]
            step[k] = gradient[k]
        solve(search.matrices[0], step)
        length = predicted = 0.0
        for k in range(size):
            length = max(length, abs(step[k]) / penalty.sd[k])
            predicted += step[k] * gradient[k]
        last = exact and not penalty.weighted and length < _LAST_STEP
        for r in range(len(given) if last else 0):  # Under a wide prior, logits move more.
            last &= abs(project(search.items, given[r], step)) < 10 * _LAST_STEP
        if last:
            for k in range(size):
                theta[k] += step[k]
            return objective + predicted / 2
        share = min(1.0, _LONGEST_STEP / length)
        while share * length > _CONVERGED:
            for k in range(size):
                trial[k] = theta[k] + share * step[k]
            if penalty.weighted:
                _warm_term(search, trial, trial_term)
            reached, exact = _newton_system(search, trial)
            # With guessing Warm's term is no gradient, so its gain is integrated along the step.
            gain = reached - objective
            for k in range(size):
                gain += share * step[k] * (term[k] + trial_term[k]) / 2
            if gain >= 0.25 * share * predicted:
                objective = reached
                break
            share /= 2
        if not share * length > _CONVERGED:
            break
        for k in range(size):
            theta[k], term[k] = trial[k], trial_term[k]
    return objective


@inlined
def _log_penalty(search: _Search, theta: Floats) -> float:
    """The log of the prior and the fences. It also begins the sums of ``_newton_system``."""
    total, mean, precision = 0.0, search.penalty.mean, search.penalty.precision
    gradient, convex, concave = search.vectors[0], search.matrices[1], search.matrices[2]
    for j in range(len(theta)):
        log, gradient[j], curvature = _fence_terms(search, theta, j)
        total += log
        for k in range(len(theta)):
            gradient[j] -= precision[j, k] * (theta[k] - mean[k])
            total -= (theta[j] - mean[j]) * precision[j, k] * (theta[k] - mean[k]) / 2
            concave[j, k], convex[j, k] = precision[j, k], 0.0
        concave[j, j] += curvature
    return total


@routine
def _newton_system(search: _Search, theta: Floats) -> tuple[float, bool]:
    """Fill the objective's gradient and the Cholesky root of minus its Hessian, in one pass.

    Returns the objective, and whether that root exists. If not, it is taken with every item's
    curvature made concave.
    """
    items, responses, _, _, table, matrices, vectors, _ = search
    gradient, root, convex, concave = vectors[0], matrices[0], matrices[1], matrices[2]
    total, product = _log_penalty(search, theta), 1.0
    for r in range(len(responses.items)):
        i, score = responses.items[r], responses.scores[r]
        curves(items, i, project(items, i, theta), score, table)
        total, product = multiply(total, product, table[score, P])
        first, second = table[score, D1], table[score, D2]
        for k in range(len(theta)):
            gradient[k] += first * items.slopes[i, k]
        add_outer(convex if second > 0 else concave, abs(second), items.slopes[i])
    observed, mirrored = convex, concave
    for j in range(len(theta)):
        for k in range(len(theta)):
            down, up = concave[j, k], convex[j, k]
            observed[j, k], mirrored[j, k] = down - up, down + up
    exact = cholesky(observed, root)
    if not exact:
        cholesky(mirrored, root)
    return total + math.log(product), exact


@inlined
def _fence_terms(search: _Search, theta: Floats, k: int) -> tuple[float, float, float]:
    """The log likelihood of dimension k's fences, its gradient, and minus its second derivative."""
    log = gradient = curvature = 0.0
    for end in range(2):
        slope = (2 * end - 1) * _FENCE_SLOPE / search.penalty.sd[k]
        logit = slope * (theta[k] - search.fences[end, k])
        if logit > _FAR_FROM_FENCE:
            odds = math.exp(-abs(logit))
            p = (1.0 if logit > 0 else odds) / (1 + odds)
            log -= max(logit, 0.0) + math.log1p(odds)
            gradient -= slope * p
            curvature += slope * slope * p * (1 - p)
    return log, gradient, curvature


@routine
def _fill_covariance(search: _Search, theta: Floats, covariance: Floats) -> None:
    """Invert the expected information plus the prior's precision. Also fills ``search.skews``."""
    items, given, table = search.items, search.responses.items, search.table
    root, information = search.matrices[0], search.matrices[1]
    for k in range(len(theta)):
        copy(search.penalty.precision[k], information[k])
    for r in range(len(given)):
        i, skew = given[r], 0.0
        add_outer(information, weight(items, i, project(items, i, theta), table), items.slopes[i])
        for k in range(items.form[i, 1] if search.penalty.weighted else 0):
            skew += table[k, P] * table[k, D1] * (table[k, D1] ** 2 + table[k, D2])
        search.skews[r] = skew
    cholesky(information, root)
    invert(root, covariance)


@routine
def _warm_term(search: _Search, theta: Floats, term: Floats) -> None:
    """Fill in the gradient of Warm's log weight, which removes the estimate's first-order bias."""
    covariance = search.matrices[2]
    _fill_covariance(search, theta, covariance)
    for k in range(len(theta)):
        term[k] = 0.0
    for r in range(len(search.skews)):
        slopes = search.items.slopes[search.responses.items[r]]
        amount = search.skews[r] * quadratic(covariance, slopes) / 2
        for k in range(len(theta)):
            term[k] += amount * slopes[k]


@routine
def _warm_gain(search: _Search, start: Floats, end: Floats) -> float:
    """The rise in the log of Warm's weight from one root to another, which ranks them."""
    theta, term, total, parts = search.vectors[0], search.vectors[1], 0.0, 2 * _FEWEST_POINTS
    for part in range(parts if search.penalty.weighted else 0):
        for k in range(len(theta)):
            theta[k] = start[k] + (end[k] - start[k]) * (part + 0.5) / parts
        _warm_term(search, theta, term)
        for k in range(len(theta)):
            total += term[k] * (end[k] - start[k]) / parts
    return total
