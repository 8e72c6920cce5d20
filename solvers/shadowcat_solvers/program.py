"""The neutral form of a 0-1 program, and what an engine takes and returns."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shadowcat_solvers.compiled import Bools, Floats, Indices, Ints

# A total of binary columns may pass a bound by this share of the summed sizes of its terms. So
# 0.1 + 0.2 is at most 0.3, and the unit of measurement makes no difference.
PRECISION = 1e-12
# Engines compute continuous columns less exactly. One may pass its bounds by this much, and a row
# that has one by this share of its largest coefficient.
TOLERANCE = 1e-6
# Engines have absolute tolerances, which suit coefficients of about these sizes.
_USUAL_SIZES = 2.0**-4, 2.0**10


def working_unit(sizes: ArrayLike) -> Floats:
    """For each size, the power of two to divide it by so that it suits engines; 1 if it does."""
    sizes = np.where(np.equal(sizes, 0), 1.0, sizes)
    is_usual = sizes == np.clip(sizes, *_USUAL_SIZES)
    return np.where(is_usual, 1.0, 2.0 ** np.ceil(np.log2(sizes)))


def largest_coefficients(matrix: sparse.csr_array) -> Floats:
    """The absolute size of each row's largest coefficient."""
    if not matrix.nnz:
        return np.zeros(matrix.shape[0])
    return np.asarray(abs(matrix).max(axis=1).toarray().ravel())


class SolverError(RuntimeError):
    """An engine failed, or gave an answer that breaks the program."""


class Round(NamedTuple):
    """What changes between solves: the objective to maximise, and bounds within the program's."""

    objective: Floats
    lower: Floats
    upper: Floats
    row_lower: Floats
    row_upper: Floats


@dataclass(frozen=True, eq=False)
class Program:
    """Rows ``row_lower <= matrix @ x <= row_upper`` over columns ``0 <= x <= upper``.

    A column is binary or continuous. ``priority`` is higher for the columns to branch on first;
    an engine may ignore it.
    """

    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    row_names: tuple[str, ...]
    upper: Floats
    binary: Bools
    priority: Ints

    @property
    def continuous_rows(self) -> Bools:
        """Which rows have a continuous column."""
        return np.asarray(abs(self.matrix) @ ~self.binary > 0)

    def round(self, objective: ArrayLike) -> Round:
        """A round with the program's own bounds."""
        lower, upper = np.zeros(len(self.upper)), self.upper.copy()
        gains = np.array(objective, dtype=float)
        return Round(gains, lower, upper, self.row_lower.copy(), self.row_upper.copy())


class ProgramBuilder:
    """Collects columns and rows."""

    def __init__(self) -> None:
        self._columns: list[tuple[float, bool, int]] = []
        self._rows: list[tuple[str, float, float]] = []
        self._indices: list[Ints] = [np.empty(0, np.int64)]
        self._coefficients: list[Floats] = [np.empty(0)]

    def add_columns(
        self, count: int, *, upper: float = 1.0, binary: bool = True, priority: int = 0
    ) -> Ints:
        if not 0 <= upper < np.inf or (binary and upper not in (0, 1)):
            raise ValueError(f"a column cannot have the upper bound {upper}")
        self._columns += [(upper, binary, priority)] * count
        return np.arange(len(self._columns) - count, len(self._columns))

    def add_row(
        self,
        name: str,
        columns: ArrayLike,
        coefficients: ArrayLike,
        lower: float = -np.inf,
        upper: float = np.inf,
    ) -> int:
        indices = np.asarray(columns, dtype=np.int64)
        self._indices.append(indices)
        self._coefficients.append(np.full(len(indices), coefficients, dtype=float))
        self._rows.append((name, lower, upper))
        return len(self._rows) - 1

    def build(self) -> Program:
        starts = np.cumsum([len(row) for row in self._indices])
        entries = np.concatenate(self._coefficients), np.concatenate(self._indices), starts
        matrix = sparse.csr_array(entries, shape=(len(self._rows), len(self._columns)))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if not np.isfinite(matrix.data).all():
            raise ValueError("every coefficient must be finite")
        return Program(
            matrix,
            row_lower=np.array([row[1] for row in self._rows], float),
            row_upper=np.array([row[2] for row in self._rows], float),
            row_names=tuple(row[0] for row in self._rows),
            upper=np.array([column[0] for column in self._columns], float),
            binary=np.array([column[1] for column in self._columns], bool),
            priority=np.array([column[2] for column in self._columns], np.int64),
        )


class Limits(NamedTuple):
    """When a search may end. Without ``seconds``, work is only counted, so a run repeats exactly.

    ``gap`` is relative to the smaller of the answer's absolute value and the sum of its positive
    terms, so a large penalty that cannot be avoided does not loosen it.
    """

    gap: float = 1e-4
    nodes: int = 200_000
    seconds: float = np.inf


class Stop(Enum):
    """Why a search ended. After ``LIMIT`` there may or may not be a point."""

    OPTIMAL = "optimal"
    INFEASIBLE = "infeasible"
    LIMIT = "limit"


class Point(NamedTuple):
    """The columns that are not zero, ascending, and their values."""

    columns: Ints
    values: Floats

    def worth(self, round_: Round) -> float:
        return float(round_.objective[self.columns] @ self.values)


class Solution(NamedTuple):
    """An engine's answer, and the start of the next round. No point exceeds ``bound``."""

    stop: Stop
    point: Point | None
    bound: float
    engine: str
    basis: Indices | None = None


class Solver(Protocol):
    """Solves rounds of one program. The answer depends on the arguments alone."""

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        """``start`` is an earlier answer, which need not be feasible in this round."""
