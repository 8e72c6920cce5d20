"""Response times, the limit, and plans that fit it."""

import itertools
import math

import numpy as np
import pytest

import shadowcat as sc
from shadowcat.irt.response_times import TimeModel
from tests.support import delivered, small_bank

SECONDS = np.random.default_rng(1).permutation(np.linspace(30, 200, 200).round())
BANK = small_bank(SECONDS=SECONDS, seed=2)
SHORT = {"expected": "SECONDS", "limit": 600}


def timed(length=None, bank=BANK, rules=(), **sections):
    return sc.Design(bank, [length or sc.Length(6), *rules], **{"timing": SHORT} | sections)


def test_times_are_lognormal_with_the_stated_means_and_spreads():
    model, rng = TimeModel(SECONDS, 0.25, 0.35, 60), np.random.default_rng(0)
    times = np.array([model.drawn(rng) for _ in range(3000)])
    logs = np.log(times / SECONDS)
    assert (times / SECONDS).mean() == pytest.approx(1, abs=0.015)
    assert logs.mean(1).std() == pytest.approx(0.25, abs=0.01)
    assert logs.std(1, ddof=1).mean() == pytest.approx(0.35, abs=0.005)


def test_the_pace_is_the_posterior_of_the_lognormal_model():
    model, grid = TimeModel(SECONDS, 0.25, 0.35, 60), np.linspace(-2, 2, 4001)
    times = SECONDS[:3] * [1.5, 0.9, 2.0]
    medians = np.log(SECONDS[:3]) - (0.25**2 + 0.35**2) / 2
    squares = ((np.log(times) - medians - grid[:, None]) ** 2).sum(1) / 0.35**2 + (grid / 0.25) ** 2
    weights = np.exp(-squares / 2) / np.exp(-squares / 2).sum()
    mean = weights @ grid
    left = model.left(100, sum(map(model.residual, range(3), times)), 3, 0)
    assert left.seconds == pytest.approx(100 / math.exp(mean - 0.25**2 / 2))
    assert left.variance == pytest.approx(weights @ (grid - mean) ** 2)


@pytest.mark.parametrize("method", ["shadow", "wdm"])
def test_planning_for_time_leaves_few_out_of_time_at_little_cost(method):
    limit, own = {"expected": "SECONDS", "limit": 2400}, {"selection": {"method": method}}
    untimed, fixed, adapted = (
        sc.simulate(timed(sc.Length(20), timing=timing, **own), 300)
        for timing in (None, limit | {"adapt": False}, limit)
    )
    assert adapted.figures["out_of_time"] <= fixed.figures["out_of_time"] / 5
    assert adapted.figures["rms_se"] <= 1.07 * untimed.figures["rms_se"]
    for result in (fixed, adapted):
        examinees, by_examinee = result.examinees, result.responses.groupby("examinee", sort=False)
        assert result.figures["valid_tests"] == 1 and examinees["seconds"].max() <= 2400
        assert by_examinee["seconds"].sum().tolist() == pytest.approx(examinees["seconds"].tolist())
        assert (20 - by_examinee["seconds"].count()).tolist() == examinees["unreached"].tolist()
        assert ((examinees["stop_reason"] == "time") == (examinees["unreached"] > 0)).all()


@pytest.mark.filterwarnings("ignore:timing.limit")
@pytest.mark.parametrize("limit", [100, 330, 420, 5000])
def test_the_plan_is_the_best_that_fits_or_else_the_quickest(limit):
    seconds = SECONDS[:12]
    bank = small_bank(SECONDS=seconds, seed=4)
    timing = {"expected": "SECONDS", "limit": limit, "speed_sd": 0, "noise_sd": 0}
    session = sc.Engine(timed(sc.Length(4), bank, timing=timing)).start(avoid=["I5"])
    table = bank.to_frame()
    right = 1 / (1 + np.exp(-table["d"].to_numpy()))
    information = table["a1"].to_numpy() ** 2 * right * (1 - right)
    tests = [list(test) for test in itertools.combinations(range(12), 4) if 5 not in test]
    best = min(tests, key=lambda t: (max(seconds[t].sum(), limit), -information[t].sum()))
    assert sorted(int(item[1:]) for item in [session.next_item(), *session.planned()]) == best


def test_time_ranks_below_hard_rules_and_avoid_and_above_soft_rules():
    quick, slow = (BANK.id_array[test].tolist() for test in (SECONDS < 150, SECONDS >= 150))

    def plan(rules=(), **own):
        session = sc.Engine(timed(rules=rules)).start(**own)
        return [session.next_item(), *session.planned()]

    assert set(plan(avoid=quick)) <= set(slow)
    assert set(plan([sc.Count(slow, min=6)])) <= set(slow)
    assert len(set(plan([sc.Count(slow, min=6, soft=True, weight=1000)])) & set(slow)) <= 2


