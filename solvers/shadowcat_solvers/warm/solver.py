"""The warm path behind the solver protocol."""

import threading

import numpy as np

from shadowcat_solvers.program import Limits, Point, Program, Round, Solution, Stop
from shadowcat_solvers.warm.relaxation import scaled, workspace
from shadowcat_solvers.warm.search import search

_ORIGIN = Point(np.empty(0, np.int64), np.empty(0))
_EMPTY_BASIS = np.zeros(1, np.uint32)


class _Scratch(threading.local):
    """Working arrays for each thread. A round leaves nothing in them that the next one reads."""

    def __init__(self, program: Program) -> None:
        self.relaxation = workspace(program)


class Warm:
    """Ends with ``LIMIT`` when its nodes run out or its numbers drift."""

    def __init__(self, program: Program) -> None:
        self._matrix, self._shape = scaled(program)
        self._scratch = _Scratch(program)

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        point = _ORIGIN if start is None or start.point is None else start.point
        basis = _EMPTY_BASIS if start is None or start.basis is None else start.basis
        finished, found, bound, columns, values, basis = search(
            self._matrix,
            self._shape,
            self._scratch.relaxation,
            round_,
            float(limits.gap),
            limits.nodes,
            basis,
            *point,
        )
        stop = Stop.LIMIT if not finished else Stop.OPTIMAL if found else Stop.INFEASIBLE
        return Solution(stop, Point(columns, values) if found else None, bound, "warm", basis)
