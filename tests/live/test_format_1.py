"""Sessions that release 0.1.0 saved, under rules that it read differently."""

import json
from pathlib import Path

import pytest

import shadowcat as sc
from tests.live.format_1_cases import design_of

SAVED = json.loads(Path(__file__).with_name("sessions_format_1.json").read_text())


def finished(engine, name):
    session = engine.resume(json.dumps(SAVED[name]))
    while not session.done:
        session.answer(session.next_item(), 1)
        session = engine.resume(session.to_json())
    return session.result


@pytest.mark.parametrize(
    ("name", "steep"), [("past its share", 4), ("within its share", 3), ("share under wdm", 4)]
)
def test_a_share_is_judged_as_it_began_and_met_by_todays_rounding_if_it_still_can(name, steep):
    result = finished(sc.Engine(design_of(name)), name)
    assert (result.valid, len(result.responses)) == (True, 12)
    assert sum(int(item[1:]) < 15 for item in result.responses) == steep


def test_a_session_finishes_although_no_new_one_can_start():
    with pytest.warns(sc.DesignWarning, match="can only resume"):
        engine = sc.Engine(design_of(name := "no test by inward shares"))
    assert finished(engine, name).valid
    for begin in (engine.start, engine.select):
        with pytest.raises(sc.InfeasibleError) as caught:
            begin()
        assert caught.value.conflict == ["C1", "C2"]


def test_a_session_keeps_to_the_one_order_that_it_began_under():
    result = finished(sc.Engine(design_of("two orders")), "two orders")
    keys = [int(item[1:]) % 7 for item in result.responses]
    assert (result.valid, keys) == (True, sorted(keys))


def test_the_keys_that_restore_old_scores_leave_sessions_resumable():
    design = design_of("personal")
    changes = {"estimation.final_prior": "personal", "reporting.min_items": 1}
    usual, personal = (finished(sc.Engine(d), "personal") for d in (design, design.varied(changes)))
    assert usual.responses == personal.responses
    assert personal.estimate > usual.estimate
    assert (usual.repeated, usual.report["prior_1"]) == (["I0"], 1)