def test_stalling_scores_as_answering_wrongly_does():
    engine = sc.Engine(timed(timing=SHORT | {"adapt": False}))
    stalling, failing = engine.start(), engine.start()
    for session in (stalling, failing):
        for _ in range(2):
            session.answer(session.next_item(), 1, seconds=10)
    stalling.answer(late := stalling.next_item(), 1, seconds=581)
    while item := failing.next_item():
        failing.answer(item, 0, seconds=10)
    result = engine.resume(stalling.to_json()).result
    assert (result.stop_reason, result.valid, result.report["complete"]) == ("time", True, True)
    assert result.responses == failing.result.responses and result.unreached[0] == late
    assert result.estimate == failing.result.estimate and list(result.seconds.values()) == [10, 10]


@pytest.mark.parametrize(
    ("unreached", "answers", "length"), [("wrong", 1, 3), ("wrong", 4, 4), ("ignored", 1, 1)]
)
def test_unreached_items_are_scored_up_to_the_shortest_length(unreached, answers, length):
    design = timed(sc.Length(min=3, max=8), timing=SHORT | {"unreached": unreached})
    session = sc.Engine(design).start()
    for _ in range(answers):
        session.answer(session.next_item(), 1, 600 / answers)  # To reach the limit is in time.
    assert session.seconds_left == 0 and not session.done
    session.omit(session.next_item(), 0.1)
    result = session.result
    assert (len(result.responses), sum(result.responses.values())) == (length, answers)
    assert result.valid == result.report["complete"] == (length >= 3) and not result.omitted


def test_the_rest_of_a_stage_may_still_be_entered_once_the_time_is_over():
    session = sc.Engine(timed(selection={"refresh": 3, "stages": True})).start()
    for item in session.next_stage():
        session.answer(item, 1, 400)
    assert list(session.result.responses.values()) == [1, 0, 0, 0, 0, 0]


def test_without_seconds_the_clock_counts(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("time.time", lambda: now[0])
    engine = sc.Engine(timed())
    session = engine.start()
    for seconds in (50, 70, 481):
        now[0] += seconds
        session = engine.resume(session.to_json())
        session.answer(session.next_item(), 1)
    assert session.result.stop_reason == "time"
    assert list(session.result.seconds.values()) == [50, 70]


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, "12", True])
def test_a_wrong_time_is_refused(seconds):
    session = sc.Engine(timed()).start()
    with pytest.raises(sc.InputError, match="must be a number, 0 or more"):
        session.answer(session.next_item(), 1, seconds)


def test_a_wrong_expected_time_is_refused_with_its_row():
    with pytest.raises(sc.InputError, match=r"\[timing\] SECONDS is 0, .*\(items, row 2\)"):
        timed(sc.Length(2), small_bank(SECONDS=[5, 6, 0, 7]))


def test_examinees_who_share_states_get_the_tests_that_they_would_alone():
    design = timed(timing=SHORT | {"limit": 900})
    shared = sc.simulate(design, 150)
    alone = sc.simulate(
        design, examinees=shared.examinees[["examinee", "true_1"]].assign(start_1=0)
    )
    assert delivered(shared) == delivered(alone)
    assert 0 < shared.figures["out_of_time"] < 0.2


def test_a_form_fits_the_limit():
    forms = sc.assemble(timed(), 2).tables["forms"]
    assert (forms.groupby("form")["seconds"].sum() < 600).all()


@pytest.mark.parametrize("method", ["shadow", "wdm"])
def test_an_early_segment_does_not_spend_the_time_that_a_later_one_needs(method):
    early = {"name": "a", "where": BANK.ids[:100], "length": [3, 20], "stop": {"max_se": 0.1}}
    segments = [early, {"name": "b", "where": BANK.ids[100:], "length": 10}]
    own = {"timing": SHORT | {"limit": 2400}, "selection": {"method": method}}
    examinees = sc.simulate(sc.Design(BANK, [], segments=segments, **own), 100).examinees
    assert (examinees["unreached"] > 0).mean() < 0.08 and examinees["length_a"].mean() > 6


def test_wrong_to_the_end_leaves_no_gain_in_stalling_past_the_shortest_length():
    timing = SHORT | {"unreached": "wrong-to-the-end"}
    session = sc.Engine(timed(sc.Length(min=2, max=8), timing=timing)).start()
    for seconds in (10, 10, 10, 600):
        session.answer(session.next_item(), 1, seconds)
    assert list(session.result.responses.values()) == [1] * 3 + [0] * 5


def test_only_the_items_that_were_seen_count_as_exposed():
    with pytest.warns(sc.DesignWarning, match="the 6 quickest items are expected to take"):
        design = timed(timing=SHORT | {"limit": 60}, exposure={"max_rate": 0.5})
    result = sc.simulate(design, 20)
    assert result.exposure["count"].sum() == result.responses["seconds"].count() + 20
