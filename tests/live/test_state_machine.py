"""Answers, skips, withdrawals, bad scores and resumes in any order."""

import itertools

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import shadowcat as sc
from tests.blueprints import N, numbers, random_case

SELECTIONS = [{}, {"refresh": "never"}, {"refresh": 2, "stages": True}, {"method": "wdm"}]


class LiveTest(RuleBasedStateMachine):
    """One session is resumed at will, and its twin never is."""

    @initialize(seed=st.integers(0, 500), selection=st.sampled_from(SELECTIONS))
    def start(self, seed, selection):
        cases = (random_case(k, variable=k % 2) for k in itertools.count(seed))
        self.case = next(case for case in cases if case.has_valid_set())
        stop = {"max_se": 0.65} if len(self.case.lengths) > 1 else {}
        self.engine = sc.Engine(
            sc.Design(self.case.bank, self.case.rules, selection=selection, stop=stop)
        )
        self.session, self.twin = self.engine.start(), self.engine.start()
        self.shown, self.gone, self.shadow = [], set(), "method" not in selection

    def act(self, action, *score):
        if (item := self.session.next_item()) is not None:
            assert item not in {*self.shown, *self.gone}
            self.shown.append(item)
            for session in (self.session, self.twin):
                getattr(session, action)(item, *score)

    @rule(scores=st.lists(st.integers(0, 1), min_size=1, max_size=3))
    def answer(self, scores):
        for score in scores:
            self.act("answer", score)

    @rule()
    def skip(self):
        self.act("skip")

    @rule(item=st.integers(0, N - 1))
    def withdraw(self, item):
        self.engine.withdraw(f"I{item}")
        self.gone.add(f"I{item}")

    @rule(score=st.sampled_from([2, -1, 0.5, None]))
    def answer_badly(self, score):
        item, before = self.session.next_item(), self.session.to_json()
        self.twin.next_item()
        with pytest.raises(sc.InputError):
            self.session.answer(item, score)
        assert self.session.to_json() == before

    @rule()
    def resume(self):
        self.session = self.engine.resume(self.session.to_json())

    @invariant()
    def the_twins_agree_and_the_result_is_true(self):
        assert self.session.next_item() == self.twin.next_item()
        if self.session.done:
            result = self.session.result
            broken = self.case.broken(numbers(result.responses))
            assert {name.partition(":")[0] for name in result.violations} == broken
            assert result.estimate == self.twin.result.estimate
            if self.shadow:
                assert "split passage" not in self.case.broken(numbers(self.shown))
                assert result.valid or result.skipped or self.gone


TestLive = LiveTest.TestCase
TestLive.settings = settings(
    max_examples=250, stateful_step_count=15, derandomize=True, deadline=None
)
