"""Judges a point against the program, whichever engine found it."""

import numpy as np

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints, kernel
from shadowcat_solvers.program import (
    TOLERANCE,
    Limits,
    Point,
    Program,
    Round,
    Solution,
    Solver,
    SolverError,
)


class Verifier:
    def __init__(self, program: Program) -> None:
        by_column = program.matrix.tocsc()
        starts, rows = by_column.indptr.astype(np.uint32), by_column.indices.astype(np.uint32)
        self._arrays = starts, rows, by_column.data, program.binary
        self._program = program

    def fault(self, round_: Round, point: Point) -> str | None:
        """What the point breaks, if anything."""
        broken = _first_broken(*self._arrays, *round_[1:], *point, TOLERANCE)
        if broken < 0:
            return None
        row = broken - len(round_.lower)
        return f"column {broken}" if row < 0 else f"row {self._program.row_names[row]}"


class Verified:
    """A solver whose every answer has been checked."""

    def __init__(self, program: Program, solver: Solver) -> None:
        self._verifier = Verifier(program)
        self._solver = solver

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        answer = self._solver.solve(round_, limits, start)
        if answer.point is not None and len(answer.point.columns) != len(answer.point.values):
            raise SolverError(f"{answer.engine} gave a malformed answer")
        if answer.point is not None and (fault := self._verifier.fault(round_, answer.point)):
            raise SolverError(f"{answer.engine} gave an answer that breaks {fault}")
        return answer


@kernel
def _first_broken(
    starts: Indices,
    rows: Indices,
    coefficients: Floats,
    binary: Bools,
    lower: Floats,
    upper: Floats,
    row_lower: Floats,
    row_upper: Floats,
    columns: Ints,
    values: Floats,
    tolerance: float,
) -> int:
    """A column, or the number of columns plus a row, or -1."""
    activity = np.zeros(len(row_lower))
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
    if forced:
        for j in range(len(lower)):
            if lower[j] > 0 and j not in columns:
                return j
    for row in range(len(activity)):
        if not row_lower[row] - tolerance <= activity[row] <= row_upper[row] + tolerance:
            return len(lower) + row
    return -1
