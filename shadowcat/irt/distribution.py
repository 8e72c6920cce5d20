"""The posterior or the likelihood of ability, in the form that criteria average over."""

from functools import cache
from typing import NamedTuple

import numpy as np

from shadowcat.irt.expectations import expectations
from shadowcat.irt.items import Items
from shadowcat.irt.likelihood import log_likelihoods
from shadowcat.irt.modes import Penalty, mode
from shadowcat.irt.posterior import line_posterior
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats

RANGE = 4.0  # The likelihood is integrated this many prior SDs each way; further, it may diverge.
_NEGLIGIBLE = 1e-6
_FINEST = 0.05
_legendre = cache(np.polynomial.legendre.leggauss)


class Distribution(NamedTuple):
    """A distribution of ability: its moments, and quadrature nodes of mean 0 and variance 1.

    An item depends on ability only through its z, so the same nodes serve every item.
    """

    mean: Floats
    covariance: Floats
    spread: Floats  # The SD of each item's z, negative where z falls as the nodes rise.
    nodes: Floats
    mass: Floats

    def average(self, items: Items, kind: int, theta: Floats) -> Floats:
        """Each item's average of this kind; see ``expectations``. ``theta`` is the estimate."""
        at, centre = items.slopes @ theta, items.slopes @ self.mean
        return expectations(items, kind, at, centre, self.spread, self.nodes, self.mass)


def ability_distribution(items: Items, standing: Standing, *, prior: bool) -> Distribution:
    """The posterior, or without the prior the likelihood; in several dimensions, a normal fit."""
    responses, own = standing.responses, standing.prior
    if items.dimensions > 1:
        # A normal with the variance of the flat range stands in for it.
        own = own if prior else own.widened(RANGE**2 / 3)
        mean, covariance, _ = mode(items, responses, Penalty(own.mean, own.precision, own.sd))
        spread = np.sqrt(np.einsum("ij,ij->i", items.slopes @ covariance, items.slopes))
        spacing = np.clip(1.5 / spread.max(), _FINEST, 0.9)
        nodes = spacing * np.arange(-int(5 / spacing), int(5 / spacing) + 1)
        mass = np.exp(-(nodes**2) / 2)
        return Distribution(mean, covariance, spread, nodes, mass / mass.sum())

    slopes, sd = items.slopes[:, 0], own.sd[0]
    spacing = max(1.5 / np.abs(slopes).max(), _FINEST * sd)  # Close enough for the steepest item.
    points, mass, _, variance = line_posterior(items, responses, own.mean, own.precision, spacing)
    if not prior:
        count = np.ceil(3 * RANGE * sd / min(spacing, np.sqrt(variance[0, 0]), sd / 2))
        nodes, volumes = _legendre(min(int(count), 1000))
        points = (own.mean + RANGE * sd * nodes)[None]
        logs = log_likelihoods(items, responses, points.reshape(-1, 1))
        mass = np.exp(logs - logs.max()) * volumes
    keep = mass > _NEGLIGIBLE * mass.max()
    places, mass = points[0, keep], mass[keep] / mass[keep].sum()
    centre = mass @ places
    width = max(np.sqrt(mass @ (places - centre) ** 2), 1e-9 * sd)
    nodes = (places - centre) / width
    return Distribution(np.array([centre]), np.array([[width**2]]), slopes * width, nodes, mass)
