"""Judges a point against the program, whichever engine found it."""

import time
from collections.abc import Callable

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, kernel
from shadowcat_solvers.cuts import Cuts
from shadowcat_solvers.program import (
    PRECISION,
    TOLERANCE,
    Limits,
    Point,
    Program,
    Round,
    Solution,
    Solver,
    SolverError,
    Stop,
    largest_coefficients,
)

_MOST_NEAR_MISSES = 200  # In one round, which then counts as out of work.
# The matrix by column, which columns are binary, each row's slack, and the two tolerances.
_Arrays = tuple[Indices, Indices, Floats, Bools, Floats, float, float]


class Verifier:
    """Checks points against a program's rows and a round's bounds."""

    def __init__(self, program: Program) -> None:
        by_column = program.matrix.tocsc()
        starts, rows = by_column.indptr.astype(np.uint32), by_column.indices.astype(np.uint32)
        slack = TOLERANCE * largest_coefficients(program.matrix) * program.continuous_rows
        self._arrays = starts, rows, by_column.data, program.binary, slack, TOLERANCE, PRECISION
        self._program = program

    def first_broken(self, round_: Round, point: Point) -> int:
        """The first bound broken: a column, or the number of columns plus a row; -1 if none is."""
        # numba takes a plain tuple in half the time of a named one.
        return _first_broken(self._arrays, round_[:], *point)

    def fault(self, round_: Round, point: Point) -> str | None:
        """What the point breaks, if anything."""
        if (broken := self.first_broken(round_, point)) < 0:
            return None
        row = broken - len(round_.lower)
        return f"column {broken}" if row < 0 else f"row {self._program.row_names[row]}"

    def feasible_start(self, round_: Round, start: Solution | None) -> Point | None:
        """The earlier answer's point, if it is feasible in this round."""
        point = None if start is None else start.point
        return None if point is None or self.fault(round_, point) else point


class Verified:
    """An engine whose every answer has been checked.

    Engines have wider tolerances than the check. So after a near miss of a sum, the round is
    solved again with cuts against it.
    """

    def __init__(self, program: Program, engine: Callable[[Program], Solver]) -> None:
        self._program, self._engine = program, engine
        self._verifier, self._solver = Verifier(program), engine(program)

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        deadline = time.perf_counter() + limits.seconds
        answer = self._solver.solve(round_, limits, start)
        if answer.point is not None and len(answer.point.columns) != len(answer.point.values):
            raise SolverError(f"{answer.engine} gave a malformed answer")
        if answer.point is None or self._verifier.first_broken(round_, answer.point) < 0:
            return answer
        answer = self._with_cuts(round_, limits, answer, deadline)
        if answer.point is None and (known := self._verifier.feasible_start(round_, start)):
            return answer._replace(stop=Stop.LIMIT, point=known)
        return answer

    def _with_cuts(
        self, round_: Round, limits: Limits, answer: Solution, deadline: float
    ) -> Solution:
        cuts, width, seen = Cuts(self._program, round_), len(round_.lower), set[bytes]()
        first_broken = self._verifier.first_broken
        while (point := answer.point) and (broken := first_broken(round_, point)) >= 0:
            is_new = point.columns.tobytes() not in seen
            if not (is_new and broken >= width and cuts.add(broken - width, point)):
                fault = self._verifier.fault(round_, point)
                raise SolverError(f"{answer.engine} gave an answer that breaks {fault}")
            seen.add(point.columns.tobytes())
            if len(seen) > _MOST_NEAR_MISSES or (left := deadline - time.perf_counter()) <= 0:
                return answer._replace(stop=Stop.LIMIT, point=None)
            program, wider = cuts.applied()
            again = self._engine(program).solve(wider, limits._replace(seconds=left))
            if again.point is not None:
                own = again.point.columns < width
                point = Point(again.point.columns[own], again.point.values[own])
                again = again._replace(point=point)
            answer = again._replace(basis=answer.basis)
        return answer


@kernel
def _first_broken(
    program: _Arrays, round_: tuple[Floats, ...], columns: Ints, values: Floats
) -> int:
    starts, rows, coefficients, binary, slack, tolerance, precision = program
    _, lower, upper, row_lower, row_upper = round_
    activity, allowed = np.zeros(len(row_lower)), slack.copy()
    forced = 0
    for j in range(len(lower)):
        forced += int(lower[j] > 0)
    for k in range(len(columns)):
        j, value = int(columns[k]), values[k]
        if j < 0 or j >= len(lower) or (k > 0 and j <= columns[k - 1]):
            return 0
        if not lower[j] - tolerance <= value <= upper[j] + tolerance or (binary[j] and value != 1):
            return j
        forced -= int(lower[j] > 0)
        for entry in range(starts[j], starts[j + 1]):
            activity[rows[entry]] += coefficients[entry] * value
            allowed[rows[entry]] += precision * abs(coefficients[entry] * value)
    if forced:
        for j in range(len(lower)):
            if lower[j] > 0 and j not in columns:
                return j
    for row in range(len(activity)):
        if not max(row_lower[row] - activity[row], activity[row] - row_upper[row]) <= allowed[row]:
            return len(lower) + row
    return -1
