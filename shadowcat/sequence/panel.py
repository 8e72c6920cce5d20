"""One multistage panel: its modules, and the cuts that lead from each to the next."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shadowcat.sequence.stages import Route, routes_through
from shadowcat_solvers.compiled import Floats, Ints

BY_ESTIMATE, BY_SCORE = "estimate", "score"


class Cuts(NamedTuple):
    """Which module follows a route.

    Attributes
    ----------
    by
        What decides: the interim estimate, or the summed score on all the modules so far.
    modules
        Those that can follow, from the easiest up.
    lows
        For each but the first, the lowest estimate or score that leads to it.
    """

    by: str
    modules: tuple[int, ...]
    lows: tuple[float, ...]

    def module_for(self, value: float) -> int:
        return self.modules[bisect_right(self.lows, value)]


NO_CHOICE = Cuts(BY_ESTIMATE, (0,), ())  # Where the next stage has one module.


@dataclass(frozen=True, eq=False)
class Panel:
    """A panel's items and routing.

    Attributes
    ----------
    modules
        For each stage, each module's items in the order of delivery.
    cuts
        For each unfinished route that can be taken, the empty one too, what follows it.
    """

    modules: Sequence[Sequence[Ints]]
    cuts: Mapping[Route, Cuts]

    @cached_property
    def routes(self) -> list[Route]:
        """Every whole route that can be taken."""
        return routes_through(len(self.modules), self.following)

    def following(self, route: Route) -> Sequence[int]:
        """The modules that can come after an unfinished route."""
        return self.cuts[route].modules

    def items_on(self, route: Route) -> Ints:
        """The items of a route, whole or not, in order."""
        own = (stage[module] for stage, module in zip(self.modules, route, strict=False))
        return np.concatenate([np.empty(0, np.int64), *own])


class PanelSet(NamedTuple):
    """The panels that a design delivers, and the composite whose estimate routes examinees."""

    panels: Sequence[Panel]
    composite: Floats

    @property
    def length(self) -> int:
        """The number of items on every route."""
        return sum(len(stage[0]) for stage in self.panels[0].modules)

    def holding(self, size: int) -> Floats:
        """For each panel, 1 for each of a bank's items that it can give."""
        found = np.zeros((len(self.panels), size))
        for row, panel in zip(found, self.panels, strict=True):
            row[np.concatenate(list(map(panel.items_on, panel.routes)))] = 1
        return found
