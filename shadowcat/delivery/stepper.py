"""One step of a test: from a response to the next item. Every interface goes through here."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from shadowcat.blueprint.audit import Auditor
from shadowcat.delivery.design import Design
from shadowcat.delivery.examinee import Examinee
from shadowcat.delivery.field_test import Enmity, Trials
from shadowcat.delivery.format_1 import steered_inward
from shadowcat.delivery.guards import GuardedMethod, built_in
from shadowcat.delivery.parts import METHODS, named, own_settings
from shadowcat.delivery.preflight import preflight
from shadowcat.delivery.progress import Progress
from shadowcat.delivery.reporting import Columns
from shadowcat.delivery.state import State, Unscored
from shadowcat.errors import LimitError
from shadowcat.exposure.offer import Offer, Rank
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.standing import Standing
from shadowcat.selection.method import Choice, Method
from shadowcat_solvers.compiled import Bools

_MOST_SHARED_STATES = 10_000
_USUAL = Examinee()


class Stepper:
    """The next item depends on the design and the state alone. Input is taken as valid."""

    def __init__(self, design: Design, *, live: bool = False) -> None:
        self.design, self.auditor = design, Auditor(design.blueprint)
        setting, self.prober = preflight(design)
        if live and (seconds := design.settings.solver.seconds) is not None:
            setting = replace(setting, limits=setting.limits._replace(seconds=seconds))
        selection = design.settings.selection
        if selection.method == "shadow":
            setting = replace(setting, blueprint=steered_inward(setting.blueprint))
        method = named("method", selection.method, METHODS)
        self.method: Method = method(setting, **own_settings(method, selection.stated()))
        if not built_in(self.method):
            self.method = GuardedMethod(self.method, design.bank)
        self.lengths = setting.lengths
        self._usual_start: State | None = None
        # One examinee's round that ran out of time must not become everyone's.
        self._room = _MOST_SHARED_STATES if setting.limits.seconds == np.inf else 0

    @cached_property
    def _enmity(self) -> Enmity:
        return Enmity(self.design.blueprint)

    def start(
        self,
        examinee: Examinee = _USUAL,
        offer: Offer | None = None,
        trials: Trials | None = None,
    ) -> State:
        """The first state of a test, under exposure control's offer if there is one."""
        design, passages = self.design, self.design.bank.passage_count
        if all(own is None for own in (*examinee, offer, trials)):
            if self._usual_start is None:
                state = self._advance(design.opening(), Offer(), None, (), None)
                state.after = {} if self._room else None
                self._usual_start = state
            return self._usual_start
        standing, offer = design.opening(examinee), offer or Offer()
        if examinee.pool is not None:
            offer = offer.without(~examinee.pool)
        if examinee.avoid is not None:
            offer = offer.avoiding(Rank.AVOID, examinee.avoid, passages)
        if (known := examinee.answered) is not None:
            for item, score in zip(*known, strict=True):
                standing = self._after(standing, item, score)
            offer = replace(offer, known=len(known.items))
            whole = len(self.lengths) > 1 and not self.auditor.misses([known.items]).any()
            if whole and (reason := self._fired(Progress(design, standing, offer.pool))):
                return State(standing, offer, None, reason)
        if trials is not None and design.field_test is not None:
            # Keeping their enemies out is what lets every field-test item have its turn.
            reserved = design.field_test.reserved(trials)
            offer = offer.avoiding(Rank.METHOD, self._enmity.of(reserved), passages)
        return self._advance(standing, offer, None, (), trials)

    def answer(self, state: State, score: int) -> State:
        """Examinees who answer alike share their states, so the common paths are solved once."""
        if state.after is None:
            return self._answer(state, score)
        following = state.after.get(score)
        if following is None:
            following = state.after[score] = self._answer(state, score)
        elif following.after is None and self._room > 0:
            following.after, self._room = {}, self._room - 1
        return following

    def skip(self, state: State, shown: Collection[int] = ()) -> State:
        """It was seen: it never returns, its enemies are avoided, and order goes on from it.

        Of the rest of its stage, only what has been ``shown`` still stands.
        """
        assert state.item is not None
        if state.trial is not None:
            return self._after_trial(state, None)
        offer, unscored = self._skipping(state, state.item)
        last = _cut_short(state.choice, shown)
        return self._advance(state.standing, offer, last, unscored, state.trials)

    def instead(self, state: State, item: int, score: int | None, shown: Collection[int]) -> State:
        """Take the answer to an item that need not be the one chosen. None is a skip."""
        if item == state.item:
            return self.skip(state, shown) if score is None else self.answer(state, score)
        if not self.design.bank.attributes.scored[item]:
            return self._after_trial(replace(state, trial=item, after=None), score)
        if score is None:
            offer, unscored = self._skipping(state, item)
            return self.replanned(replace(state, offer=offer, unscored=unscored))
        return self.replanned(replace(state, standing=self._after(state.standing, item, score)))

    def replanned(self, state: State) -> State:
        """The next step from the answers alone, where no earlier choice leads to them."""
        standing, offer, given = state.standing, state.offer, state.standing.responses.items
        whole = len(self.lengths) > 1 and not self.auditor.misses([given]).any()
        if not (
            reason := self._fired(Progress(self.design, standing, offer.pool)) if whole else None
        ):
            state = self._advance(standing, offer, None, state.unscored, state.trials)
            if not (
                whole and state.choice and (not state.choice.valid or self._takes_barred(state))
            ):
                return state
        return State(standing, offer, None, reason or "exhausted", state.unscored, state.trials)

    def _skipping(self, state: State, item: int) -> tuple[Offer, tuple[Unscored, ...]]:
        bank, rank = self.design.bank, self.design.blueprint.rank
        gone = rank < rank[item]
        gone[item] = True
        offer = state.offer.without(gone)
        offer = offer.avoiding(Rank.ENEMY, self._enmity.of([item]), bank.passage_count)
        return offer, (*state.unscored, Unscored(item, len(state.standing.responses.items), None))

    def withdraw(self, state: State, items: Bools, shown: Collection[int]) -> State:
        """Take items out of the rest of the test. One that has been shown counts as skipped."""
        if state.item is None:
            return state
        if state.offer.pool is None or state.offer.pool[items].any():
            state = replace(state, offer=state.offer.without(items), after=None)
            if state.choice is not None and _loses(state, items):
                state.choice = _cut_short(state.choice, shown)
        while (item := state.item) is not None and items[item] and item in shown:
            state = self.skip(state, shown)
        if state.trial is not None and items[state.trial]:
            state.trial = self._trial(state)
        # A choice that has not been shown could open a passage that can no longer be finished.
        if state.choice is None or state.choice.item in shown or not _loses(state, items):
            return state
        trial, offer = state.trial, state.offer
        if trial is not None and trial in shown:
            offer = offer.without(self._enmity.of([trial]))
        state = self._advance(state.standing, offer, state.choice, state.unscored, state.trials)
        return replace(state, trial=trial) if trial in shown else state

    def final(self, state: State) -> Estimate:
        return state.final or Progress(self.design, state.standing, state.offer.pool).final

    def report(self, ends: Sequence[State], finals: Sequence[Estimate]) -> Columns:
        """What is reported of each of these tests, as columns of examinees.csv."""
        columns = self.design.reporter.columns([end.standing for end in ends], finals)
        return columns | {"repeated": np.array([len(end.repeated()) for end in ends])}

    def _answer(self, state: State, score: int) -> State:
        if state.trial is not None:
            return self._after_trial(state, score)
        assert state.choice is not None
        standing = self._after(state.standing, state.choice.item, score)
        return self._advance(standing, state.offer, state.choice, state.unscored, state.trials)

    def _after(self, standing: Standing, item: int, score: int) -> Standing:
        responses, prior, path = standing
        responses = responses.plus(item, score)
        return Standing(
            responses, prior, (*path, self.design.interim(responses, prior, path[0].theta))
        )

    def _advance(
        self,
        standing: Standing,
        offer: Offer,
        last: Choice | None,
        unscored: tuple[Unscored, ...],
        trials: Trials | None,
    ) -> State:
        state = State(standing, offer, None, None, unscored, trials)
        if last is not None and len(rest := last.stage[1:]):
            state.choice = last._replace(item=rest[0], engine=None, stage=rest)
            withdrawn = offer.pool is not None and not offer.pool[rest[0]]
            return self.skip(state, rest) if withdrawn else state
        whole = len(self.lengths) > 1 and self._may_stop(standing, last, self.lengths)
        if whole:
            progress = Progress(self.design, standing, offer.pool)
            state.stop_reason = self._fired(progress)
            state.final = progress.final if state.stop_reason else None
        if state.stop_reason is None and len(standing.responses.items) >= self.lengths[-1]:
            state.stop_reason = "length"
        if state.stop_reason is None:
            try:
                if unscored and any(extra.score is None for extra in unscored):
                    state.choice = self._select_after_skips(state, last)
                else:
                    state.choice = self.method.select(standing, offer, last)
            except LimitError:
                if not whole:
                    raise
                state.stop_reason = "timed out"
        if state.stop_reason is None:
            # No rule needs a valid test to go on, so a strict rank outweighs its length.
            lengths = self.design.blueprint.lengths
            may_end = offer.strictly_barred is not None and len(lengths) > 1
            if may_end and self._takes_barred(state) and self._may_stop(standing, last, lengths):
                state.choice = None
            state.stop_reason = None if state.choice else "exhausted"
        if trials is not None:
            state.trial = self._trial(state)
        return state

    def _may_stop(self, standing: Standing, last: Choice | None, lengths: range) -> bool:
        long_enough = len(standing.responses.items) >= lengths.start
        return last is not None and long_enough and self.method.may_stop(standing, last)

    def _takes_barred(self, state: State) -> bool:
        open_ = state.offer.open_items(self.design.bank.passage, state.standing.responses.items)
        return not open_[state.coming()].all()

    def _select_after_skips(self, state: State, last: Choice | None) -> Choice | None:
        """A method knows only scored items, so it could return to a passage seen through a skip."""
        passage = self.design.bank.passage
        *earlier, current = passage[state.presented()[state.offer.known :]].tolist()
        state.offer = state.offer.without(np.isin(passage, list(set(earlier) - {current, -1})))
        choice = self.method.select(state.standing, replace(state.offer, passage=current), last)
        just_skipped = state.unscored[-1].after == len(state.standing.responses.items)
        if choice is not None and just_skipped and 0 <= current != passage[choice.item]:
            state.offer = state.offer.without(passage == current)
            return self.method.select(state.standing, state.offer, choice)
        return choice

    def _fired(self, progress: Progress) -> str | None:
        rules = self.design.stop_rules
        if self.design.settings.stop.combine == "all":
            return "+".join(rules) if all(rule(progress) for rule in rules.values()) else None
        return next((name for name, rule in rules.items() if rule(progress)), None)

    def _trial(self, state: State) -> int | None:
        """A field-test item, if one is due and can come here."""
        assert state.trials is not None and self.design.field_test is not None
        field_test, passage, choice = self.design.field_test, self.design.bank.passage, state.choice
        if not state.trials.positions:
            return None
        seen = state.presented()
        if not field_test.may_be_due(state.trials, seen):
            return None
        coming = [] if choice is None else [choice.item, *choice.planned]
        open_ = ~self._enmity.of([*seen, *coming])
        open_[seen] = False
        open_ &= state.offer.open_items(passage, np.array(seen, np.int64))
        return field_test.pick(state.trials, open_, seen, passage[coming[0]] if coming else -1)

    def _after_trial(self, state: State, score: int | None) -> State:
        assert state.trial is not None and state.trials is not None
        extra = Unscored(state.trial, len(state.standing.responses.items), score)
        state = replace(
            state,
            offer=state.offer.without(self._enmity.of([state.trial])),
            unscored=(*state.unscored, extra),
            trials=state.trials._replace(positions=state.trials.positions[1:]),
        )
        state.trial = self._trial(state)
        return state


def _loses(state: State, items: Bools) -> bool:
    """Whether any of these items is still to come, by the choice or its plan."""
    assert state.choice is not None
    coming = np.setdiff1d([state.choice.item, *state.choice.planned], state.presented())
    return bool(items[coming].any())


def _cut_short(choice: Choice | None, shown: Collection[int]) -> Choice | None:
    """Without the later items of its stage, unless they have been shown."""
    if choice is None or not choice.stage or choice.stage[-1] in shown:
        return choice
    return choice._replace(stage=choice.stage[:1])
