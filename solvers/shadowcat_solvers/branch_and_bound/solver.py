"""The built-in branch and bound, as a `Solver`."""

import threading
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from shadowcat_solvers.interrupts import INTERRUPTED, in_main_thread
from shadowcat_solvers.program import Limits, Point, Program, Round, Solution, Stop

from .model import model_of
from .search import search

_ORIGIN = Point(np.empty(0, np.int64), np.empty(0))
_EMPTY_BASIS = np.zeros(1, np.uint32)
_MODELS = WeakKeyDictionary[Program, tuple[Any, ...]]()  # Several solvers may share a program.


class _Scratch(threading.local):
    """Where the search writes its answer, for each thread."""

    def __init__(self, n: int) -> None:
        self.answer = np.empty(3 * n + 1, np.uint32), np.empty(n, np.int64), np.empty(n)
        self.interrupted = INTERRUPTED if in_main_thread() else np.zeros(1, np.bool_)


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
        self._model, self._scratch = model, _Scratch(len(program.upper))

    def solve(self, round_: Round, limits: Limits, start: Solution | None = None) -> Solution:
        point = _ORIGIN if start is None or start.point is None else start.point
        first = _EMPTY_BASIS if start is None or start.basis is None else start.basis
        scratch = self._scratch
        finished, bound, basis_size, size = search(
            self._model,
            round_[:],
            (float(limits.gap), limits.nodes),
            (first, *point),
            answer := scratch.answer,
            scratch.interrupted,
        )
        basis, columns, values = answer
        found = Point(columns[:size].copy(), values[:size].copy()) if size >= 0 else None
        stop = Stop.LIMIT if not finished else Stop.OPTIMAL if found else Stop.INFEASIBLE
        return Solution(stop, found, bound, "warm", basis[:basis_size].copy())
