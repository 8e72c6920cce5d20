"""What each item is worth in each module.

The aim is the lowest mean error variance over the population. At an ability, a route's variance is
about the inverse of its information plus the prior's precision. So an item's worth in a module is
its information, weighted at each ability by the people there who reach the module and by the square
of their variance: the gradient of that aim. The weights depend on the panel, so they are found on
a stand-in for it, whose modules are mixtures of the items that suit them best.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri

from shadowcat.assembly.panels import CompiledPanel
from shadowcat.irt.prior import Prior
from shadowcat.multistage.population import Population
from shadowcat.multistage.request import Aims
from shadowcat.multistage.routing import crossings
from shadowcat.sequence.stages import Route, Shape
from shadowcat.settings import ModuleTarget, PanelsSettings
from shadowcat_solvers import Program
from shadowcat_solvers.compiled import Bools, Floats

_ROUNDS = 8
_CHOOSINESS = 3  # A stand-in mixes this many times the items that the tests need, as rules do.
_EARLIER_RELIABILITY = 0.5  # Of whatever sends people to different first modules.
_LEAST_CHANCE = 1e-3  # So that a module which nobody would reach still suits someone.
_TARGET_PRICE = 10.0  # Of a unit of distance from a target, in units of mean information.


def stated_gains(population: Population, aims: Aims) -> Floats:
    """Each item's information at each module's ability, with every stage counting the same."""
    return np.concatenate([population.information(own) / len(own) for own in aims.abilities])


class Gradient:
    """Finds the gains of items from the gradient of the population's error variance."""

    def __init__(self, population: Population, prior: Prior, usable: Bools) -> None:
        self._population, self._prior, self._usable = population, prior, usable
        self._thetas, self._shares = population.quadrature
        self._weights = np.array([population.weights(theta) for theta in self._thetas]) * usable
        slopes = population.items.slopes
        self._products = (slopes[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)

    def gains(self, shape: Shape, aims: Aims, by_shares: bool, tests: float) -> Floats:
        """[module, item], for panels of which ``tests`` must share no item."""
        gains = stated_gains(self._population, aims) * self._usable
        count = min(int(_CHOOSINESS * tests * sum(shape.lengths)), self._usable.sum())
        modules, lengths = np.zeros_like(gains), np.take(shape.lengths, shape.stage)[:, None]
        for round_ in range(_ROUNDS):
            best = np.zeros_like(gains)
            np.put_along_axis(best, np.argsort(-gains)[:, :count], lengths / count, 1)
            modules += (best - modules) * 2 / (round_ + 2)
            gains = self.at(modules, shape, aims, by_shares)
        return gains

    def at(self, modules: Floats, shape: Shape, aims: Aims, by_shares: bool) -> Floats:
        """The gains at a panel whose modules hold these amounts of each item."""
        size, judged = len(self._prior.mean), self._population.judged
        own = np.array([(self._weights * row) @ self._products for row in modules])
        own = own.reshape(len(modules), -1, size, size)
        # By route so far: the chance of it at each ability, and the precision that it gives.
        routes = {Route(): (np.ones(len(self._thetas)), self._prior.precision + 0 * own[0])}
        for stage, first in enumerate(shape.firsts):
            estimates = {route: self._estimates(b, stage) for route, (_, b) in routes.items()}
            if by_shares:
                cuts = self._quantiles(routes, estimates, aims.shares[stage])
            else:
                cuts = crossings(
                    self._population, modules[shape.stage == stage], aims.abilities[stage]
                )
            following = {}
            for route, (chance, precision) in routes.items():
                (mean, sd), some = estimates[route], shape.following(route)
                edges = np.concatenate([[-np.inf], cuts[some[0] : some[-1]], [np.inf]])
                shares = np.diff(ndtr((edges[:, None] - mean) / sd), axis=0) + _LEAST_CHANCE
                for module, share in zip(some, shares, strict=True):
                    following[(*route, module)] = chance * share, precision + own[first + module]
            routes = following
        weights = np.zeros_like(own)
        for route, (chance, precision) in routes.items():
            pulled = judged @ np.linalg.inv(precision)
            weights[shape.places(route)] += (self._shares * chance)[:, None, None] * (
                pulled.mT @ pulled
            )
        # In units of mean information, as the weights of soft rules are.
        weights *= size / np.trace(weights[shape.stage == 0].sum((0, 1)))
        flat = weights.reshape(len(modules), -1, size * size)
        return np.array([((self._weights.T @ row) * self._products).sum(1) for row in flat])

    def _estimates(self, precision: Floats, stage: int) -> tuple[Floats, Floats]:
        """About the mean and the SD of the interim estimate, at each ability."""
        composite, prior = self._population.composite, self._prior
        whole, centre = composite @ prior.covariance @ composite, composite @ prior.mean
        reliability = 1 - np.linalg.inv(precision) @ composite @ composite / whole
        reliability = np.maximum(reliability, 1e-6 if stage else _EARLIER_RELIABILITY)
        mean = centre + reliability * (self._thetas @ composite - centre)
        return mean, np.sqrt(whole * reliability * (1 - reliability))

    def _quantiles(
        self,
        routes: dict[Route, tuple[Floats, Floats]],
        estimates: dict[Route, tuple[Floats, Floats]],
        shares: Floats,
    ) -> Floats:
        masses = np.array([chance * self._shares for chance, _ in routes.values()])
        means, sds = np.swapaxes(list(estimates.values()), 0, 1)
        centre = np.average(means, weights=masses)
        spread = np.sqrt(np.average((means - centre) ** 2 + sds**2, weights=masses))
        return np.asarray(centre + spread * ndtri(shares.cumsum()[:-1]))


def place_of(target: ModuleTarget, shape: Shape) -> int:
    """That of the target's module among the panel's."""
    return shape.firsts[target.stage - 1] + target.module - 1


def with_targets(
    compiled: CompiledPanel, population: Population, shape: Shape, stated: PanelsSettings
) -> CompiledPanel:
    """With a priced column for each target: the module's largest distance from it."""
    for target in stated.targets or ():
        program, wanted = compiled.program, np.array(target.information)
        information = population.information(np.array(target.at))
        rows = np.zeros((2 * len(wanted), len(program.upper) + 1))
        columns = compiled.modules[place_of(target, shape), : information.shape[1]]
        rows[:, columns], rows[:, -1] = np.vstack([information, -information]), -1
        furthest = max(wanted.max(), information.max() * shape.lengths[target.stage - 1])
        program = Program(
            sparse.csr_array(
                sparse.block_array([[program.matrix, None], [rows[:, :-1], rows[:, -1:]]])
            ),
            np.append(program.row_lower, np.full(len(rows), -np.inf)),
            np.concatenate([program.row_upper, wanted, -wanted]),
            program.row_names + ("panels.targets",) * len(rows),
            np.append(program.upper, furthest),
            np.append(program.binary, False),
            np.append(program.priority, 0),
        )
        compiled = replace(
            compiled, program=program, prices=np.append(compiled.prices, _TARGET_PRICE)
        )
    return compiled
