"""One step of a test: from a response to the next item. Every interface goes through here."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from shadowcat.blueprint.audit import Auditor
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.enemies import EnemySets
from shadowcat.delivery.field_test import FieldTest
from shadowcat.delivery.progress import Progress
from shadowcat.delivery.state import Examinee, State
from shadowcat.delivery.streams import FIELD_TEST, stream
from shadowcat.errors import LimitError
from shadowcat.exposure.control import Allotment
from shadowcat.exposure.eligibility import Rank
from shadowcat.exposure.offer import Offer
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import Responses, appended
from shadowcat.scoring.estimation import Estimation
from shadowcat.selection.method import Choice, Method
from shadowcat.selection.remaining import Remaining
from shadowcat.selection.unconstrained import Unconstrained
from shadowcat.sequence.sequence import Sequence
from shadowcat_solvers.compiled import Bools, Ints


class Stepper:
    """Turns a state and a response into the next state, which depends on nothing else.

    It takes its input as valid.

    Parameters
    ----------
    blueprint, estimation, method, field_test
        The design's.
    lengths
        From the shortest length at which a stop rule may end the test, to the longest.
    stop
        The name of a stop rule that fires on this progress, if any does.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        estimation: Estimation,
        method: Method,
        field_test: FieldTest | None,
        lengths: range,
        stop: Callable[[Progress], str | None],
    ) -> None:
        self.blueprint, self.estimation, self.method = blueprint, estimation, method
        self.field_test, self.lengths, self._stop = field_test, lengths, stop
        self.auditor = Auditor(blueprint)

    def start(
        self, examinee: Examinee, seed: int, number: int, allotment: Allotment | None = None
    ) -> State:
        """The first state of a test, for a simulated examinee or a live one.

        Their random draws come from the ``seed`` and their ``number``. The ``allotment`` is what
        exposure control has given them.
        """
        eligibility, steering = allotment or Allotment()
        passages, slots = self.blueprint.bank.passage_count, None
        if examinee.pool is not None:
            eligibility = eligibility.without(~examinee.pool)
        if examinee.avoid is not None:
            eligibility = eligibility.avoiding(Rank.AVOID, examinee.avoid, passages)
        if self.field_test is not None:
            slots = self.field_test.deal(number, stream(seed, FIELD_TEST, number))
            # Keeping their enemies out is what lets every field-test item have its turn.
            enemies = self._enemies.of(self.field_test.own_items(slots))
            eligibility = eligibility.avoiding(Rank.METHOD, enemies, passages)
        standing = self.estimation.opening(examinee.prior, examinee.start)
        known = examinee.answered or Responses.none()
        for item, score in zip(*known, strict=True):
            standing = self.estimation.after(standing, standing.responses.plus(item, score))
        sequence = Sequence(self.blueprint.order, known.items, len(known.items))
        return self.replanned(State(standing, sequence, eligibility, steering, slots))

    def answer(self, state: State, score: int) -> State:
        """The state after a score on the item that awaits one."""
        if state.field_test_item is not None:
            return self._after_field_test_item(state, score)
        choice = state.choice
        assert choice is not None
        replaces = choice.replaces.get(choice.item) if choice.stage else None
        return self._advance(self._scored(state, choice.item, score, replaces), choice)

    def skip(self, state: State) -> State:
        """The state after a skip. The item was seen, so its enemies are avoided.

        The rest of its stage stands only if it has been handed out.
        """
        if state.field_test_item is not None:
            return self._after_field_test_item(state, None)
        choice = state.choice
        assert choice is not None
        state = self._skipped(state, choice.item, choice.replaces.get(choice.item))
        return self._advance(
            state, choice._replace(stage=(choice.item, *state.sequence.handed_out))
        )

    def withdraw(self, state: State, items: Bools) -> State:
        """The state with these items out of the pool. One that was handed out counts as skipped."""
        return self._within_pool(state._replace(eligibility=state.eligibility.without(items)))

    def respond_to(self, state: State, item: int, score: int | None) -> State:
        """The state after a response to an item that need not be the one chosen. None is a skip."""
        if item == state.item:
            return self.skip(state) if score is None else self.answer(state, score)
        state = state.handing_out(())  # What was chosen has not been shown after all.
        if not self.blueprint.order.scored[item]:
            return self._after_field_test_item(state._replace(field_test_item=item), score)
        if score is None:
            return self.replanned(self._skipped(state, item, None))
        return self.replanned(self._scored(state, item, score, None))

    def replanned(self, state: State) -> State:
        """The state with its next item chosen afresh, with no earlier plan to start from."""
        return self._advance(state.choosing(), None)

    def states(self, state: State, scores: Ints) -> Iterator[State]:
        """Each state from this one to the last, for someone with these scores on all items."""
        while (item := state.item) is not None:
            yield state
            state = self.answer(state, scores.item(item))
        yield state

    def offer(self, state: State) -> Offer:
        """What the selection method may choose from."""
        steering = state.steering
        if self.field_test is not None and state.slots is not None:
            steering = self.field_test.steered(steering, state.slots, state.sequence)
        return Offer(state.eligibility, state.sequence, steering)

    def progress(self, state: State) -> Progress:
        """What a stop rule sees."""
        return Progress(self.estimation, state.standing, lambda: self._remaining(self.offer(state)))

    def final(self, state: State) -> Estimate:
        """The estimate that is reported if the test ends here."""
        return state.final or self.progress(state).final

    def may_stop(self, state: State, last: Choice | None, lengths: range) -> bool:
        """Whether the test may end here: its length is one of these, and it meets the blueprint.

        A test that can no longer meet it may end where going on would not bring it closer.
        """
        if len(items := state.standing.responses.items) < lengths.start:
            return False
        if last is None:
            return not self.auditor.misses([items]).any()
        return self.method.may_stop(state.standing, last)

    def _scored(self, state: State, item: int, score: int, replaces: int | None) -> State:
        sequence = state.sequence.plus(item, replaces)
        items, scores = state.standing.responses
        responses = Responses(sequence.given, appended(scores, score))
        if sequence.replacements:
            by_item = dict(zip([*items, item], responses.scores, strict=True))
            responses = Responses(items := sequence.scored(), np.array([by_item[i] for i in items]))
        standing = self.estimation.after(state.standing, responses)
        return State(standing, sequence, state.eligibility, state.steering, state.slots)

    def _skipped(self, state: State, item: int, replaces: int | None) -> State:
        enemies, passages = self._enemies.of([item]), self.blueprint.bank.passage_count
        eligibility = state.eligibility.avoiding(Rank.ENEMY, enemies, passages)
        sequence = state.sequence.plus_unscored(item, None, replaces)
        return State(state.standing, sequence, eligibility, state.steering, state.slots)

    def _advance(self, state: State, last: Choice | None) -> State:
        """Go on with the stage; or else stop, or choose the next item."""
        if last is not None and len(rest := last.stage[1:]):
            choice = Choice(rest[0], last.memo, None, last.planned, last.valid, rest, last.replaces)
            return self._within_pool(state.choosing(choice))
        whole = len(self.lengths) > 1 and self.may_stop(state, last, self.lengths)
        if whole and (reason := self._stop(progress := self.progress(state))):
            state = state._replace(stop_reason=reason, final=progress.final)
        elif len(state.sequence.given) >= self.lengths[-1]:
            state = state.choosing(None, "length")
        else:
            state = self._chosen(state, last, whole=whole)
        return state if state.slots is None else self._with_field_test_item(state)

    def _chosen(self, state: State, last: Choice | None, *, whole: bool) -> State:
        try:
            choice = self.method.select(state.standing, self.offer(state), last)
        except LimitError:
            if not whole:
                raise
            return state.choosing(None, "timed out")
        if choice is None:
            return state.choosing(None, "exhausted")
        chosen = state.choosing(choice)
        # A test that could end here does so, rather than break a rule or take a barred item.
        lengths = self.blueprint.lengths
        harmful = len(lengths) > 1 and (not choice.valid or self._takes_barred(chosen))
        if harmful and self.may_stop(state, last, lengths):
            return state.choosing(None, "exhausted")
        return chosen

    def _takes_barred(self, state: State) -> bool:
        if state.eligibility.strictly_barred is None:
            return False
        open_ = state.eligibility.open_items(self.blueprint.bank.passage, state.sequence.given)
        return not open_[state.coming()].all()

    def _within_pool(self, state: State) -> State:
        """Skip the next item if it has been withdrawn, or choose again if it is not handed out."""
        if (pool := state.eligibility.pool) is None or (item := state.item) is None:
            return state
        if item in state.sequence.handed_out:
            return state if pool[item] else self.skip(state)
        if state.choice is not None and not pool[state.coming()].all():
            # The choice could open a passage that can no longer be finished.
            return self._advance(state.choosing(), state.choice._replace(stage=()))
        return state if pool[item] else self._with_field_test_item(state)

    def _with_field_test_item(self, state: State) -> State:
        """With one before the choice, if it is due and can come here."""
        slots, sequence, item = state.slots, state.sequence, None
        assert slots is not None and self.field_test is not None
        within_stage = state.choice is not None and bool(state.choice.replaces)
        if self.field_test.may_be_due(slots, sequence) and not within_stage:
            shown, coming = sequence.presented(), state.coming()
            open_ = ~self._enemies.of([*shown, *coming])
            open_ &= state.eligibility.open_items(sequence.order.passage, np.array(shown, np.int64))
            open_[shown] = False
            item = self.field_test.next_item(slots, sequence, open_, coming)
        return state if item == state.field_test_item else state._replace(field_test_item=item)

    def _after_field_test_item(self, state: State, score: int | None) -> State:
        assert state.field_test_item is not None and state.slots is not None
        state = state._replace(
            sequence=state.sequence.plus_unscored(state.field_test_item, score),
            eligibility=state.eligibility.without(self._enemies.of([state.field_test_item])),
            slots=state.slots._replace(positions=state.slots.positions[1:]),
        )
        return self._within_pool(self._with_field_test_item(state))

    @cached_property
    def _enemies(self) -> EnemySets:
        return EnemySets(self.blueprint)

    @cached_property
    def _remaining(self) -> Callable[[Offer], Bools]:
        if isinstance(self.method, Unconstrained):
            return self.method.remaining
        return Remaining(self.blueprint)
