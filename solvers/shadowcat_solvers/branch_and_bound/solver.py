"""The built-in branch and bound, as a `Solver`."""

import threading

import numpy as np

from shadowcat_solvers.program import Limits, Point, Program, Round, Solution, Stop

from .relaxation import TIGHT, scaled, workspace
from .search import search

# Sizes of the basis. A small inverse stays in the cache; a huge one loses to a general engine.
_USUAL_SIZE, _MAX_SIZE = 328, 2600
_ORIGIN = Point(np.empty(0, np.int64), np.empty(0))
_EMPTY_BASIS = np.zeros(1, np.uint32)


class _Scratch(threading.local):
    """Working arrays for each thread. A round leaves nothing in them that the next one reads."""

    def __init__(self, program: Program) -> None:
        self.relaxation = workspace(program, _USUAL_SIZE)


class BranchAndBound:
    """Branch and bound on a dual simplex, warm-started from the last round's basis and answer.

    It stops with ``Stop.LIMIT`` when its nodes run out, its basis grows too large, or rounding
    errors build up. Its name under ``solves`` is ``warm``.

    Parameters
    ----------
    program
        The program whose rounds it will solve.
    """

    def __init__(self, program: Program) -> None:
        self._program, self._scratch = program, _Scratch(program)
        self._arrays = scaled(program)
        self._max_size = min(_MAX_SIZE, *program.matrix.shape)

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        point = _ORIGIN if start is None or start.point is None else start.point
        first = _EMPTY_BASIS if start is None or start.basis is None else start.basis
        if not len(first) or first[0] > self._max_size:
            first = _EMPTY_BASIS
        while True:
            lp = self._scratch.relaxation
            if first[0] <= len(lp.tight):
                finished, found, bound, columns, values, basis = search(
                    *self._arrays, lp, round_, (float(limits.gap), limits.nodes), (first, *point)
                )
                if finished or lp.counts[TIGHT] < len(lp.tight) or len(lp.tight) == self._max_size:
                    break
            self._scratch.relaxation = workspace(self._program, min(2 * len(lp.tight), _MAX_SIZE))
        stop = Stop.LIMIT if not finished else Stop.OPTIMAL if found else Stop.INFEASIBLE
        return Solution(stop, Point(columns, values) if found else None, bound, "warm", basis)
