"""Accuracy and consistency, against true levels and a second simulation of the same people."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm

import shadowcat as sc
from shadowcat.evidence.administration import Administration
from shadowcat.evidence.levels import levels_of
from tests.support import needs_shared, shared_design, small_bank

BANK = small_bank(60, seed=1)
CUTS = {"cuts": [-0.5, 0.6]}


def designed(length=8, bank=BANK, **sections):
    rule = sc.Length(length) if isinstance(length, int) else sc.Length(min=length[0], max=length[1])
    return sc.Design(bank, [rule], selection={"method": "unconstrained"}, **sections)


def people_of(design, n):
    """Evenly spread over the population, so that they add little noise."""
    truths = design.population.mean + design.population.sd * norm.ppf((np.arange(n) + 0.5) / n)
    return pd.DataFrame({"examinee": range(n), "true_1": truths})


def assert_agrees(design, people, within=0.02, by=None):
    first, second = (sc.simulate(design, examinees=people, seed=seed) for seed in (1, 2))
    report = sc.technical_report(first, by=by)
    table = report.tables["classification_by_group"] if by else report.classification
    assert len(table)
    for row in table.itertuples():
        own = first.examinees[by].astype(str) == row.group if by else slice(None)
        name, stated = row.classification, design.settings
        cuts = (stated.reporting if name == "level" else stated.classification).cuts[0]
        columns = first.examinees[name], second.examinees[name], first.examinees[f"correct_{name}"]
        one, other, true = (column[own].astype(int) for column in columns)
        one, other, true = (column - true.min() for column in (one, other, true))
        if row.cut != "all":
            one, other, true = (c > cuts.index(float(row.cut)) for c in (one, other, true))
        same = (one == other).mean()
        chance = (one.value_counts(normalize=True) * other.value_counts(normalize=True)).sum()
        assert row.observed_accuracy == approx((one == true).mean())
        assert row.accuracy == approx((one == true).mean(), abs=within)
        assert row.false_positive == approx((one > true).mean(), abs=within)
        assert row.consistency == approx(same, abs=within)
        assert row.kappa == approx((same - chance) / (1 - chance), abs=within / (1 - chance))


@needs_shared
def test_math8_agrees_with_the_true_levels_and_with_a_second_simulation():
    design = sc.Design.load(shared_design("math8"))
    assert_agrees(design, people_of(design, 2000))


@pytest.mark.parametrize(
    "design",
    [
        designed(reporting=CUTS, estimation={"final": "mle"}),
        designed(reporting=CUTS, prior={"mean": [-1.5]}, population={"mean": [0.3]}),
        designed(reporting={"slope": -2, "intercept": 5, "decimals": 0, "cuts": [4.2, 6]}),
        designed(
            (2, 14), classification={"cuts": [0], "rule": "sprt", "alpha": 0.25, "beta": 0.25}
        ),
    ],
    ids=["mle", "a prior far from the people", "a coarse, reversed scale", "stopped when sure"],
)
def test_other_designs_agree(design):
    assert_agrees(design, people_of(design, 4000))


def test_a_second_test_keeps_a_personal_prior():
    design = designed(4, reporting=CUTS, estimation={"final_prior": "personal"})
    people = people_of(design, 3000)
    noise = np.random.default_rng(0).normal(0, np.sqrt(0.75 * 0.25), 3000)
    assert_agrees(design, people.assign(prior_1=0.75 * people["true_1"] + noise, prior_sd_1=0.5))


def test_a_subgroup_is_its_own_population():
    design = designed(5, reporting=CUTS)
    people = people_of(design, 8000).assign(HIGH=lambda own: own["examinee"] % 2)
    people["true_1"] = 0.6 * people["true_1"] + 2 * people["HIGH"] - 1
    assert_agrees(design, people, by="HIGH")


@pytest.mark.parametrize("by", ["level", "route"])
def test_the_examinees_of_one_outcome_are_not_a_population(by):
    result = sc.simulate(designed(reporting=CUTS), 300)
    result.examinees["route"] = result.examinees["level"]  # As panels would report it.
    report = sc.technical_report(result, by=by)
    levels = report.tables["levels"]
    for name in ("count", "accuracy", "consistency"):
        assert report.subgroups[name].tolist() == approx(levels[name].tolist())


def test_an_attribute_that_begins_like_an_outcome_is_a_population():
    result = sc.simulate(designed(reporting=CUTS), 100)
    for name in ("level_of_study", "year"):
        result.examinees[name] = result.examinees["true_1"] > 0
    one, other = (sc.technical_report(result, by=by).subgroups for by in ("level_of_study", "year"))
    assert one["accuracy"].tolist() == other["accuracy"].tolist()


def test_accuracy_is_rudners_where_the_prior_is_the_population():
    result = sc.simulate(designed(reporting=CUTS), examinees=people_of(designed(), 2000))
    people, bounds = result.examinees, np.array([-np.inf, -0.5, 0.6, np.inf])
    below = norm.cdf(bounds[:, None], people["estimate_1"], people["se_1"])
    shares, report = np.diff(below, axis=0), sc.technical_report(result)
    own = shares[people["level"], people.index]
    assert report.classification["accuracy"].iloc[-1] == approx(own.mean(), abs=0.003)
    levels = report.tables["levels"]
    assert levels["true_share"].tolist() == approx(shares.mean(1), abs=0.005)
    assert levels["accuracy"].tolist() == approx(
        pd.Series(own).groupby(people["level"]).mean().tolist(), abs=0.01
    )
    assert levels["share"].tolist() == approx(np.bincount(people["level"]) / 2000)
    assert levels["observed_true_share"].tolist() == approx(
        np.bincount(people["correct_level"]) / 2000
    )


@pytest.mark.parametrize(
    "scale",
    [
        {"slope": 3, "intercept": 10, "decimals": 0, "cuts": [8.2, 10, 11.5]},
        {"slope": -40, "intercept": 3, "decimals": -1, "cuts": [-20, 15]},
        {"decimals": 1, "min": -1, "max": 1, "cuts": [-1, 0.3, 1, 1.1]},
    ],
)
def test_the_bounds_on_ability_give_the_levels_of_rounded_scores(scale):
    result = sc.simulate(designed(1, reporting=scale), 500)
    (levels,) = levels_of(Administration(result, None))
    shares = levels.shares(result.examinees["true_1"].to_numpy(), np.full(500, 1e-9))
    assert shares.argmax(0).tolist() == result.examinees["correct_level"].tolist()


def test_several_dimensions_and_a_composite_that_is_not_reported():
    design = designed(
        6,
        sc.generate_bank(60, dimensions=2, graded=0.5),
        reporting={"slope": 10, "cuts": [[0], []]},
        classification={"cuts": [0.2], "composite": [0.5, 0.5], "labels": ["no", "yes"]},
    )
    result = sc.simulate(design, 600)
    report = sc.technical_report(result)
    whole = report.classification.query("cut == 'all'").set_index("classification")
    for name in ("level_1", "decision"):
        correct = (result.examinees[name] == result.examinees[f"correct_{name}"]).mean()
        assert whole.loc[name, "accuracy"] == approx(correct, abs=0.04)
    assert report.tables["cuts"]["score"].tolist() == ["scale_score_1", "ability"]
    assert report.tables["scores"]["rmse"].tolist() == approx(
        [10 * result.figures[f"rmse_{name}"] for name in "12"]
    )


def test_a_decisions_cut_is_placed_on_the_reporting_scale():
    design = designed(reporting={"slope": 10, "intercept": 50}, classification={"cuts": [0.5]})
    (row,) = sc.technical_report(sc.simulate(design, 50)).tables["cuts"].itertuples()
    assert (row.cut, row.score, row.at) == ("0.5", "scale_score", 55)
