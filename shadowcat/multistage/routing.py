"""The cuts that lead from each module to the next."""

from collections.abc import Mapping, Sequence

import numpy as np

from shadowcat.design.design import Design
from shadowcat.irt.items import Items
from shadowcat.irt.summed_scores import added, score_distribution
from shadowcat.multistage.cohort import Cohort
from shadowcat.multistage.population import Population
from shadowcat.multistage.request import Request
from shadowcat.sequence.panel import BY_ESTIMATE, BY_SCORE, Cuts, Panel
from shadowcat.sequence.stages import Route, extended
from shadowcat_solvers.compiled import Floats, Ints

_DIGITS = 4
_FURTHEST = 1.5  # SDs from midway between two modules' aims, beyond which a crossing is no cut.
_EXAMINEES = 4000  # Simulated to find the quantiles of estimates.


def crossings(population: Population, modules: Floats, aims: Floats) -> Floats:
    """The abilities at which each module of a stage becomes more informative than the one before.

    ``modules`` has a row over the bank for each. Where two do not cross, the cut is midway between
    their aims.
    """
    (abilities, information), midways = population.curves, (aims[1:] + aims[:-1]) / 2
    cuts = midways.copy()
    for k, lead in enumerate(np.diff(modules, axis=0) @ information.T):
        at = np.flatnonzero((lead[:-1] < 0) & (lead[1:] >= 0))
        found = abilities[at] + np.diff(abilities)[at] * lead[at] / (lead[at] - lead[at + 1])
        distances = np.abs(found - midways[k])
        if distances.min(initial=np.inf) <= _FURTHEST * population.sd:
            cuts[k] = found[distances.argmin()]
    return cuts if (np.diff(cuts) > 10.0 ** (1 - _DIGITS)).all() else midways


class ScoreRoutes:
    """The probability of each route and summed score at some abilities, stage by stage.

    It is the recursion of Lord and Wingersky (1984), in which each module goes on only from the
    scores that lead to it.
    """

    def __init__(self, items: Items, thetas: Floats, first: Sequence[Ints]) -> None:
        self._items, self._thetas = items, thetas
        # [ability, score], given the route's first module.
        self.joint: dict[Route, Floats] = {
            (module,): score_distribution(items, own, thetas) for module, own in enumerate(first)
        }

    def advance(self, modules: Sequence[Ints], cuts: Mapping[Route, Cuts]) -> None:
        own = [score_distribution(self._items, items, self._thetas) for items in modules]
        following = {}
        for route, joint in self.joint.items():
            routed = np.array([cuts[route].module_for(score) for score in range(joint.shape[1])])
            for module in cuts[route].modules:
                following[(*route, module)] = added(joint * (routed == module), own[module])
        self.joint = following


def routed(design: Design, request: Request, modules: list[list[Ints]]) -> Panel:
    """The panel of these modules, with its cuts. The starting estimate chooses the first module."""
    stated, population, shape, aims = request
    cuts: dict[Route, Cuts] = {}
    panel, routes = Panel(modules, cuts), [Route()]
    scores = ScoreRoutes(population.items, population.quadrature[0], modules[0])
    is_simulated = stated.by == BY_ESTIMATE and stated.routing == "proportions"
    cohort = Cohort(
        design, population, panel, population.evenly_drawn(_EXAMINEES * is_simulated), 0
    )
    for stage, own in enumerate(modules):
        by_score = _by_score(population, scores) if stated.by == BY_SCORE and stage else {}
        if stated.routing == "information" or not stage:
            rows = np.array([np.bincount(items, None, len(design.bank)) for items in own], float)
            lows = crossings(population, rows, aims.abilities[stage])
        elif by_score:
            means, masses = np.hstack(list(by_score.values()))
            lows = _quantiles(means, masses, aims.shares[stage])
        else:
            lows = _quantiles(cohort.estimates(), np.ones(_EXAMINEES), aims.shares[stage])
        for route in routes:
            # A module that leads to only some of the next keeps the cuts between those.
            some = shape.following(route)
            if by_score:
                cuts[route] = _score_cuts(some, lows[some[0] : some[-1]], *by_score[route])
            else:
                cuts[route] = Cuts(BY_ESTIMATE, tuple(some), _rounded(lows)[some[0] : some[-1]])
        routes = extended(routes, panel.following)
        cohort.advance()
        if by_score:
            scores.advance(own, cuts)
    return panel


def _by_score(population: Population, scores: ScoreRoutes) -> dict[Route, Floats]:
    """For each route and score: the mean ability of those who have it, and their share."""
    thetas, shares = population.quadrature
    found = {}
    for route, joint in scores.joint.items():
        masses = shares @ joint
        means = (shares * (thetas @ population.composite)) @ joint / (masses + 1e-300)
        found[route] = np.array([np.maximum.accumulate(np.where(masses, means, -np.inf)), masses])
    return found


def _quantiles(values: Floats, masses: Floats, shares: Floats) -> Floats:
    """Cuts between the values that divide their masses as nearly as can be into these shares."""
    values, which = np.unique(values[masses > 0], return_inverse=True)
    below = np.append(0, np.bincount(which, masses[masses > 0]).cumsum()) / masses.sum()
    edges = np.concatenate([values[:1] - 1, (values[1:] + values[:-1]) / 2, values[-1:] + 1])
    return np.asarray(edges[np.abs(below[:, None] - shares.cumsum()[:-1]).argmin(0)])


def _rounded(cuts: Floats) -> tuple[float, ...]:
    """To a few digits, and still rising, so that the table holds the very cuts that were judged."""
    steps = np.round(cuts * 10**_DIGITS) - (order := np.arange(len(cuts)))
    return tuple(((np.maximum.accumulate(steps) + order) / 10**_DIGITS).tolist())


def _score_cuts(modules: list[int], lows: Floats, means: Floats, masses: Floats) -> Cuts:
    """A score leads where its mean ability would. A module that none leads to is left out."""
    scores = np.flatnonzero(masses)
    routed, first = np.unique(np.searchsorted(lows, means[scores], "right"), return_index=True)
    return Cuts(BY_SCORE, tuple(modules[k] for k in routed), tuple(map(float, scores[first[1:]])))
