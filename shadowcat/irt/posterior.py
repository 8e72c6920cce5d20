"""The posterior as weighted points, placed where its mass lies."""

import math
from functools import cache

import numpy as np

from shadowcat.irt.curves import curve_table
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import Responses, log_likelihood, log_prior
from shadowcat.irt.matrices import add_outer, cholesky
from shadowcat_solvers.compiled import Floats, allocating, kernel

_NEGLIGIBLE = 18.0  # In logs below the peak.
_MOST_POINTS = 2000
_HERMITE_POINTS = {2: 31, 3: 15, 4: 9}


@kernel
def line_posterior(
    items: Items, responses: Responses, mean: Floats, precision: Floats, widest: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """One dimension: points at most ``widest`` apart, their weights, the mean and the variance.

    Evenly spaced points integrate a smooth peak almost exactly once they are closer than its
    width. So a coarse scan is trimmed to where the mass is, and halved until the logarithm bends
    little between neighbours.
    """
    table, theta = curve_table(items), np.empty(1)
    sd = 1 / math.sqrt(precision[0, 0])
    spacing, first, heights = 0.8 * sd, mean[0] - 6.4 * sd, np.full(17, np.nan)
    while True:
        for p in range(len(heights)):
            if np.isnan(heights[p]):
                theta[0] = first + p * spacing
                heights[p] = log_likelihood(items, responses, theta, table)
                heights[p] += log_prior(mean, precision, theta)
        peak, low, high, bend = _survey(heights)
        if len(heights) > _MOST_POINTS:
            break
        if low == 0 or high == len(heights) - 1:
            before, after, stride = 8 * (low == 0), 8 * (high == len(heights) - 1), 1
            low, high = 0, len(heights) - 1
        elif bend > 0.9 or spacing > widest:
            before, after, stride, low, high = 0, 0, 2, low - 1, high + 1
        else:
            break
        finer = np.full(before + (high - low) * stride + 1 + after, np.nan)
        for p in range(low, high + 1):
            finer[before + (p - low) * stride] = heights[p]
        first, spacing, heights = first + (low - before) * spacing, spacing / stride, finer

    points, mass = np.empty((high + 1 - low, 1)), np.empty(high + 1 - low)
    for p in range(low, high + 1):
        points[p - low, 0], mass[p - low] = first + p * spacing, math.exp(heights[p] - peak)
    centre, covariance = _moments(points, mass)
    return points, mass, centre, covariance


@allocating
def _survey(heights: Floats) -> tuple[float, int, int, float]:
    """The peak, the first and last points that matter, and the sharpest bend near the mass."""
    peak = -np.inf
    for height in heights:
        peak = max(peak, height)
    low, high, bend = len(heights), 0, 0.0
    for p in range(len(heights)):
        if heights[p] > peak - _NEGLIGIBLE:
            low, high = min(low, p), p
        if heights[p] > peak - 8 and 0 < p < len(heights) - 1:
            bend = max(bend, 2 * heights[p] - heights[p - 1] - heights[p + 1])
    return peak, low, high, bend


@kernel
def grid_moments(
    items: Items, responses: Responses, mean: Floats, precision: Floats, points: Floats
) -> tuple[Floats, Floats]:
    return _weighed(items, responses, mean, precision, points, np.zeros(len(points)))


@kernel
def adapted_moments(
    items: Items,
    responses: Responses,
    mean: Floats,
    precision: Floats,
    centre: Floats,
    covariance: Floats,
    standard: Floats,
    log_volumes: Floats,
) -> tuple[Floats, Floats]:
    """Standard points are moved to a guess at the moments, and again while it proves poor."""
    size, points, root = len(mean), np.empty(standard.shape), np.zeros(covariance.shape)
    for _ in range(6):
        cholesky(covariance, root)
        for p in range(len(points)):
            for j in range(size):
                place = centre[j]
                for k in range(j + 1):
                    place += root[j, k] * standard[p, k]
                points[p, j] = place
        found, spread = _weighed(items, responses, mean, precision, points, log_volumes)
        fits = True
        for j in range(size):
            fits &= (found[j] - centre[j]) ** 2 < 0.16 * covariance[j, j]
            fits &= 0.7 < spread[j, j] / covariance[j, j] < 1.4
        if fits:
            break
        centre, covariance = found, covariance.copy()
        for j in range(size):
            for k in range(size):  # A little of the old keeps it positive definite.
                covariance[j, k] = 0.95 * spread[j, k] + 0.05 * covariance[j, k]
    return found, spread


@allocating
def _weighed(
    items: Items,
    responses: Responses,
    mean: Floats,
    precision: Floats,
    points: Floats,
    log_volumes: Floats,
) -> tuple[Floats, Floats]:
    """The mean and covariance over points that each stand for a volume."""
    table, mass, peak = curve_table(items), log_volumes.copy(), -np.inf
    for p in range(len(points)):
        mass[p] += log_likelihood(items, responses, points[p], table)
        mass[p] += log_prior(mean, precision, points[p])
        peak = max(peak, mass[p])
    for p in range(len(points)):
        mass[p] = math.exp(mass[p] - peak)
    return _moments(points, mass)


@allocating
def _moments(points: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Also makes the mass sum to 1."""
    size, total = points.shape[1], 0.0
    centre, covariance, offset = np.zeros(size), np.zeros((size, size)), np.empty(size)
    for share in mass:
        total += share
    for p in range(len(mass)):
        mass[p] /= total
        for k in range(size):
            centre[k] += mass[p] * points[p, k]
    for p in range(len(mass)):
        for k in range(size):
            offset[k] = points[p, k] - centre[k]
        add_outer(covariance, mass[p], offset)
    return centre, covariance


@cache
def standard_points(dimensions: int) -> tuple[Floats, Floats]:
    """Points for integrating something like a standard normal, and the log volume of each.

    Guessing leaves a posterior with tails as wide as the prior's, so the points reach further
    than a normal needs.
    """
    if dimensions in _HERMITE_POINTS:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_POINTS[dimensions])
        places = np.indices([len(nodes)] * dimensions).reshape(dimensions, -1).T
        log_weights = np.log(weights / weights.sum())[places].sum(1)
        keep = (nodes[places] ** 2).sum(1) < {2: 100, 3: 50, 4: 30}[dimensions]
        points = nodes[places[keep]]
        return points, log_weights[keep] + (points**2).sum(1) / 2
    from scipy import stats  # Slow to load, and needed only here.

    freedom = 12
    sequence = stats.qmc.Sobol(dimensions, rng=0).random_base2(11 if dimensions < 7 else 13)
    half = stats.t.ppf(sequence, freedom)
    points = np.concatenate([half, -half])
    return points, -stats.t.logpdf(points, freedom).sum(1)
