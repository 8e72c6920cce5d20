"""The built-in branch and bound, as a `Solver`."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from shadowcat_solvers.interrupts import INTERRUPTED, in_main_thread
from shadowcat_solvers.program import Limits, Point, Program, Round, Solution, Stop

from .model import model_of
from .search import search

_ORIGIN = Point(np.empty(0, np.int64), np.empty(0))
_EMPTY_BASIS = np.zeros(1, np.uint32)
_NOT_INTERRUPTED = np.zeros(1, np.bool_)
_MODELS = WeakKeyDictionary[Program, tuple[Any, ...]]()  # Several solvers may share a program.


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
        if (model := _MODELS.get(program)) is None:
            model = _MODELS[program] = tuple(model_of(program))
        self._model = model

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        point = _ORIGIN if start is None or start.point is None else start.point
        first = _EMPTY_BASIS if start is None or start.basis is None else start.basis
        interrupted = INTERRUPTED if in_main_thread() else _NOT_INTERRUPTED
        finished, found, bound, columns, values, basis = search(
            self._model, round_[:], (float(limits.gap), limits.nodes), (first, *point), interrupted
        )
        stop = Stop.LIMIT if not finished else Stop.OPTIMAL if found else Stop.INFEASIBLE
        return Solution(stop, Point(columns, values) if found else None, bound, "warm", basis)
