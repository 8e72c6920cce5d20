"""One examinee's live test."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.bank import Bank
from shadowcat.delivery.plans import rest_of_plan
from shadowcat.delivery.state import State
from shadowcat.errors import InputError
from shadowcat.exposure.offer import Offer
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

    def __init__(
        self, engine: Engine, header: Header, state: State, omitted: list[int], shown: list[int]
    ) -> None:
        self._shown = shown  # The items that the host has been handed.
        self._engine, self._header, self._state, self._omitted = engine, header, state, omitted
        self._stepper, self._bank = engine.stepper_of(header), engine.design.bank
        self._lock = threading.RLock()

    @property
    def label(self) -> str:
        """As given at the start."""
        return self._header.label

    @property
    def done(self) -> bool:
        """Whether the test is over."""
        with self._lock:
            self._apply_withdrawals()
            return self._state.item is None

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
        return Result.of(self._stepper, self._state, self._omitted, self.label)

    def next_item(self) -> str | None:
        """The same id until it is answered, skipped or withdrawn; None once the test is over."""
        with self._lock:
            self._apply_withdrawals()
            return None if (item := self._state.item) is None else self._show([item])[0]

    def next_stage(self) -> list[str]:
        """The next item and the rest of its stage, to be answered in that order."""
        with self._lock:
            self._apply_withdrawals()
            return self._show(self._state.stage)

    def planned(self) -> list[str]:
        """The items that would follow the next stage, in order, if the test adapted no further."""
        with self._lock:
            self._apply_withdrawals()
            return [self._bank.ids[item] for item in rest_of_plan(self._stepper, self._state)]

    def answer_planned(self, item: str | int, score: int | None) -> None:
        """Enter an item that the host gave from an earlier plan, in place of the next item.

        A score of None is a skip. If the test has ended or the item has been withdrawn since,
        the answer does not count.
        """
        with self._lock:
            place = int(self._bank.places([item])[0])
            score = None if score is None else checked_score(self._bank, place, score)
            if place in self._state.presented():
                raise InputError(f"item {item} has been given already")
            if place == self._state.item:
                self._show([place])
            self._apply_withdrawals()
            if self._state.item is not None and str(item) not in self._engine.store.withdrawn():
                self._step(lambda state: self._stepper.instead(state, place, score, self._shown))
                self._show([place])

    def answer(self, item: str | int, score: int) -> None:
        """An answer to an item that was withdrawn while it was on show counts as a skip."""
        with self._lock:
            if self._awaits(item, score):
                self._step(lambda state: self._stepper.answer(state, int(score)))

    def omit(self, item: str | int) -> None:
        """The examinee left it blank, and that counts as wrong."""
        with self._lock:
            if self._awaits(item, 0) and (place := self._state.item) is not None:
                self._step(lambda state: self._stepper.answer(state, 0))
                self._omitted = [*self._omitted, place]

    def skip(self, item: str | int) -> None:
        """It is not scored and never returns, and another takes its place."""
        with self._lock:
            if self._awaits(item, 0):
                self._step(lambda state: self._stepper.skip(state, self._shown))

    def finish(self, reason: str = "finished early") -> Result:
        """End the test now, whether or not it meets the blueprint."""
        with self._lock:
            if (state := self._state).item is not None:
                reason = state.stop_reason or reason
                end = replace(state, choice=None, trial=None, stop_reason=reason, after=None)
                self._commit(self._header, end, [i for i in state.stage if i in self._shown])
            return self.result

    def to_json(self) -> str:
        """The whole session, for ``Engine.resume``."""
        with self._lock:
            own = self._header, self._state, self._omitted, self._shown
            return dump(self._stepper, self._engine.design.fingerprint, *own)

    def _awaits(self, item: str | int, score: object) -> bool:
        """True if this item awaits its score, and False if it has been withdrawn."""
        place = self._bank.attributes.index.get(str(item))
        if place is not None and place in self._state.stage:
            checked_score(self._bank, place, score)
        if place is not None and place == self._state.item:
            self._show([place])
        self._apply_withdrawals()
        state = self._state
        if place is not None and place == state.item:
            checked_score(self._bank, place, score)
            return True
        answered = place in state.standing.responses.items
        if str(item) in self._engine.store.withdrawn() and not answered:
            return False
        if state.item is None:
            raise InputError(f"the test is over, so it takes no answer to {item}")
        raise InputError(f"the item awaiting an answer is {self._bank.ids[state.item]}, not {item}")

    def _show(self, items: list[int]) -> list[str]:
        self._shown += [item for item in items if item not in self._shown]
        return [self._bank.ids[item] for item in items]

    def _apply_withdrawals(self) -> None:
        if self._state.item is not None and (items := self._engine.withdrawn()) is not None:
            pool = self._state.offer.pool
            if pool is None or pool[items].any() or items[self._state.item]:
                self._step(
                    lambda state: self._stepper.withdraw(state, items, self._shown), response=False
                )

    def _step(self, action: Callable[[State], State], *, response: bool = True) -> None:
        before = self._state

        def under(offer: Offer) -> State:
            return action(before if offer is before.offer else replace(before, offer=offer))

        self._commit(*self._engine.counter.step(self._header, before, under, response=response))

    def _commit(self, header: Header, state: State, on_show: Sequence[int] = ()) -> None:
        if state.item is None:
            self._engine.counter.finish(header, state, on_show)
        self._header, self._state = header, state

    def __repr__(self) -> str:
        state = self._state
        status = state.stop_reason if state.item is None else "under way"
        return f"<Session {self.label}: {len(state.standing.responses.items)} items, {status}>"
