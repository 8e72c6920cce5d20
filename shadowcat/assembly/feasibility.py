"""Whether any test meets a blueprint."""

from collections.abc import Iterable

import numpy as np

from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.errors import LimitError
from shadowcat_solvers import Limits, Solution, Stop, open_solver
from shadowcat_solvers.compiled import Floats, Ints

_ANY_TEST = 1e9  # As a gap, this ends the search at its first test.


class Prober:
    """Looks for valid tests, with no care for how good they are."""

    def __init__(self, blueprint: Blueprint, nodes: int) -> None:
        self.compiled = compile_blueprint(blueprint)
        self._solver = open_solver("auto", self.compiled.program)
        self._items, self._limits = len(blueprint.bank), Limits(_ANY_TEST, nodes)
        # With no objective every step of the simplex would be a tie.
        self._gains = np.random.default_rng(0).uniform(1, 2, self._items)

    def find(self, length: int | None = None, gains: Floats | None = None) -> Solution:
        round_ = self.compiled.round(length)
        round_.objective[:] = 0
        round_.objective[: self._items] = self._gains if gains is None else gains
        answer = self._solver.solve(round_, self._limits)
        return answer if answer.point is None else answer._replace(stop=Stop.OPTIMAL)

    def first_valid(self, lengths: Iterable[int], gains: Floats | None = None) -> Ints:
        """The items of a valid test, of the first of these lengths that has one."""
        for length in lengths:
            if point := self.find(length, gains).point:
                return point.columns[point.columns < self._items]
        raise timed_out(self._limits.nodes)


def timed_out(nodes: int) -> LimitError:
    return LimitError(
        f"The search timed out after {nodes:,} nodes without finding a valid test. One may still "
        "exist; raise solver.nodes to look further."
    )
