"""Where skips, stages, passages, orders and field tests meet."""

import numpy as np
import pytest

import shadowcat as sc
from tests.support import EXAMPLE, SHARED, shared_design, small_bank


def test_a_passage_that_was_entered_by_a_skip_goes_on_at_a_higher_key():
    bank = small_bank(a1=[1.5, 1, 2, 3, 0.5, 2.5], d=0, KEY=[3, 3, 1, 1, 3, 1], STID=[*"QQPQQP"])
    session = sc.Engine(sc.Design(bank, [sc.Length(3), sc.Order("KEY")])).start()
    session.skip("I3")
    while not session.done:
        session.answer(session.next_item(), 1)
    assert (sorted(session.result.responses), session.result.valid) == (["I0", "I1", "I4"], True)


@pytest.mark.parametrize("path", [EXAMPLE, *[shared_design("reading")] * SHARED.is_dir()])
def test_a_replacement_stands_in_the_skipped_items_place_though_its_stage_was_answered(path):
    design = sc.Design.load(path, {"selection.refresh": 10, "selection.stages": True})
    engine, valid, in_place = sc.Engine(design), 0, 0
    for skipped in range(30):
        session, shown, sizes = engine.start(), [], []
        while stage := session.next_stage():
            sizes.append(len(stage))
            for item in stage:
                session.skip(item) if len(shown) == skipped else session.answer(
                    item, len(shown) % 2
                )
                shown.append(item)
            session = engine.resume(session.to_json())
        result = session.result
        assert (sorted(sizes), result.presented) == ([1, 10, 10, 10], shown)
        assert sc.audit(design, result.responses) == result.violations
        valid += result.valid
        in_place += list(result.responses)[skipped] == shown[skipped // 10 * 10 + 10]
    # In the last stage, all else is fixed, and now and then no item of the bank would do.
    assert (valid >= 28, in_place >= 27) == (True, True)


@pytest.mark.parametrize("method", ["shadow", "wdm", "mpi"])
def test_every_field_test_item_inside_a_scored_passage_is_tried(method):
    bank = small_bank(STID=[f"P{i // 6}" for i in range(120)], NEW=np.arange(120) % 6 == 5)
    rules = [sc.Length(20), sc.Count(of="passages", min=4, max=4)]
    design = sc.Design(bank, rules, selection={"method": method})
    tried = design.varied({"field_test": {"where": "NEW == TRUE", "count": 2}})
    result = sc.simulate(tried, 200)
    counts = result.exposure["count"][5::6]
    assert (counts.mean() > 19.6, counts.min() > counts.mean() / 3) == (True, True)
    assert result.figures["valid_tests"] == 1
    for _, rows in result.responses.groupby("examinee"):
        assert "split passage" not in sc.audit(tried, rows["item"])


def test_regular_no_shows_do_not_take_the_same_field_test_items_every_time():
    design = sc.Design(
        small_bank(20), [sc.Length(2)], field_test={"where": [*["I0", "I1", "I2", "I3"]]}
    )
    engine, tried = sc.Engine(design, seed=0), []
    for _ in range(40):
        *_, session = (engine.start() for _ in range(4))
        while not session.done:
            session.answer(session.next_item(), 1)
        tried += session.result.field_test
    assert min(map(tried.count, ["I0", "I1", "I2", "I3"])) > 4


def test_an_excluded_item_never_replaces_one_that_was_skipped_in_a_stage():
    bank = small_bank(a1=[2, 1.9, 1.5, 3, 0.5], d=[0] * 5, KEY=[1, 1, 2, 1, 3])
    rules = [sc.Length(3), sc.Order("KEY"), sc.Exclude(["I3"])]
    session = sc.Engine(sc.Design(bank, rules, selection={"refresh": 3, "stages": True})).start()
    session.skip(session.next_stage()[0])
    while item := session.next_item():
        session.answer(item, 1)
    assert session.result.valid and "I3" not in session.result.responses


def test_a_field_test_item_never_closes_the_passage_that_the_test_now_needs():
    """The skipped item's passage has one on trial, and is the enemy of the only other passage."""
    bank = small_bank(a1=[3, 1, 1, 1], d=[0] * 4, STID=[*"PPQQ"])
    rules = [sc.Length(1), sc.Enemies(["P", "Q"], of="passages")]
    design = sc.Design(bank, rules, field_test={"where": ["I1"], "positions": [2, 2]})
    session = sc.Engine(design).start()
    session.skip(session.next_item())
    while item := session.next_item():
        session.answer(item, 1)
    assert session.result.valid and not session.result.field_test
