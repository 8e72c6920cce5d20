"""SCIP and CP-SAT, through OR-Tools."""

from abc import abstractmethod

import numpy as np
from ortools.linear_solver.python import model_builder_helper as helper
from scipy import sparse

from shadowcat_solvers.general import GeneralSolver, Outcome, Problem
from shadowcat_solvers.program import Limits, SolverError, Stop


class _OrTools(GeneralSolver):
    backend: str

    @abstractmethod
    def parameters(self, problem: Problem, limits: Limits) -> str: ...

    def run(self, problem: Problem, limits: Limits) -> Outcome:
        objective, lower, upper, row_lower, row_upper = problem.round
        model = helper.ModelBuilderHelper()
        matrix = sparse.csr_matrix(problem.matrix)
        model.fill_model_from_sparse_data(lower, upper, objective, row_lower, row_upper, matrix)
        model.set_maximize(True)
        model.set_objective_offset(problem.offset)
        for column in np.flatnonzero(problem.binary).tolist():
            model.set_var_integrality(column, True)
        if problem.hint is not None:
            for column, value in enumerate(problem.hint.tolist()):
                model.add_hint(column, value)

        solver = helper.ModelSolverHelper(self.backend)
        solver.set_solver_specific_parameters(self.parameters(problem, limits))
        if limits.seconds < np.inf:
            solver.set_time_limit_in_seconds(limits.seconds)
        solver.solve(model)
        match solver.status().name:
            case "OPTIMAL":
                return Outcome(
                    Stop.OPTIMAL, solver.variable_values(), solver.best_objective_bound()
                )
            case "FEASIBLE":
                return Outcome(Stop.LIMIT, solver.variable_values(), solver.best_objective_bound())
            case "INFEASIBLE":
                return Outcome(Stop.INFEASIBLE)
            case "NOT_SOLVED" | "UNKNOWN_STATUS":
                return Outcome(Stop.LIMIT)
            case status:
                raise SolverError(f"{self.name} ended with {status}: {solver.status_string()}")


class Scip(_OrTools):
    name = backend = "scip"

    def parameters(self, problem: Problem, limits: Limits) -> str:
        # SCIP's tolerance is relative to a row's total, and ours is absolute.
        return (
            f"limits/gap = {limits.gap}\nlimits/totalnodes = {limits.nodes}\n"
            "numerics/feastol = 1e-9\n"
        )


class CpSat(_OrTools):
    name, backend = "cp-sat", "sat"

    def run(self, problem: Problem, limits: Limits) -> Outcome:
        # CP-SAT rejects as invalid a range that holds no attainable total, such as 2x = 5. As two
        # one-sided rows, it is infeasible.
        lower, upper = problem.round.row_lower, problem.round.row_upper
        sides = problem.round._replace(
            row_lower=np.concatenate([lower, np.full_like(lower, -np.inf)]),
            row_upper=np.concatenate([np.full_like(upper, np.inf), upper]),
        )
        matrix = sparse.csr_array(sparse.vstack([problem.matrix, problem.matrix]))
        return super().run(problem._replace(matrix=matrix, round=sides), limits)

    def parameters(self, problem: Problem, limits: Limits) -> str:
        # One worker repeats exactly. CP-SAT makes continuous columns whole, so it is told to
        # give them a fine grid, and to keep their range. On that grid its presolve can cut off the
        # optimum.
        return (
            f"num_workers: 1, linearization_level: 2, relative_gap_limit: {limits.gap}, "
            f"absolute_gap_limit: 0, max_number_of_conflicts: {limits.nodes}, "
            "mip_wanted_precision: 1e-8, mip_var_scaling: 1e6, mip_max_bound: 1e13, "
            "mip_scale_large_domain: true, catch_sigint_signal: false, "
            f"cp_model_presolve: {str(problem.binary.all()).lower()}"
        )
