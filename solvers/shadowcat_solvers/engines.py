"""Engines by name."""

from collections.abc import Callable

from shadowcat_solvers.program import Program, Solver, SolverError
from shadowcat_solvers.registry import PluginError, Registry
from shadowcat_solvers.verify import Verified

Engine = str | Callable[[Program], Solver]

SOLVERS: Registry[Callable[[Program], Solver]] = Registry("shadowcat.solvers")


def open_solver(engine: Engine, program: Program) -> Solver:
    """Make a solver for a program, with its answers checked.

    Parameters
    ----------
    engine
        The name of an installed solver, or something that builds one from a program.
    program
        The program whose rounds it will solve.

    Returns
    -------
    Solver

    Raises
    ------
    SolverError
        If the named solver cannot be loaded.
    """
    try:
        return Verified(program, SOLVERS[engine] if isinstance(engine, str) else engine)
    except PluginError as error:
        raise SolverError(f"the solver {error}") from error
