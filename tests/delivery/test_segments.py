"""Segments in delivery: one plan across them, their own stop rules, and their field tests."""

import itertools

import numpy as np
import pytest

import shadowcat as sc
from tests.support import delivered, small_bank

DOMAINS = sc.generate_bank(150, dimensions=3, cross_loading=0, seed=5)


def battery(stop, correlation=0.6, rules=(), **sections):
    own = [{"name": k, "where": f"AREA == {k}", "length": [4, 12], "stop": stop} for k in (1, 2, 3)]
    prior = {"covariance": correlation + (1 - correlation) * np.eye(3)}
    return sc.Design(DOMAINS, rules, prior=prior, segments=own, **sections)


def test_the_shadow_test_is_the_best_across_all_segments():
    """The best early items are the enemies of those that the later segment cannot do without."""
    bank = small_bank(PART=[0] * 6 + [1] * 5, K=[1, 1, 0, 0, 1, 0, 1, 0, 0, 1, 0], seed=3)
    rules = [sc.Length(5), sc.Count("K == 1", min=2, max=2), sc.Enemies(["I0", "I6"])]
    rules.append(sc.Count("K == 1", min="50%", segment="late"))
    segments = [{"name": "early", "where": "PART == 0", "length": [1, 3]}]
    design = sc.Design(bank, rules, segments=[*segments, {"name": "late", "where": "PART == 1"}])
    table = bank.to_frame()
    right = 1 / (1 + np.exp(-table["d"]))
    information, marked = (table["a1"] ** 2 * right * (1 - right)).to_numpy(), {0, 1, 4, 6, 9}
    valid = [
        test
        for test in map(set, itertools.combinations(range(11), 5))
        for late in [test - set(range(6))]
        if len(test & marked) == 2 and not {0, 6} <= test
        if 2 <= len(late) <= 4 and 2 * len(late & marked) >= len(late)
    ]
    session = sc.Engine(design).start()
    plan = {int(item[1:]) for item in [session.next_item(), *session.planned()]}
    assert plan == max(valid, key=lambda test: information[list(test)].sum())


@pytest.mark.parametrize("method", ["shadow", "wdm", "mpi", "wpm", "unconstrained"])
def test_each_domain_ends_when_its_own_error_is_reached(method):
    design = battery({"max_se": 0.4}, selection={"method": method}, estimation={"final": "map"})
    result = sc.simulate(design, 25)
    assert result.figures["valid_tests"] == 1 and result.examinees["length"].nunique() > 3
    for (_, name), rows in result.responses.groupby(["examinee", "segment"]):
        reached = (rows[f"se_{name}"] <= 0.4).tolist()[3:]
        assert len(rows) == (4 + reached.index(True) if any(reached) else 12)
    assert set(result.examinees["stop_reason"]) <= {"max_se", "length"}


def test_a_later_domain_starts_from_what_the_earlier_ones_showed():
    apart, close = (sc.simulate(battery({"max_se": 0.4}, r), 40).examinees for r in (0, 0.9))
    assert close["length_3"].mean() < apart["length_3"].mean() - 1.5


@pytest.mark.parametrize(
    "stop",
    [
        {"max_total_se": 0.5},
        {"max_information_se": 0.6},
        {"max_variance": 0.25},
        {"min_change": 0.4},
        {"min_variance_reduction": 0.03},
        {"pser": 0.5},
    ],
    ids=lambda stop: next(iter(stop)),
)
def test_every_stop_rule_judges_only_its_segments_dimensions(stop):
    """The other two are still at their prior, and could never meet these limits."""
    assert sc.simulate(battery(stop, 0), 8).examinees["length_1"].mean() < 8


def test_a_segment_does_not_end_until_the_rules_allow():
    rules = [sc.Count(by="TOPIC", min=2, segment=1), sc.Length(max=22)]
    examinees = sc.simulate(battery({"max_se": 0.9}, rules=rules), 10).examinees
    assert examinees.filter(like="length_").drop_duplicates().to_numpy().tolist() == [[8, 4, 4]]
    examinees = sc.simulate(battery({"max_se": 0.01}, rules=rules), 10).examinees
    assert examinees.filter(like="length_").drop_duplicates().to_numpy().tolist() == [[12, 6, 4]]


