"""The shape of a multistage panel: its stages, their modules, and the routes through them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from shadowcat_solvers.compiled import Ints

MOST_ROUTES, MOST_ROUTES_IN_ALL = 1000, 20_000  # Of one panel, and of a design's panels.
Route = tuple[int, ...]  # A module of each stage so far, each numbered from 0 within its stage.


@dataclass(frozen=True)
class Shape:
    """The stages of a panel. A fixed form has one stage, of one module.

    Attributes
    ----------
    modules, lengths
        For each stage, how many modules it has, from the easiest up; and the items in each.
    max_jump
        How far a route may move from one stage to the next, in modules, with the stages centred on
        each other. A move to or from a module's nearest neighbour is always allowed.
    disjoint
        Whether a panel's modules share no item or passage. Otherwise those on no common route may.
    """

    modules: tuple[int, ...]
    lengths: tuple[int, ...]
    max_jump: int | None = None
    disjoint: bool = False

    @cached_property
    def stage(self) -> Ints:
        """The stage of each of the panel's modules, which are listed stage by stage."""
        return np.repeat(np.arange(len(self.modules)), self.modules)

    @cached_property
    def firsts(self) -> list[int]:
        """The place in that list of each stage's first module."""
        return [0, *accumulate(self.modules)][:-1]

    def places(self, route: Route) -> list[int]:
        """The places of a route's modules."""
        return [first + module for first, module in zip(self.firsts, route, strict=False)]

    def following(self, route: Route) -> list[int]:
        """The modules that may come after a route's last one."""
        if not route:
            return list(range(self.modules[0]))
        return self._following[len(route) - 1][route[-1]]

    @cached_property
    def _following(self) -> list[list[list[int]]]:
        found = []
        for before, after in pairwise(np.arange(count) - (count - 1) / 2 for count in self.modules):
            jumps = np.abs(before[:, None] - after)
            allowed = jumps <= (np.inf if self.max_jump is None else self.max_jump)
            allowed |= (jumps == jumps.min(0)) | (jumps == jumps.min(1, keepdims=True))
            found.append([np.flatnonzero(own).tolist() for own in allowed])
        return found

    def count_routes(self) -> int:
        """The number of routes, found without listing them."""
        counts = [1] * self.modules[-1]
        for following in reversed(self._following):
            counts = [sum(counts[module] for module in own) for own in following]
        return sum(counts)

    @cached_property
    def routes(self) -> list[Route]:
        """Every whole route that is allowed."""
        return routes_through(len(self.modules), self.following)

    @cached_property
    def moves(self) -> list[tuple[int, int]]:
        """The places of each two modules of which the second may follow the first."""
        return sorted({pair for route in self.routes for pair in pairwise(self.places(route))})

    @property
    def linear(self) -> "Shape":
        """The same stages with one module each: a form that can be cut into these stages."""
        return Shape((1,) * len(self.modules), self.lengths)


def extended(routes: Iterable[Route], following: Callable[[Route], Iterable[int]]) -> list[Route]:
    """Each route with each module that may follow it."""
    return [(*route, module) for route in routes for module in following(route)]


def routes_through(stages: int, following: Callable[[Route], Iterable[int]]) -> list[Route]:
    routes: list[Route] = [()]
    for _ in range(stages):
        routes = extended(routes, following)
    return routes


def route_name(route: Route) -> str:
    """A route as it is written in tables, such as ``1-2-3``."""
    return "-".join(str(module + 1) for module in route)
