"""Engines by name. Each is imported when first used, as their libraries are slow to load."""

from pkgutil import resolve_name

from shadowcat_solvers.program import Program, Solver
from shadowcat_solvers.verify import Verified

_ENGINES = {
    "auto": "shadowcat_solvers.auto:Auto",
    "cbc": "shadowcat_solvers.cbc:Cbc",
    "scip": "shadowcat_solvers.or_tools:Scip",
    "cp-sat": "shadowcat_solvers.or_tools:CpSat",
}


def solver_names() -> list[str]:
    return list(_ENGINES)


def open_solver(name: str, program: Program) -> Solver:
    """The named engine, ready for rounds of the program, with its answers checked."""
    return Verified(program, resolve_name(_ENGINES[name])(program))
