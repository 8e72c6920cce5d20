"""CBC, through PuLP."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pulp

from shadowcat_solvers.general import GeneralSolver, Outcome, Problem
from shadowcat_solvers.interrupts import in_background
from shadowcat_solvers.program import Limits, SolverError, Stop


class Cbc(GeneralSolver):
    """The solver ``cbc``: COIN-OR's branch and cut, as the program that PuLP ships.

    Parameters
    ----------
    program
        The program whose rounds it will solve.
    """

    name = "cbc"

    def run(self, problem: Problem, limits: Limits) -> Outcome:
        objective, lower, upper, row_lower, row_upper = problem.round
        model = pulp.LpProblem("round", pulp.LpMinimize)
        columns = [
            model.add_variable(f"x{j}", low, high, pulp.LpInteger if binary else pulp.LpContinuous)
            for j, (low, high, binary) in enumerate(zip(lower, upper, problem.binary, strict=True))
        ]
        # PuLP leaves a constant out of the file that CBC reads, but the gap is relative to it.
        constant = model.add_variable("constant", 1, 1)
        terms = [*zip(columns, (-objective).tolist(), strict=True), (constant, -problem.offset)]
        model.setObjective(pulp.LpAffineExpression(terms))
        matrix = problem.matrix
        for row, (low, high) in enumerate(zip(row_lower, row_upper, strict=True)):
            entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
            members = [columns[j] for j in matrix.indices[entries]]
            coefficients = matrix.data[entries].tolist()
            total = pulp.LpAffineExpression(zip(members, coefficients, strict=True))
            if low == high:
                model += total == float(low)
                continue
            if low > -np.inf:
                model += total >= float(low)
            if high < np.inf:
                model += total <= float(high)

        began = time.perf_counter()
        _solve(model, limits)

        # Interrupted in its preprocessing, CBC can claim that there is no solution.
        in_time = time.perf_counter() - began < limits.seconds
        # After a limit `status` still says optimal; only `sol_status` tells them apart.
        if model.sol_status not in (pulp.LpSolutionOptimal, pulp.LpSolutionIntegerFeasible):
            infeasible = in_time and model.status == pulp.LpStatusInfeasible
            return Outcome(Stop.INFEASIBLE if infeasible else Stop.LIMIT)
        values = np.array([column.value() for column in columns], dtype=float)
        if model.sol_status == pulp.LpSolutionIntegerFeasible:
            return Outcome(Stop.LIMIT, values)
        value = problem.offset + float(objective @ values)
        return Outcome(Stop.OPTIMAL, values, value + limits.gap * abs(value))


def _solve(model: pulp.LpProblem, limits: Limits) -> None:
    """As ``model.solve``, which breaks on paths with spaces and leaves CBC running at Ctrl-C.

    CBC runs in the temporary folder, so it never sees that folder's name.
    """
    path = pulp.PULP_CBC_CMD.pulp_cbc_path
    options = f"-sec {limits.seconds} " * (limits.seconds < np.inf)
    options += f"-ratio {limits.gap} -maxNodes {limits.nodes} -timeMode elapsed"
    options += " -solve -printingOptions all -solution round.sol"
    command, quiet = [path, "round.mps", *options.split()], subprocess.DEVNULL
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            names = model.writeMPS(str(Path(folder, "round.mps")), rename=1)[:3]
            with subprocess.Popen(
                command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet
            ) as cbc:
                if status := in_background(cbc.wait, cbc.kill):
                    raise SolverError(f"cbc failed with exit status {status}")
            status, values, *_, solution_status = pulp.COIN_CMD(path=path).readsol_MPS(
                str(Path(folder, "round.sol")), model, *names
            )
    except OSError as error:
        raise SolverError(
            f"cbc cannot run here: {error}. Set solver.name to auto, scip or cp-sat."
        ) from error
    model.assignVarsVals(values)
    model.assignStatus(status, solution_status)
