"""The likelihood of a response pattern, and the information in a set of items."""

import math
from typing import NamedTuple

import numpy as np

from shadowcat.irt.curves import P, Z, curve_table, curves, curves_at_points, project, weight
from shadowcat.irt.elementary import log
from shadowcat.irt.items import ItemArrays, Items
from shadowcat.irt.matrices import add_outer, combine
from shadowcat_solvers.compiled import Floats, Ints, allocating, inlined, kernel, routine

AT_ONCE = 256  # Points, so that the working arrays stay in the fastest cache.


class Responses(NamedTuple):
    """One examinee's response pattern.

    Attributes
    ----------
    items
        The items answered, by their place in the bank.
    scores
        The score on each, counted from 0.
    """

    items: Ints
    scores: Ints

    @classmethod
    def none(cls) -> "Responses":
        """The pattern before any item is answered."""
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    def plus(self, item: int, score: int) -> "Responses":
        """This pattern with one more response.

        Parameters
        ----------
        item
            The item's place in the bank.
        score
            The score on it.

        Returns
        -------
        Responses
            A new pattern; this one is unchanged.
        """
        return Responses(appended(self.items, item), appended(self.scores, score))


def appended(values: Ints, value: int) -> Ints:
    """As ``np.append``, in a quarter of its time."""
    result = np.empty(len(values) + 1, np.int64)
    result[:-1], result[-1] = values, value
    return result


@inlined
def multiply(total: float, product: float, probability: float) -> tuple[float, float]:
    """Multiply a likelihood that is held as ``exp(total) * product``, against underflow."""
    product *= probability
    # A logarithm for each item would double the cost.
    return (total + math.log(product), 1.0) if product < 1e-100 else (total, product)


@routine
def log_likelihood(items: Items, responses: Responses, theta: Floats, table: Floats) -> float:
    """The log likelihood at one ability. ``table`` is working space from ``curve_table``."""
    total, product = 0.0, 1.0
    for r in range(len(responses.items)):
        i, score = responses.items[r], responses.scores[r]
        curves(items, i, project(items, i, theta), score, table)
        total, product = multiply(total, product, table[score, P])
    return total + math.log(product)


def information(items: Items, chosen: Ints, theta: Floats, precision: Floats) -> Floats:
    """The chosen items' expected information matrix at ``theta``, added to ``precision``."""
    total = precision.copy()
    _add_information(items[:], chosen, theta, total)
    return total


@kernel
def _add_information(arrays: ItemArrays, chosen: Ints, theta: Floats, total: Floats) -> None:
    items = Items(*arrays)
    table = curve_table(items)
    for i in chosen:
        add_outer(total, weight(items, i, project(items, i, theta), table), items.slopes[i])


@allocating
def log_likelihoods_by_column(items: Items, responses: Responses, points: Floats) -> Floats:
    """The log likelihood at many abilities, each a column of ``points``."""
    result, width = np.empty(points.shape[1]), min(points.shape[1], AT_ONCE)
    table = np.empty((items.intercepts.shape[1] + 3, width))  # One more row, for a product.
    for first in range(0, len(result), AT_ONCE):
        _fill_logs(items, responses, points, first, result[first : first + AT_ONCE], table)
    return result


@routine
def _fill_logs(
    items: Items, responses: Responses, points: Floats, first: int, logs: Floats, work: Floats
) -> None:
    product, table, count = work[0], work[1:], len(logs)
    for p in range(count):
        logs[p], product[p] = 0.0, 1.0
    for r in range(len(responses.items)):
        i, score = responses.items[r], responses.scores[r]
        combine(0.0, items.slopes[i], points, first, table[Z, :count])
        curves_at_points(items, i, score, table, count)
        for p in range(count):
            value = product[p] * table[score, p]
            product[p] = value * 1e200 if value < 1e-100 else value
            logs[p] -= 200 * math.log(10) if value < 1e-100 else 0.0
    for p in range(count):
        logs[p] += log(product[p])


@kernel
def log_likelihoods(items: Items, responses: Responses, points: Floats) -> Floats:
    """The log likelihood at each row of ``points``."""
    return log_likelihoods_by_column(items, responses, points.T.copy())
