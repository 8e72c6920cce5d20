"""The information weights and expected scores of a whole bank at one ability, for selection.

They are those of the models in ``curves``. Here the items are sorted into groups of one model and
one number of scores, so that the processor can work on several at once.
"""

import numpy as np

from shadowcat.irt.curves import LARGEST_LOGIT, logistic
from shadowcat.irt.elementary import exp
from shadowcat.irt.items import DICHOTOMOUS, GRADED, MOST_CATEGORIES, PARTIAL_CREDIT, Items
from shadowcat.irt.matrices import combine
from shadowcat_solvers.compiled import Floats, Indices, Ints, inlined, kernel

# Items are repeated to make each group a multiple of this. A remainder would be taken singly,
# which is slower, and could round an item differently from its twin.
_LANES = 32


class _Grouped:
    """A bank's parameters sorted into groups, and a factor for each item."""

    def __init__(self, items: Items, factors: Floats | None = None) -> None:
        kinds = items.form @ (MOST_CATEGORIES + 1, 1)
        members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)]
        members = [np.resize(own, -(-len(own) // _LANES) * _LANES) for own in members]
        order, ends = np.concatenate(members), np.cumsum([0, *map(len, members)])
        # The slopes, intercepts, scoring values and asymptotes, with a column for each item.
        self._parameters = tuple(np.ascontiguousarray(array[order].T) for array in items[:4])
        self._groups = np.column_stack([items.form[order[ends[:-1]]], ends[:-1], ends[1:]])
        self._places = np.unique(order, return_index=True)[1].astype(np.uint32)
        self._factors = np.ones(len(kinds)) if factors is None else factors


class InformationWeights(_Grouped):
    """Gives each item's w, for which its information matrix is ``w a a'``, times any factor."""

    def __call__(self, theta: Floats) -> Floats:
        result = self._factors.copy()
        _multiply(self._parameters, self._groups, self._places, theta, result)
        return result


class ExpectedScores(_Grouped):
    """Gives each item's expected score, times any factor."""

    def __call__(self, theta: Floats) -> Floats:
        result = self._factors.copy()
        _multiply_by_scores(self._parameters, self._groups, self._places, theta, result)
        return result


@kernel
def _multiply(
    parameters: tuple[Floats, ...], groups: Ints, places: Indices, theta: Floats, result: Floats
) -> None:
    """Multiply ``result`` by the weights. A group is a model, a size, and a range of columns."""
    slopes, intercepts, scoring, asymptotes = parameters
    work = np.empty((5, slopes.shape[1]))
    combine(0.0, theta, slopes, 0, work[1])
    for g in range(len(groups)):
        model, size, first, last = groups[g, 0], groups[g, 1], groups[g, 2], groups[g, 3]
        w, z = work[0, first:last], work[1, first:last]
        if model == DICHOTOMOUS:
            _dichotomous(z, intercepts[1, first:], asymptotes[0, first:], asymptotes[1, first:], w)
        elif model == GRADED:
            _graded(z, intercepts[:size], scoring, first, work[2:], w)
        else:
            _partial_credit(z, intercepts[:size], scoring, first, work[2:], w)
    for i in range(len(result)):
        result[i] *= work[0, places[i]]


@inlined
def _dichotomous(z: Floats, intercept: Floats, lower: Floats, upper: Floats, w: Floats) -> None:
    """The square of the curve's slope, over P(0) P(1)."""
    for i in range(len(z)):
        s, t = logistic(z[i] + intercept[i], False)
        span = upper[i] - lower[i]
        rise = span * s * t
        w[i] = rise * rise / ((1 - upper[i] + span * t) * (lower[i] + span * s))


@inlined
def _graded(
    z: Floats, intercepts: Floats, scoring: Floats, first: int, work: Floats, w: Floats
) -> None:
    """The sum over the scores k of ``P(k) (P(score < k) - P(score > k))^2``."""
    at_least, below = work[0], work[1]
    for i in range(len(z)):
        w[i], at_least[i], below[i] = 0.0, 1.0, 0.0
    for k in range(len(intercepts) - 1):
        intercept, width = intercepts[k + 1, first:], scoring[k, first:]
        for i in range(len(z)):
            above, at_most = logistic(z[i] + intercept[i], False)
            w[i] += at_least[i] * at_most * width[i] * (below[i] - above) ** 2
            at_least[i], below[i] = above, at_most
    for i in range(len(z)):
        w[i] += at_least[i] * below[i] ** 2


@inlined
def _partial_credit(
    z: Floats, intercepts: Floats, scoring: Floats, first: int, work: Floats, w: Floats
) -> None:
    """The variance of the scoring value, by a running mean, so that nothing cancels."""
    largest, total, mean = work[0], work[1], work[2]
    _largest_exponents(z, intercepts, scoring, first, largest)
    for i in range(len(z)):
        w[i], total[i], mean[i] = 0.0, 0.0, 0.0
    for k in range(len(intercepts)):
        intercept, value = intercepts[k, first:], scoring[k, first:]
        for i in range(len(z)):
            mass = exp(max(value[i] * z[i] + intercept[i] - largest[i], -LARGEST_LOGIT))
            share, distance = mass / (total[i] + mass), value[i] - mean[i]
            w[i] += total[i] * share * distance * distance
            total[i], mean[i] = total[i] + mass, mean[i] + share * distance
    for i in range(len(z)):
        w[i] /= total[i]


@kernel
def _multiply_by_scores(
    parameters: tuple[Floats, ...], groups: Ints, places: Indices, theta: Floats, result: Floats
) -> None:
    """As ``_multiply``, for the expected scores."""
    slopes, intercepts, scoring, asymptotes = parameters
    work = np.zeros((4, slopes.shape[1]))
    combine(0.0, theta, slopes, 0, work[1])
    for g in range(len(groups)):
        model, size, first, last = groups[g, 0], groups[g, 1], groups[g, 2], groups[g, 3]
        score, z = work[0, first:last], work[1, first:last]
        if model == PARTIAL_CREDIT:
            _add_partial_credit_score(z, intercepts[:size], scoring, first, work[2:], score)
            continue
        # The sum over k of P(score >= k).
        for k in range(1, size):
            intercept = intercepts[k, first:]
            for i in range(len(z)):
                score[i] += logistic(z[i] + intercept[i], False)[0]
        lower, upper = asymptotes[0, first:], asymptotes[1, first:]
        for i in range(len(z) if model == DICHOTOMOUS else 0):
            score[i] = lower[i] + (upper[i] - lower[i]) * score[i]
    for i in range(len(result)):
        result[i] *= work[0, places[i]]


@inlined
def _add_partial_credit_score(
    z: Floats, intercepts: Floats, scoring: Floats, first: int, work: Floats, score: Floats
) -> None:
    """The mean of the score itself, which for a nominal item is not its scoring value."""
    largest, total = work[0], work[1]
    _largest_exponents(z, intercepts, scoring, first, largest)
    for i in range(len(z)):
        total[i] = 0.0
    for k in range(len(intercepts)):
        intercept, value = intercepts[k, first:], scoring[k, first:]
        for i in range(len(z)):
            mass = exp(max(value[i] * z[i] + intercept[i] - largest[i], -LARGEST_LOGIT))
            score[i], total[i] = score[i] + k * mass, total[i] + mass
    for i in range(len(z)):
        score[i] /= total[i]


@inlined
def _largest_exponents(
    z: Floats, intercepts: Floats, scoring: Floats, first: int, largest: Floats
) -> None:
    """Of each partial credit item's scores. It is taken out of them all, so that none overflows."""
    for i in range(len(z)):
        largest[i] = -np.inf
    for k in range(len(intercepts)):
        intercept, value = intercepts[k, first:], scoring[k, first:]
        for i in range(len(z)):
            largest[i] = max(largest[i], value[i] * z[i] + intercept[i])
