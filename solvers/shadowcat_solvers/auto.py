"""The default engine: the warm path first, and a general engine for what that leaves open."""

from functools import cached_property

from shadowcat_solvers.engines import open_solver
from shadowcat_solvers.program import Limits, Program, Round, Solution, Solver, SolverError, Stop
from shadowcat_solvers.warm.solver import Warm

# Past this many nodes, the cuts and presolve of a general engine are worth their start-up.
_WARM_NODES = 50_000


class Auto:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._warm = Warm(program)

    @cached_property
    def _scip(self) -> Solver:
        return open_solver("scip", self._program)

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        first = self._warm.solve(round_, Limits(limits.gap, min(limits.nodes, _WARM_NODES)), start)
        if first.stop is not Stop.LIMIT:
            return first
        try:
            second = self._scip.solve(round_, limits, first)
        except SolverError:
            second = open_solver("cbc", self._program).solve(round_, limits, first)
        return second._replace(bound=min(first.bound, second.bound), basis=first.basis)
