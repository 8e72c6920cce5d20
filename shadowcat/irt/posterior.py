"""Quadrature of the posterior, with points placed where its mass lies. Each point is a column."""

import math
from functools import cache

import numpy as np

from shadowcat.irt.curves import Z, curves_at_points
from shadowcat.irt.elementary import exp
from shadowcat.irt.items import ItemArrays, Items
from shadowcat.irt.likelihood import AT_ONCE, Responses, log_likelihoods_by_column
from shadowcat.irt.matrices import cholesky, combine, copy
from shadowcat.irt.prior import Prior
from shadowcat_solvers.compiled import Floats, Ints, allocating, kernel, routine

_NEAR_PEAK, _NEGLIGIBLE = 8.0, 18.0  # In logs below the peak.
_MOST_CURVATURE = 0.9  # Near the peak, minus the second difference of the log density.
_MOST_POINTS = 2000
_LANES = 8  # A multiple of this many points fills the processor's vector instructions.
_HERMITE_POINTS = {2: 31, 3: 15, 4: 9}

# The usual points in one dimension, in the prior's SDs from its mean, and its density at each.
_LINE = 0.08 * (np.arange(192) - 95.5)
PRIOR_DENSITY = np.exp(-(_LINE**2) / 2)
_LEAST_DENSITY = 1e-120  # The square of a peak this low is still far from underflow.

_Pair = tuple[Floats, Floats]


@kernel
def line_moments(
    arrays: ItemArrays,
    pattern: tuple[Ints, Ints],
    mean: float,
    variance: float,
    density: Floats,
    known: int,
) -> tuple[float, float]:
    """The posterior's mean and variance in one dimension, given the prior's.

    ``density`` is `PRIOR_DENSITY` times the likelihood of the first ``known`` responses, and is
    multiplied by that of the rest. If its points do not suit the posterior, others are placed.
    """
    items, responses, sd = Items(*arrays), Responses(*pattern), math.sqrt(variance)
    table = np.empty((items.intercepts.shape[1] + 2, len(_LINE)))
    for r in range(known, len(responses.items)):
        i, score = responses.items[r], responses.scores[r]
        slope = items.slopes[i, 0]
        for p in range(len(_LINE)):
            table[Z, p] = slope * (mean + sd * _LINE[p])
        curves_at_points(items, i, score, table, len(_LINE))
        for p in range(len(_LINE)):
            density[p] *= table[score, p]
    total = first = second = 0.0
    for p in range(len(_LINE)):
        total += density[p]
        first += density[p] * _LINE[p]
        second += density[p] * _LINE[p] * _LINE[p]
    if _resolved(density, total):
        return mean + sd * first / total, variance * (second / total - (first / total) ** 2)
    points, mass = _refined(items, responses, mean, sd, np.inf)
    centre, covariance = _moments(points, mass)
    return centre[0], covariance[0, 0]


@routine
def _resolved(density: Floats, total: float) -> bool:
    """Whether even points with this density reach far enough, and are close enough."""
    # A tenth of the total stands in for the peak, since a sum vectorises and a maximum does not.
    near, most, sharp = total * math.exp(-_NEAR_PEAK) / 10, math.exp(_MOST_CURVATURE), 0
    for p in range(len(density) - 2):
        before, own, after = density[p], density[p + 1], density[p + 2]
        sharp += (own > near) & (own * own > most * before * after)
    ends = density[0] + density[len(density) - 1]
    return total > _LEAST_DENSITY and not sharp and ends < total * math.exp(-_NEGLIGIBLE) / 10


