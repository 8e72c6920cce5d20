"""What the fit of items and of people is computed from, for many tests at once."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from shadowcat.irt.curves import ALL_SCORES, D1, P, Z, curve_table, curves, curves_at_points
from shadowcat.irt.elementary import log
from shadowcat.irt.items import Items
from shadowcat.irt.matrices import combine
from shadowcat.irt.posterior import quasi_random
from shadowcat_solvers.compiled import Floats, Ints, kernel, routine


class Tests(NamedTuple):
    """The responses of several examinees, end to end."""

    starts: Ints  # Where each one's begin, and last where they all end.
    items: Ints
    scores: Ints
    shifts: Floats  # What is added to each response's z, where its item is known to have moved.


@cache
def few_points(dimensions: int) -> tuple[Floats, Floats]:
    """Points and log volumes as in `standard_points`, but enough only for sums over many people."""
    if dimensions > 1:
        points, volumes = quasi_random(dimensions, 7 if dimensions < 4 else 8, 12)
        # A normal's covariance must come out exactly. The slightest error would grow with each
        # step of a fit of the population, in the directions that a test hardly measures.
        logs = volumes - (points**2).sum(0) / 2
        mass = np.exp(logs) / np.exp(logs).sum()
        even = np.linalg.solve(np.linalg.cholesky(points * mass @ points.T), points)
        return np.asarray(even, float), logs + (even**2).sum(0) / 2
    # They spread out towards the tails that guessing makes.
    line = (np.arange(32) - 15.5) * 0.4 / 3
    return 3 * np.sinh(line)[None], np.log(np.cosh(line))


@kernel
def log_likelihoods_of(items: Items, tests: Tests, points: Floats) -> Floats:
    """Each test's log likelihood at its own abilities: ``points[test, dimension, point]``."""
    count = points.shape[2]
    logs, table = np.zeros((len(points), count)), np.empty((items.intercepts.shape[1] + 2, count))
    for n in range(len(points)):
        for r in range(tests.starts[n], tests.starts[n + 1]):
            i, score = tests.items[r], tests.scores[r]
            combine(tests.shifts[r], items.slopes[i], points[n], 0, table[Z])
            curves_at_points(items, i, score, table, count)
            for p in range(count):
                logs[n, p] += log(table[score, p])
    return logs


@kernel
def shift_profiles(
    items: Items, tests: Tests, points: Floats, mass: Floats, shifts: Floats
) -> tuple[Floats, Floats]:
    """How each response bears on a shift of its item's z, given each test's posterior ``mass``.

    Returns the log of the test's marginal likelihood under each of ``shifts`` of that one item, up
    to a constant; and the posterior mean of the item's expected score with no shift.
    """
    profiles, expected = np.empty((len(tests.items), len(shifts))), np.zeros(len(tests.items))
    count = points.shape[2]
    table = np.empty((items.intercepts.shape[1] + 2, count))
    z, rest = np.empty(count), np.empty(count)
    for n in range(len(points)):
        for r in range(tests.starts[n], tests.starts[n + 1]):
            i, score = tests.items[r], tests.scores[r]
            combine(0.0, items.slopes[i], points[n], 0, z)
            _shifted(items, i, ALL_SCORES, z, 0.0, table)
            for k in range(1, items.form[i, 1]):
                expected[r] += k * _dot(mass[n], table[k])
            if tests.shifts[r]:
                _shifted(items, i, score, z, tests.shifts[r], table)
            for p in range(count):
                rest[p] = mass[n, p] / table[score, p]
            for s in range(len(shifts)):
                _shifted(items, i, score, z, shifts[s], table)
                profiles[r, s] = math.log(_dot(rest, table[score]))
    return profiles, expected


@routine
def _shifted(items: Items, i: int, score: int, z: Floats, shift: float, table: Floats) -> None:
    for p in range(len(z)):
        table[Z, p] = z[p] + shift
    curves_at_points(items, i, score, table, len(z))


@routine
def _dot(one: Floats, other: Floats) -> float:
    total = 0.0
    for p in range(len(one)):
        total += one[p] * other[p]
    return total


@kernel
def score_curves(items: Items, chosen: Ints, z: Floats) -> tuple[Floats, Floats]:
    """For each item at its own z: each score's probability, and the slope of its logarithm."""
    table, shape = curve_table(items), (len(chosen), items.intercepts.shape[1])
    chances, slopes = np.zeros(shape), np.zeros(shape)
    for r in range(len(chosen)):
        curves(items, chosen[r], z[r], ALL_SCORES, table)
        for k in range(items.form[chosen[r], 1]):
            chances[r, k], slopes[r, k] = table[k, P], table[k, D1]
    return chances, slopes
