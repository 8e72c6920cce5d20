"""CBC, through PuLP."""

import time

import numpy as np
import pulp

from shadowcat_solvers.general import GeneralSolver, Outcome, Problem
from shadowcat_solvers.program import Limits, SolverError, Stop


class Cbc(GeneralSolver):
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
            total = pulp.LpAffineExpression(
                zip(members, matrix.data[entries].tolist(), strict=True)
            )
            if low == high:
                model += total == float(low)
                continue
            if low > -np.inf:
                model += total >= float(low)
            if high < np.inf:
                model += total <= float(high)

        command = pulp.COIN_CMD(
            path=pulp.PULP_CBC_CMD.pulp_cbc_path,
            msg=False,
            gapRel=limits.gap,
            maxNodes=limits.nodes,
            timeLimit=limits.seconds if limits.seconds < np.inf else None,
        )
        if any(letter.isspace() for letter in command.tmpDir):
            raise SolverError(
                f"CBC cannot work in the temporary folder {command.tmpDir!r}, which has a space "
                "in its path; set TMPDIR to another"
            )
        began = time.perf_counter()
        try:
            model.solve(command)
        except pulp.PulpSolverError as error:
            raise SolverError(f"cbc failed: {error}") from error

        # Interrupted in its preprocessing, CBC can claim that there is no solution.
        in_time = time.perf_counter() - began < limits.seconds
        # After a limit `status` still says optimal; only `sol_status` tells them apart.
        if model.sol_status not in (pulp.LpSolutionOptimal, pulp.LpSolutionIntegerFeasible):
            return Outcome(
                Stop.INFEASIBLE
                if in_time and model.status == pulp.LpStatusInfeasible
                else Stop.LIMIT
            )
        values = np.array([column.value() for column in columns], dtype=float)
        if model.sol_status == pulp.LpSolutionIntegerFeasible:
            return Outcome(Stop.LIMIT, values)
        value = problem.offset + float(objective @ values)
        return Outcome(Stop.OPTIMAL, values, value + limits.gap * abs(value))
