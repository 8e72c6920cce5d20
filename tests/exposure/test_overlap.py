"""The limits on overlap and on the rate by ability."""

import itertools

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.exposure.overlap import OverlapLimit
from tests.support import delivered, shared_share, small_bank

BANK = small_bank(AREA=[*"xyz"] * 25)
RULES = [sc.Length(6), sc.Count(by="AREA", min=1, max=3)]


def simulated(n, rules=RULES, selection="shadow", **exposure):
    design = sc.Design(BANK, rules, selection={"method": selection}, exposure=exposure)
    return sc.simulate(design, n)


@pytest.mark.parametrize("seed", range(12))
def test_no_tests_under_the_ceiling_can_pass_the_limit(seed):
    rng, every = np.random.default_rng(seed), np.ones(6, bool)
    earlier = [set(rng.choice(6, 2, replace=False).tolist()) for _ in range(6)]
    counts = np.bincount([item for test in earlier for item in test], minlength=6)
    most = shared_share(earlier) + rng.uniform(0.06, 0.14)
    ceiling = OverlapLimit(most, every, every, 2).ceiling(counts, 0 * counts, 8, 2, 2)
    highest = ceiling * 8 + 1 - most  # A lot can round a part of a use up.
    allowed = [
        shared_share([*earlier, *map(set, new)])
        for new in itertools.product(itertools.combinations(range(6), 2), repeat=2)
        if all(counts[i] + sum(new, ()).count(i) <= highest for i in sum(new, ()))
    ]
    assert allowed
    assert max(allowed) <= most


@pytest.mark.parametrize(
    ("selection", "method"),
    [
        *((s, "pricing") for s in ["shadow", "wdm", "mpi", "wpm", "proportional", "unconstrained"]),
        *(
            ("shadow", m)
            for m in ["ineligibility", "sympson-hetter", "a-stratified", "progressive"]
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*has no effect")
def test_overlap_is_held_with_no_other_limit(selection, method):
    result = simulated(70, selection=selection, method=method, max_overlap=0.12, calibration=20)
    assert 0.07 < shared_share(delivered(result)) <= 0.12
    assert selection == "unconstrained" or result.figures["valid_tests"] == 1


def test_prices_use_up_the_limit_and_are_more_precise_than_the_backstop_alone():
    priced = simulated(400, max_overlap=0.16).figures
    capped = simulated(400, max_overlap=0.16, method="randomesque", size=1).figures
    assert 0.15 < priced["overlap"] <= 0.16
    assert priced["rms_se"] < capped["rms_se"] - 0.004


def test_a_low_limit_on_a_large_bank_is_not_spent_by_the_first_examinees():
    design = sc.Design(small_bank(1500), [sc.Length(4)], exposure={"max_overlap": 0.01})
    assert shared_share(delivered(sc.simulate(design, 60))) <= 0.01


def test_included_items_count_towards_overlap_and_stay_in_every_test():
    tests = delivered(simulated(100, [*RULES, sc.Include(["I0"])], max_overlap=0.26))
    assert all("I0" in test for test in tests)
    assert shared_share(tests) <= 0.26


def test_the_limit_on_overlap_outranks_a_stop_rule():
    rules, exposure = [sc.Length(min=3, max=15)], {"max_overlap": 0.12}
    result = sc.simulate(sc.Design(BANK, rules, stop={"max_se": 0.1}, exposure=exposure), 100)
    assert shared_share(delivered(result)) <= 0.12
    assert result.figures["valid_tests"] == 1


def test_an_overlap_that_pools_force_is_reported():
    design = sc.Design(BANK, [sc.Length(2)], exposure={"max_overlap": 0.3})
    people = pd.DataFrame({"examinee": range(30), "true_1": 0, "pool": "I0 I1 I2"})
    with pytest.warns(sc.DesignWarning, match="the overlap is 0.[67].*over its limit of 0.3"):
        sc.simulate(design, examinees=people)


@pytest.mark.parametrize("method", ["pricing", "randomesque"])
def test_the_rate_by_ability_has_a_limit_of_its_own(method):
    def top_rates(by_ability):
        exposure = {"max_rate": 0.3, "max_rate_by_ability": by_ability, "method": method}
        exposure |= {"segments": [0], "size": 2}
        design = sc.Design(BANK, [sc.Length(6)], exposure=exposure)
        result = sc.simulate(design, 300)
        tests = pd.Series(delivered(result))
        halves = tests.groupby(result.examinees["true_1"] > 0)
        by_half = max(own.explode().value_counts().max() / len(own) for _, own in halves)
        return tests.explode().value_counts().max() / 300, by_half

    (overall, lifted), (_, limited) = top_rates(1), top_rates(0.32)
    assert overall <= 0.3
    assert limited < 0.4 < 0.45 < lifted


def test_the_limit_by_ability_holds_overall_too():
    result = simulated(60, max_rate_by_ability=0.2)
    assert (result.figures["top_exposure"], set(result.exposure["limit"])) == (0.2, {0.2})
