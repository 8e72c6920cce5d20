"""The posterior as weighted points, placed where its mass lies. Each point is a column."""

import math
from functools import cache

import numpy as np

from shadowcat.irt.curves import curve_table
from shadowcat.irt.elementary import exp
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import Responses, log_likelihood, log_likelihoods_in
from shadowcat.irt.matrices import cholesky
from shadowcat_solvers.compiled import Floats, allocating, kernel, routine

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
    spacing = 0.8 * sd
    first = mean[0] - 6.4 * sd
    heights = np.full(17, np.nan)
    while True:
        _fill_gaps(items, responses, (mean[0], sd), (first, spacing), heights, theta, table)
        peak, low, high, bend = _survey(heights)
        if len(heights) > _MOST_POINTS:
            break
        if low == 0 or high == len(heights) - 1:
            before = 8 * (low == 0)
            after = 8 * (high == len(heights) - 1)
            stride = 1
            low, high = 0, len(heights) - 1
        elif bend > 0.9 or spacing > widest:
            before, after, stride, low, high = 0, 0, 2, low - 1, high + 1
        else:
            break
        finer = np.full(before + (high - low) * stride + 1 + after, np.nan)
        for p in range(low, high + 1):
            finer[before + (p - low) * stride] = heights[p]
        first, spacing, heights = first + (low - before) * spacing, spacing / stride, finer

    points = np.empty((1, high + 1 - low))
    mass = np.empty(high + 1 - low)
    for p in range(low, high + 1):
        points[0, p - low] = first + p * spacing
        mass[p - low] = math.exp(heights[p] - peak)
    centre, covariance = _moments(points, mass)
    return points, mass, centre, covariance


@routine
def _fill_gaps(
    items: Items,
    responses: Responses,
    prior: tuple[float, float],
    grid: tuple[float, float],
    heights: Floats,
    theta: Floats,
    table: Floats,
) -> None:
    """Compute the log posterior at each point where it is NaN."""
    (mean, sd), (first, spacing) = prior, grid
    for p in range(len(heights)):
        if np.isnan(heights[p]):
            theta[0] = first + p * spacing
            heights[p] = log_likelihood(items, responses, theta, table)
            heights[p] -= ((theta[0] - mean) / sd) ** 2 / 2


@routine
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
    return _weighed(items, responses, mean, precision, points, np.zeros(points.shape[1]))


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
) -> tuple[Floats, Floats, bool]:
    """From standard points moved to a guess at the moments; and whether the guess was close."""
    size = len(mean)
    points = np.empty(standard.shape)
    root = np.zeros(covariance.shape)
    cholesky(covariance, root)
    for j in range(size):
        _combine(centre[j], root[j, : j + 1], standard, points[j])
    found, spread = _weighed(items, responses, mean, precision, points, log_volumes)
    close = True
    for j in range(size):
        close &= (found[j] - centre[j]) ** 2 < 0.16 * covariance[j, j]
        close &= 0.75 < spread[j, j] / covariance[j, j] < 1.3
    for j in range(0 if close else size):  # Keeps it positive definite if one point has all mass.
        spread[j, j] += 1e-4 * covariance[j, j]
    return found, spread, close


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
    mass = log_likelihoods_in(items, responses, points)
    peak = -np.inf
    root = np.zeros(precision.shape)
    whitened = np.empty(points.shape[1])
    cholesky(precision, root)
    for j in range(len(mean)):  # The prior's log density is minus half the squares of these.
        weights, shift = root[:, j].copy(), 0.0
        for k in range(len(mean)):
            shift -= weights[k] * mean[k]
        _combine(shift, weights, points, whitened)
        for p in range(len(mass)):
            mass[p] -= whitened[p] * whitened[p] / 2
    for p in range(len(mass)):
        mass[p] += log_volumes[p]
        peak = max(peak, mass[p])
    for p in range(len(mass)):
        mass[p] = exp(max(mass[p] - peak, -600.0))
    return _moments(points, mass)


@routine
def _combine(constant: float, weights: Floats, rows: Floats, result: Floats) -> None:
    for p in range(len(result)):
        result[p] = constant
    for k in range(len(weights)):
        weight = weights[k]
        for p in range(len(result) if weight else 0):
            result[p] += weight * rows[k, p]


@allocating
def _moments(points: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Also makes the mass sum to 1."""
    size, total = len(points), 0.0
    centre, covariance = np.empty(size), np.empty((size, size))
    for p in range(len(mass)):
        total += mass[p]
    for p in range(len(mass)):
        mass[p] *= 1 / total
    for j in range(size):
        total = 0.0
        for p in range(len(mass)):
            total += mass[p] * points[j, p]
        centre[j] = total
        for k in range(j + 1):
            total, own, other = 0.0, centre[j], centre[k]
            for p in range(len(mass)):
                total += mass[p] * (points[j, p] - own) * (points[k, p] - other)
            covariance[j, k] = covariance[k, j] = total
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
        return points.T.copy(), log_weights[keep] + (points**2).sum(1) / 2
    return _quasi_random(dimensions, 11 if dimensions < 7 else 13, 12)


@cache
def dense_points(dimensions: int) -> tuple[Floats, Floats]:
    """The same, for something that is far from normal."""
    return _quasi_random(dimensions, 13 if dimensions < 7 else 15, 5)


def _quasi_random(dimensions: int, power: int, freedom: int) -> tuple[Floats, Floats]:
    """Sobol points and their mirror images, spread as Student's t on each axis."""
    from scipy.special import stdtrit  # Slow to load, and needed only here.
    from scipy.stats import qmc

    half = stdtrit(freedom, qmc.Sobol(dimensions, rng=0).random_base2(power) + 2.0**-31)
    points = np.concatenate([half, -half])
    return points.T.copy(), (freedom + 1) / 2 * np.log1p(points**2 / freedom).sum(1)
