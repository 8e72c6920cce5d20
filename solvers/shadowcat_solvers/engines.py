"""Engines by name."""

from collections.abc import Callable

from shadowcat_solvers.program import Program, Solver
from shadowcat_solvers.registry import Registry
from shadowcat_solvers.verify import Verified

Engine = str | Callable[[Program], Solver]

SOLVERS: Registry[Callable[[Program], Solver]] = Registry("shadowcat.solvers")


def open_solver(engine: Engine, program: Program) -> Solver:
    """The engine, ready for rounds of the program, with its answers checked."""
    return Verified(program, (SOLVERS[engine] if isinstance(engine, str) else engine)(program))