def test_a_segment_under_an_order_is_planned_long_enough_for_its_stop_rule():
    result = sc.simulate(battery({"max_se": 0.01}, rules=[sc.Order("SECONDS")]), 5)
    assert result.figures["valid_tests"] == 1 and result.figures["mean_length"] > 34


def test_a_stage_ends_with_its_segment():
    segments = [{"name": k, "where": f"AREA == {k}", "length": 4} for k in (1, 2, 3)]
    design = sc.Design(DOMAINS, [], segments=segments, selection={"refresh": 3, "stages": True})
    session, stages = sc.Engine(design).start(), []
    while stage := session.next_stage():
        stages.append((session.segment, len(stage)))
        for item in stage:
            session.answer(item, 1)
    assert stages == [("1", 3), ("1", 1), ("2", 2), ("2", 2), ("3", 1), ("3", 3)]
    numbers = sc.simulate(design, 2).responses["stage"].tolist()
    assert numbers == [1, 1, 1, 2, 3, 3, 4, 4, 5, 6, 6, 6] * 2


@pytest.mark.parametrize("counts", [(2, 0, 1), None])
def test_field_test_items_come_within_their_own_segments(counts):
    design = battery({"max_se": 0.5}, field_test={"where": "SECONDS < 45", "count": 3})
    if counts:
        design = design.varied({f"segments.{k + 1}.field_test": n for k, n in enumerate(counts)})
    rows = sc.simulate(design, 40).responses
    assert rows.groupby("examinee")["segment"].is_monotonic_increasing.all()
    tried = rows[~rows["scored"]]
    assert tried.groupby("examinee").size().tolist() == [3] * 40
    uses = tried.groupby(["segment", "item"]).size()
    if counts:
        assert tried["segment"].tolist() == ["1", "1", "3"] * 40
    else:
        assert len(uses) == (DOMAINS.attributes["SECONDS"].numbers < 45).sum()
    assert (uses.groupby("segment").agg(np.ptp) <= 1).all()


def test_select_gives_the_same_test_as_a_simulation():
    design = battery({"max_se": 0.45})
    result, engine = sc.simulate(design, 3), sc.Engine(design)
    for test, (_, rows) in zip(
        delivered(result), result.responses.groupby("examinee"), strict=True
    ):
        scores = rows["score"].tolist()
        assert [engine.select(test[:k], scores=scores[:k]) for k in range(len(test))] == test


def test_a_rule_that_is_lost_to_a_skip_leaves_the_stop_rules_in_charge():
    design = battery({"max_se": 0.4}, rules=[sc.Include(["I002"], id="lost")])
    engine = sc.Engine(design.varied({"estimation.final": "map"}))
    for pattern in ([1, 0], [1, 1, 0], [0, 0, 1]):
        session, scores = engine.start(), itertools.cycle(pattern)
        while item := session.next_item():
            session.skip(item) if item == "I002" else session.answer(item, next(scores))
        result = session.result
        lengths = np.array([result.report[f"length_{k}"] for k in (1, 2, 3)])
        assert result.violations == {"lost": 1} and result.stop_reason in ("max_se", "length")
        assert ((result.se < 0.42) | (lengths == 12)).all() and lengths.sum() > 12


@pytest.mark.parametrize("method", ["shadow", "wdm"])
def test_under_the_whole_tests_stop_rule_each_segment_gives_its_best_items(method):
    bank, stop = sc.generate_bank(200, seed=1), {"max_se": 0.25}
    own = {"stop": stop, "selection": {"method": method}}
    segments = [{"name": k, "where": f"TOPIC {k} 2", "length": [3, 20]} for k in ("<=", ">")]
    segments = [segment | {"name": name} for segment, name in zip(segments, "ab", strict=True)]
    parts = sc.simulate(sc.Design(bank, [], segments=segments, **own), 60)
    block = sc.simulate(sc.Design(bank, [sc.Length(min=6, max=40)], **own), 60).figures
    assert parts.figures["valid_tests"] == 1 and parts.examinees["length_a"].mean() > 6
    assert parts.figures["mean_length"] < 1.25 * block["mean_length"]
    assert parts.figures["rms_se"] < 1.05 * block["rms_se"]


def test_tradeoff_refuses_segments_with_stop_rules():
    with pytest.raises(sc.InputError, match="segments have their own"):
        sc.tradeoff(battery({"max_se": 0.4}), 5)
