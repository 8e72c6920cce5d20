"""The warm path behind the solver protocol."""

import threading

import numpy as np

from shadowcat_solvers.program import Limits, Point, Program, Round, Solution, Stop
from shadowcat_solvers.warm.relaxation import TIGHT, scaled, workspace
from shadowcat_solvers.warm.search import search

# For tight rows. A small inverse stays in the cache; a huge one loses to a general engine.
_USUAL_ROOM, _MOST_ROOM = 328, 2600
_ORIGIN = Point(np.empty(0, np.int64), np.empty(0))
_EMPTY_BASIS = np.zeros(1, np.uint32)


class _Scratch(threading.local):
    """Working arrays for each thread. A round leaves nothing in them that the next one reads."""

    def __init__(self, program: Program) -> None:
        self.relaxation = workspace(program, _USUAL_ROOM)


class Warm:
    """Ends with ``LIMIT`` when its nodes or its room run out, or its numbers drift."""

    def __init__(self, program: Program) -> None:
        self._program, self._scratch = program, _Scratch(program)
        self._matrix, self._shape = scaled(program)
        self._most_room = min(_MOST_ROOM, *program.matrix.shape)

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        point = _ORIGIN if start is None or start.point is None else start.point
        first = _EMPTY_BASIS if start is None or start.basis is None else start.basis
        if not len(first) or first[0] > self._most_room:
            first = _EMPTY_BASIS
        while True:
            lp = self._scratch.relaxation
            if first[0] <= len(lp.tight):
                finished, found, bound, columns, values, basis = search(
                    self._matrix,
                    self._shape,
                    lp,
                    round_,
                    float(limits.gap),
                    limits.nodes,
                    first,
                    *point,
                )
                if finished or lp.counts[TIGHT] < len(lp.tight) or len(lp.tight) == self._most_room:
                    break
            self._scratch.relaxation = workspace(self._program, min(2 * len(lp.tight), _MOST_ROOM))
        stop = Stop.LIMIT if not finished else Stop.OPTIMAL if found else Stop.INFEASIBLE
        return Solution(stop, Point(columns, values) if found else None, bound, "warm", basis)
