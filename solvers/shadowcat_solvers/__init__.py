"""0-1 programs and the engines that solve them. Nothing here knows about testing."""

from shadowcat_solvers.engines import open_solver, solver_names
from shadowcat_solvers.program import (
    TOLERANCE,
    Limits,
    Point,
    Program,
    ProgramBuilder,
    Round,
    Solution,
    Solver,
    SolverError,
    Stop,
)

__all__ = [
    "TOLERANCE",
    "Limits",
    "Point",
    "Program",
    "ProgramBuilder",
    "Round",
    "Solution",
    "Solver",
    "SolverError",
    "Stop",
    "open_solver",
    "solver_names",
]