@kernel
def line_posterior(
    items: Items, responses: Responses, mean: Floats, precision: Floats, widest: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """One dimension: points at most ``widest`` apart, their weights, the mean and the variance."""
    points, mass = _refined(items, responses, mean[0], 1 / math.sqrt(precision[0, 0]), widest)
    centre, covariance = _moments(points, mass)
    return points, mass, centre, covariance


@allocating
def _refined(items: Items, responses: Responses, mean: float, sd: float, widest: float) -> _Pair:
    """Points on a line, and the posterior's relative density at each.

    Evenly spaced points integrate a smooth peak almost exactly once they are closer than its
    width. So a coarse scan is trimmed to where the mass is, and halved until the logarithm curves
    little between neighbours.
    """
    first, spacing, count = mean - 6.4 * sd, 0.8 * sd, 17
    while True:
        points = np.empty((1, -(-count // _LANES) * _LANES))
        for p in range(points.size):
            points[0, p] = first + p * spacing
        logs = log_likelihoods_by_column(items, responses, points)[:count]
        for p in range(count):
            logs[p] -= ((points[0, p] - mean) / sd) ** 2 / 2
        peak, low, high, curvature = _extent(logs)
        if count > _MOST_POINTS:
            break
        if low == 0 or high == count - 1:
            first -= 8 * spacing * (low == 0)
            count += 8 * (low == 0) + 8 * (high == count - 1)
        elif curvature > _MOST_CURVATURE or spacing > widest:
            first, spacing, count = first + (low - 1) * spacing, spacing / 2, 2 * (high - low) + 5
        else:
            break
    points, mass = points[:, low : high + 1].copy(), np.empty(high + 1 - low)
    for p in range(len(mass)):
        mass[p] = math.exp(logs[low + p] - peak)
    return points, mass


@routine
def _extent(logs: Floats) -> tuple[float, int, int, float]:
    """The peak, the first and last points that matter, and the largest curvature near the mass."""
    peak = -np.inf
    for value in logs:
        peak = max(peak, value)
    low, high, curvature = len(logs), 0, 0.0
    for p in range(len(logs)):
        if logs[p] > peak - _NEGLIGIBLE:
            low, high = min(low, p), p
        if logs[p] > peak - _NEAR_PEAK and 0 < p < len(logs) - 1:
            curvature = max(curvature, 2 * logs[p] - logs[p - 1] - logs[p + 1])
    return peak, low, high, curvature


@kernel
def adapted_moments(
    items: Items, responses: Responses, prior: Prior, guess: _Pair, rule: _Pair
) -> tuple[Floats, Floats, bool]:
    """The posterior's mean and covariance by adaptive quadrature, and whether the guess was close.

    ``rule`` has points for a standard normal and the log volume of each. They are moved to the mean
    and covariance in ``guess``.
    """
    centre, covariance = guess
    size, root = len(centre), np.zeros(covariance.shape)
    cholesky(covariance, root)
    found, spread = _quadrature(items, responses, prior, (centre, root), rule)
    close = True
    for j in range(size):
        close &= (found[j] - centre[j]) ** 2 < 0.16 * covariance[j, j]
        close &= 0.75 < spread[j, j] / covariance[j, j] < 1.3
    for j in range(0 if close else size):  # Keeps it positive definite if one point has all mass.
        spread[j, j] += 1e-4 * covariance[j, j]
    return found, spread, close


@kernel
def grid_moments(items: Items, responses: Responses, prior: Prior, points: Floats) -> _Pair:
    """The posterior's mean and covariance over evenly spaced points."""
    unmoved = np.zeros(len(points)), np.eye(len(points))
    return _quadrature(items, responses, prior, unmoved, (points, np.zeros(points.shape[1])))


@allocating
def _quadrature(
    items: Items, responses: Responses, prior: Prior, move: _Pair, rule: _Pair
) -> _Pair:
    """The posterior's mean and covariance over a rule's points, moved by a centre and a root.

    The points are taken in blocks that fit the fastest cache. The covariance is then that between
    the blocks' means, plus the mean of those within them.
    """
    (centre, root), (standard, log_volumes) = move, rule
    size, blocks = len(centre), -(-len(log_volumes) // AT_ONCE)
    means, within, shares = (
        np.empty((size, blocks)),
        np.empty((blocks, size, size)),
        np.empty(blocks),
    )
    prior_root = np.zeros((size, size))
    cholesky(prior.precision, prior_root)
    for b in range(blocks):
        own_volumes = log_volumes[b * AT_ONCE : (b + 1) * AT_ONCE]
        points = np.empty((size, len(own_volumes)))
        for j in range(size):
            combine(centre[j], root[j, : j + 1], standard, b * AT_ONCE, points[j])
        mass = log_likelihoods_by_column(items, responses, points)
        _add_log_prior(prior.mean, prior_root, points, mass)
        for p in range(len(mass)):
            mass[p] += own_volumes[p]
        shares[b] = _exponentiate(mass)
        mean, covariance = _moments(points, mass)
        for j in range(size):
            means[j, b] = mean[j]
            copy(covariance[j], within[b, j])
    _exponentiate(shares)
    mean, covariance = _moments(means, shares)
    for b in range(blocks):
        for j in range(size):
            for k in range(size):
                covariance[j, k] += shares[b] * within[b, j, k]
    return mean, covariance


@allocating
def _add_log_prior(mean: Floats, root: Floats, points: Floats, logs: Floats) -> None:
    """Add the log density of a normal whose precision has this Cholesky root."""
    weights, whitened = np.empty(len(mean)), np.empty(len(logs))
    for j in range(len(mean)):
        shift = 0.0
        for k in range(len(mean)):
            weights[k] = root[k, j]
            shift -= root[k, j] * mean[k]
        combine(shift, weights, points, 0, whitened)
        for p in range(len(logs)):
            logs[p] -= whitened[p] * whitened[p] / 2


@routine
def _exponentiate(logs: Floats) -> float:
    """Turn logs into masses relative to the largest, and return the log of their true total."""
    peak, total = -np.inf, 0.0
    for p in range(len(logs)):
        peak = max(peak, logs[p])
    for p in range(len(logs)):
        logs[p] = exp(max(logs[p] - peak, -600.0))
        total += logs[p]
    return peak + math.log(total)


@allocating
def _moments(points: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of weighted points. It also scales ``mass`` to sum to 1."""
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
    return quasi_random(dimensions, 11 if dimensions < 7 else 13, 12)


@cache
def dense_points(dimensions: int) -> tuple[Floats, Floats]:
    """Points and log volumes as in ``standard_points``, for a posterior that is far from normal."""
    return quasi_random(dimensions, 13 if dimensions < 7 else 15, 5)


def quasi_random(dimensions: int, power: int, freedom: int) -> tuple[Floats, Floats]:
    """Sobol points and their mirror images, spread as Student's t on each axis."""
    from scipy.special import stdtrit  # Slow to load, and needed only here.
    from scipy.stats import qmc

    half = stdtrit(freedom, qmc.Sobol(dimensions, rng=0).random_base2(power) + 2.0**-31)
    points = np.concatenate([half, -half])
    return points.T.copy(), (freedom + 1) / 2 * np.log1p(points**2 / freedom).sum(1)
