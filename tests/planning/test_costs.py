"""What a rule costs, against the best of all valid tests; and why items are used as they are."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm

import shadowcat as sc
from tests.support import small_bank

AREA = [*"xxxxxyyyzz"]
BANK = small_bank(AREA=AREA)
RULES = [
    sc.Length(4),
    sc.Count('AREA == "z"', min=2),
    sc.Count('AREA == "x"', max=1),
    sc.Exclude(["I0", "I1"]),
    sc.Count('AREA == "y"', min=1, soft=True),
]


def best_error(lengths=(4,), z=2, x=1, excluded=0):
    tests = [
        list(test)
        for length in lengths
        for test in itertools.combinations(range(10), length)
        if (areas := [AREA[i] for i in test]).count("z") >= z and areas.count("x") <= x
        if len({0, 1} & {*test}) <= excluded
    ]
    informations = [
        sc.item_information(BANK, t).to_numpy() for t in norm.ppf(np.arange(1, 10, 2) / 10)
    ]
    return np.sqrt(np.mean([1 / (1 + max(own[t].sum() for t in tests)) for own in informations]))


@pytest.fixture(scope="module")
def plan():
    return sc.plan(sc.Design(BANK, RULES), n=50)


def test_each_rules_cost_is_that_of_the_best_tests_with_it_loosened(plan):
    costs = plan.rule_costs.set_index("rule")
    loosened = [best_error((3, 4, 5)), best_error(z=1), best_error(x=2), best_error(excluded=1)]
    assert costs["rms_se"][:4].tolist() == pytest.approx(loosened, abs=1e-4)
    assert costs["se_gain"][:4].tolist() == pytest.approx(
        best_error() - np.array(loosened), abs=1e-4
    )
    # With one z needed, the five items of y and z share three places.
    assert costs["exposure_gain"][:4].tolist() == [0, 0.4, 0, 0]
    assert costs.loc["C5"][:4].isna().all()


def test_overused_and_unused_items_have_their_reasons(plan):
    reasons = plan.tables["item_use"].set_index("item")
    assert plan.count == 0
    assert reasons.loc["I9", ["use", "reason"]].tolist() == [
        "overused",
        "C2 needs 2 of only 2 items",
    ]
    assert reasons.loc["I0", ["use", "reason"]].tolist() == ["never used", "C4 excludes it"]
