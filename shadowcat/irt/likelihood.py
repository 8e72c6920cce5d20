"""The likelihood of a response pattern, and the information in a set of items."""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.irt.curves import P, along, curve_table, curves, project, weight
from shadowcat.irt.elementary import log
from shadowcat.irt.items import Items
from shadowcat.irt.matrices import add_outer
from shadowcat_solvers.compiled import Floats, Ints, allocating, kernel, routine

_AT_ONCE = 256  # Points, so that the working arrays stay in the fastest cache.


class Responses(NamedTuple):
    """Items by their place in the bank, and their scores."""

    items: Ints
    scores: Ints

    @classmethod
    def none(cls) -> "Responses":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    def plus(self, item: int, score: int) -> "Responses":
        size = len(self.items) + 1
        items, scores = np.empty(size, np.int64), np.empty(size, np.int64)
        items[:-1], items[-1], scores[:-1], scores[-1] = self.items, item, self.scores, score
        return Responses(items, scores)


@routine
def log_likelihood(items: Items, responses: Responses, theta: Floats, table: Floats) -> float:
    total, product = 0.0, 1.0
    for r in range(len(responses.items)):
        i, score = responses.items[r], responses.scores[r]
        curves(items, i, project(items, i, theta), score, score + 1, table)
        product *= table[P, score]
        if product < 1e-100:  # A logarithm for each item would double the cost.
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@routine
def fill_information(
    items: Items, chosen: Ints, theta: Floats, precision: Floats, total: Floats, table: Floats
) -> None:
    for j in range(len(theta)):
        for k in range(len(theta)):
            total[j, k] = precision[j, k]
    for i in chosen:
        add_outer(total, weight(items, i, project(items, i, theta), table), items.slopes[i])


@kernel
def information(items: Items, chosen: Ints, theta: Floats, precision: Floats) -> Floats:
    """The chosen items' expected information, added to ``precision``."""
    total = np.empty(precision.shape)
    fill_information(items, chosen, theta, precision, total, curve_table(items))
    return total


@allocating
def log_likelihoods_in(items: Items, responses: Responses, points: Floats) -> Floats:
    """At many abilities, each a column of ``points``."""
    result = np.empty(points.shape[1])
    work = np.empty((items.intercepts.shape[1] + 3, min(len(result), _AT_ONCE)))
    for first in range(0, len(result), _AT_ONCE):
        _fill_logs(items, responses, points, first, result[first : first + _AT_ONCE], work)
    return result


@routine
def _fill_logs(
    items: Items, responses: Responses, points: Floats, first: int, logs: Floats, work: Floats
) -> None:
    z, product, chances = work[0], work[1], work[2:]
    for p in range(len(logs)):
        logs[p], product[p] = 0.0, 1.0
    for r in range(len(responses.items)):
        i, seen = responses.items[r], chances[responses.scores[r]]
        for p in range(len(logs)):
            z[p] = 0.0
        for k in range(len(points)):
            slope, thetas = items.slopes[i, k], points[k, first:]
            for p in range(len(logs) if slope else 0):
                z[p] += slope * thetas[p]
        along(items, i, z, len(logs), chances)
        for p in range(len(logs)):
            value = product[p] * seen[p]
            product[p] = value * 1e200 if value < 1e-100 else value
            logs[p] -= 200 * math.log(10) if value < 1e-100 else 0.0
    for p in range(len(logs)):
        logs[p] += log(product[p])


@kernel
def log_likelihoods(items: Items, responses: Responses, points: Floats) -> Floats:
    """At each row of ``points``."""
    return log_likelihoods_in(items, responses, points.T.copy())
