"""The step of a test under [timing]: it keeps the time, plans for it, and ends at its limit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shadowcat.delivery.sharing import SharingStepper
from shadowcat.delivery.state import Examinee, State
from shadowcat.delivery.stepper import Stepper
from shadowcat.delivery.timing import OUT_OF_TIME, TimeUsed, Timing
from shadowcat.exposure.control import Allotment
from shadowcat.exposure.offer import Offer
from shadowcat.selection.method import Choice
from shadowcat.selection.segments import fewest_by_segment
from shadowcat_solvers.compiled import Ints


class TimedStepper(Stepper):
    """A `Stepper` whose states have a clock. It takes the same arguments, and the ``timing``."""

    def __init__(self, *arguments: Any, timing: Timing) -> None:
        super().__init__(*arguments)
        self._timing = timing

    def before_start(self, examinee: Examinee, allotment: Allotment | None = None) -> State:
        return super().before_start(examinee, allotment).timed(TimeUsed())

    def start(
        self, examinee: Examinee, seed: int, number: int, allotment: Allotment | None = None
    ) -> State:
        return self._paced(super().start(examinee, seed, number, allotment))

    def respond_to(self, state: State, item: int, score: int | None, seconds: float = 0.0) -> State:
        """A response that takes the test past its limit does not count, and ends it."""
        if (clock := _clock(state)).total + seconds > self._timing.limit:
            return self._out_of_time(state, item)
        state = state.timed(self._timing.after(clock, item, seconds))
        return self._paced(super().respond_to(state, item, score))

    def simulated(
        self, examinee: Examinee, seed: int, number: int, allotment: Allotment | None, scores: Ints
    ) -> Iterator[State]:
        state = self.start(examinee, seed, number, allotment)
        times = self._timing.drawn(seed, number)
        while (item := state.item) is not None:
            yield state
            state = self.respond_to(state, item, scores.item(item), times.item(item))
        yield state

    def offer(self, state: State, wanted: int | None = None) -> Offer:
        offer, clock = super().offer(state, wanted), _clock(state)
        if clock.unreached is not None:
            return offer._replace(wanted=None, ending=True)
        if not clock.pressed:
            return offer
        ahead = state.rules.lengths[-1] - len(state.sequence.given)
        time = self._timing.left(clock, state.slots, ahead)
        if wanted:
            # With time for only the quickest of the items still owed, none would be left to spare.
            counts = offer.sequence.segment_counts()
            fewest = fewest_by_segment(
                state.rules.blueprint.segment_lengths, offer._replace(wanted=1)
            )
            owed = np.subtract(fewest, counts)
            wanted = wanted if owed @ self._timing.by_segment <= time.budget(owed.sum()) else 0
        return Offer(*offer[:3], wanted, time)

    def _chosen(
        self, state: State, last: Choice | None, wanted: int | None, *, whole: bool
    ) -> State:
        """A test that could end here does not begin several items that it has no time for."""
        chosen, clock = super()._chosen(state, last, wanted, whole=whole), _clock(state)
        if whole and clock.pressed and len(coming := chosen.coming()) > 1:
            time = self._timing.left(clock, state.slots)
            return (
                state.choosing(None, OUT_OF_TIME) if time.exceeded_by(np.array(coming)) else chosen
            )
        return chosen

    def _paced(self, state: State) -> State:
        """The same state if its plan fits the time left; or else one that is planned for that.

        So under a generous limit, examinees can share their states. Where time could decide a
        test's length or a whole stage, it is a part of every choice.
        """
        timing, clock, choice = self._timing, _clock(state), state.choice
        if clock.pressed or choice is None or not timing.adapts:
            return state
        if len(lengths := state.rules.lengths) == 1 and not choice.stage:
            time, model = timing.left(clock, state.slots), timing.model
            count = lengths.start - len(given := state.sequence.given)
            if len(choice.planned):
                fits = model.total(choice.planned) - model.total(given) <= time.budget(count)
            else:
                fits = model.expected.item(choice.item) <= time.longest_first(count)
            if fits:
                return state
        state = state.timed(clock._replace(pressed=True))
        return self._advance(state.choosing(), choice._replace(stage=()))

    def _out_of_time(self, state: State, item: int) -> State:
        """End the test, of which this item was on show.

        Each unreached item is chosen as if the one before had been answered wrongly. Under one plan
        for them all, a weak examinee would gain by stalling after a lucky start.
        """
        clock, answered = _clock(state), len(state.sequence.given)
        shown = dict.fromkeys([item, *state.sequence.handed_out])
        state = state._replace(slots=None, field_test_item=None, clock=clock._replace(unreached=0))
        while not self._is_over(state):
            state = self.answer(state, 0)
        state = state.timed(clock._replace(unreached=len(state.sequence.given) - answered))
        return state.choosing(None, OUT_OF_TIME).handing_out(tuple(shown))

    def _is_over(self, state: State) -> bool:
        """Whether enough unreached items are scored: by default, once the test is valid.

        A heuristic's test that is not valid ends where no further item would bring it closer.
        """
        rules, items = state.rules, state.standing.responses.items
        if (choice := state.choice) is None or self._timing.unreached == "ignored":
            return True
        lengths = rules.blueprint.lengths if rules.multistage is None else rules.lengths
        if len(items) < lengths.start or self._timing.unreached != "wrong":
            return False
        has_plan = len(choice.planned) > 0
        return rules.auditor.is_valid(items) or (
            not has_plan and rules.method.may_stop(state.standing, choice)
        )


class TimedSharingStepper(SharingStepper, TimedStepper):
    """Examinees share their states for as long as their time has decided nothing."""

    def answer(self, state: State, score: int) -> State:
        if (clock := _clock(state)).pressed or clock.unreached is not None:
            return Stepper.answer(self, state, score)
        return super().answer(state, score).timed(clock)


def _clock(state: State) -> TimeUsed:
    assert state.clock is not None
    return state.clock
