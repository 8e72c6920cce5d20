"""One examinee's live test."""

from __future__ import annotations

import threading
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.bank import Bank
from shadowcat.delivery.state import State
from shadowcat.errors import InputError
from shadowcat.live.result import Result
from shadowcat.live.saved import Header, dump
from shadowcat_solvers.compiled import Floats

if TYPE_CHECKING:
    from shadowcat.live.engine import Engine


def checked_score(bank: Bank, item: int, score: object) -> int:
    top = int(bank.items.categories[item] - 1) if bank.calibrated[item] else 99
    if not isinstance(score, Real | np.bool_) or score not in range(top + 1):
        raise InputError(
            f"the score is {score!r}, but item {bank.ids[item]} takes whole scores from 0 to {top}"
        )
    return int(float(score))


class Session:
    """Made by ``Engine.start`` or ``Engine.resume``. A call that raises changes nothing."""

    def __init__(self, engine: Engine, header: Header, state: State, omitted: list[int]) -> None:
        self._engine, self._header, self._state, self._omitted = engine, header, state, omitted
        self._stepper, self._bank = engine.stepper, engine.design.bank
        self._lock = threading.RLock()

    @property
    def label(self) -> str:
        """As given at the start."""
        return self._header.label

    @property
    def done(self) -> bool:
        """Whether the test is over."""
        return self.next_item() is None

    @property
    def estimate(self) -> Floats:
        """The interim estimate."""
        return self._state.standing.estimate.theta.copy()

    @property
    def se(self) -> Floats:
        """The interim standard error."""
        return self._state.standing.estimate.se

    @property
    def result(self) -> Result:
        """The outcome, once the test is over."""
        if not self.done:
            raise InputError("the test is not over; to end it now, call finish()")
        return Result.of(self._stepper, self._state, self._omitted)

    def next_item(self) -> str | None:
        """The same id until it is answered, skipped or withdrawn; None once the test is over."""
        with self._lock:
            self._commit(self._current())
            return None if self._state.item is None else self._bank.ids[self._state.item]

    def answer(self, item: str | int, score: int) -> None:
        """An answer to an item that was withdrawn while it was on show counts as a skip."""
        with self._lock:
            place = self._awaited(item)
            score, state = checked_score(self._bank, place, score), self._current()
            self._commit(self._stepper.answer(state, score) if state.item == place else state)

    def omit(self, item: str | int) -> None:
        """The examinee left it blank, and that counts as wrong."""
        with self._lock:
            place = self._awaited(item)
            self.answer(item, 0)
            if place in self._state.standing.responses.items:
                self._omitted = [*self._omitted, place]

    def skip(self, item: str | int) -> None:
        """It is not scored and never returns, and another takes its place."""
        with self._lock:
            place, state = self._awaited(item), self._current()
            self._commit(self._stepper.skip(state) if state.item == place else state)

    def finish(self) -> Result:
        """End the test now, whether or not it meets the blueprint."""
        with self._lock:
            if (state := self._state).item is not None:
                reason = state.stop_reason or "finished early"
                self._commit(
                    replace(state, choice=None, trial=None, stop_reason=reason, after=None)
                )
            return self.result

    def to_json(self) -> str:
        """The whole session, for ``Engine.resume``."""
        with self._lock:
            return dump(self._stepper, self._header, self._state, self._omitted)

    def _awaited(self, item: str | int) -> int:
        if (place := self._state.item) is None:
            raise InputError(f"the test is over, so it takes no answer to {item}")
        if str(item) != self._bank.ids[place]:
            raise InputError(f"the item awaiting an answer is {self._bank.ids[place]}, not {item}")
        return place

    def _current(self) -> State:
        withdrawn = self._engine.withdrawn()
        return self._state if withdrawn is None else self._stepper.withdraw(self._state, withdrawn)

    def _commit(self, state: State) -> None:
        if state.item is None and state is not self._state:
            self._engine.counter.finish(self._header, state)
        self._state = state

    def __repr__(self) -> str:
        state = self._state
        status = state.stop_reason if state.item is None else "under way"
        return f"<Session {self.label}: {len(state.standing.responses.items)} items, {status}>"
