"""0-1 programs and the engines that solve them. Nothing here knows about testing."""

from shadowcat_solvers.engines import SOLVERS, Engine, open_solver
from shadowcat_solvers.program import (
    PRECISION,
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
    "PRECISION",
    "SOLVERS",
    "TOLERANCE",
    "Engine",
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
]
