import numpy as np
import pytest

from shadowcat_solvers import Limits, Point, ProgramBuilder, SolverError, Stop
from shadowcat_solvers.general import GeneralSolver, Outcome
from shadowcat_solvers.verify import Verified, Verifier


@pytest.fixture
def program():
    builder = ProgramBuilder()
    builder.add_row("pair", builder.add_columns(4), 1, 2, 2)
    return builder.build()


def test_an_engine_that_calls_halves_optimal_is_caught(program):
    class Halves(GeneralSolver):
        name = "halves"

        def run(self, problem, limits):
            return Outcome(Stop.OPTIMAL, np.full(4, 0.5), 2.0)

    with pytest.raises(SolverError, match="halves gave an answer that breaks column 0"):
        Verified(program, Halves).solve(program.round(np.ones(4)), Limits())


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ([1, 2], None),
        ([1], "row pair"),
        ([0, 2], "column 1"),
        ([1, 3], "column 3"),
        ([1, 1], "column 0"),
        ([1, 9], "column 0"),
    ],
)
def test_faults_are_named(program, columns, fault):
    round_ = program.round(np.ones(4))
    round_.lower[1], round_.upper[3] = 1, 0
    point = Point(np.array(columns), np.ones(len(columns)))
    assert Verifier(program).fault(round_, point) == fault
