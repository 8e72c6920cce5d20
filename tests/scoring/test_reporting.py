import numpy as np
import pytest

import shadowcat as sc
from tests.support import EXAMPLE, delivered, small_bank


@pytest.fixture(scope="module")
def design():
    return sc.Design.load(EXAMPLE)


@pytest.fixture(scope="module")
def responses(design):
    return sc.simulate(design, 30).responses


def test_scale_scores_and_levels_from_a_dimension(design, responses):
    reporting = {"dimension": "language", "slope": 10, "intercept": 50, "decimals": 0, "max": 60}
    reporting |= {"cuts": [45, 55], "levels": ["low", "middle", "high"]}
    found = sc.score(design.varied({"reporting": reporting}), responses)
    scores = (10 * found["estimate_language"] + 50).round().clip(upper=60)
    assert found["scale_score"].tolist() == scores.tolist()
    np.testing.assert_allclose(found["scale_score_se"], 10 * found["se_language"])
    assert found["level"].tolist() == [
        "low" if s < 45 else "middle" if s < 55 else "high" for s in scores
    ]


def test_a_composites_error_counts_the_covariance(design, responses):
    h = np.array([0.5, 0.3, 0.2])
    found = sc.score(
        design.varied({"reporting.composite": h, "estimation.final": "map"}), responses
    ).iloc[0]
    theta = found.filter(like="estimate_").to_numpy(float)
    matrix = (
        sc.test_information(design.bank, theta, responses["item"][:30]) + design.prior.precision
    )
    assert found["composite"] == pytest.approx(h @ theta)
    assert found["composite_se"] == pytest.approx(np.sqrt(h @ np.linalg.solve(matrix, h)))


def test_a_subscore_uses_its_own_items_alone():
    design = sc.Design(small_bank(AREA=[*"xy" * 10, "z"]), [sc.Length(10), sc.Exclude(["I20"])])
    result = sc.simulate(design.varied({"reporting.subscores": "AREA"}), 5)
    own = result.responses[result.responses["item"].str[1:].astype(int) % 2 == 0]
    alone = sc.score(design, own)
    np.testing.assert_allclose(
        result.examinees[["subscore_x", "subscore_x_se"]], alone[["estimate_1", "se_1"]]
    )
    assert result.examinees["subscore_x_items"].tolist() == own.groupby("examinee").size().tolist()
    assert result.examinees["subscore_z"].isna().all()


@pytest.mark.parametrize("rule", ["interval", "sprt"])
@pytest.mark.parametrize("size", [1, 3])
def test_decisions_are_nearly_always_right_when_decided(rule, size):
    cuts = {
        "cuts": [-0.5, 0.5],
        "labels": ["a", "b", "c"],
        "rule": rule,
        "composite": [1 / size] * size,
    }
    design = sc.Design(
        small_bank(150, dimensions=size), [sc.Length(min=3, max=40)], classification=cuts
    )
    people = sc.simulate(design, 150).examinees
    truth = np.array(list("abc"))[
        np.searchsorted([-0.5, 0.5], people.filter(like="true_").mean(axis=1))
    ]
    assert people["decided"][people["stop_reason"] == "classification"].all()
    assert not people["decided"].all()
    clear = (people.filter(like="true_").mean(axis=1).abs() - 0.5).abs() > 0.2
    assert people["decided"].sum() > 40
    assert (people["decision"] == truth)[people["decided"] & clear].mean() > 0.95


def test_each_dimension_can_have_its_own_cuts(design, responses):
    found = sc.score(design.varied({"classification.cuts": [[0], [], [-1, 1]]}), responses)
    assert (
        found["decision_reading"].tolist() == (found["estimate_reading"] >= 0).astype(int).tolist()
    )
    assert (
        found["decision_research"].tolist()
        == np.searchsorted([-1, 1], found["estimate_research"]).tolist()
    )
    assert "decision_language" not in found


def test_items_can_be_chosen_at_the_cut():
    bank = small_bank(40)
    design = sc.Design(bank, [sc.Length(5)], selection={"at": "cut"}, classification={"cuts": [1]})
    assert (
        delivered(sc.simulate(design, 3))
        == [sc.item_information(bank, 1).nlargest(5).index.tolist()] * 3
    )


def test_a_bank_on_another_scale_is_refused_even_with_half_of_its_keys_reversed():
    bank = small_bank(a1=[1, -1] * 5, d=[-50, 50] * 5)
    with pytest.raises(sc.InputError, match="50 SDs from the prior's mean"):
        sc.Design(bank, [sc.Length(3)])


def test_the_start_steers_the_first_item_and_leaves_the_prior_alone():
    bank = small_bank(40)
    plain = sc.Design(bank, [sc.Length(1)])
    result = sc.simulate(plain.varied({"estimation.start": -2}), 1)
    assert delivered(result) == [[sc.item_information(bank, -2).idxmax()]]
    assert result.examinees["estimate_1"].equals(sc.score(plain, result.responses)["estimate_1"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"selection.weights": [1, 1, 2]}, "criterion d takes no weights; a, mepv, t do"),
        ({"selection.criterion": "a", "selection.weights": [1, 2]}, "weights needs 3"),
        ({"selection.at": "cut"}, "needs cuts"),
        (
            {"selection": {"at": "cut", "criterion": "mepv"}, "classification.cuts": 0},
            "averages over",
        ),
        ({"estimation.grid": [-4, 4, 200]}, "over the limit"),
        ({"estimation.grid": [1, 4, 9]}, "both sides"),
        ({"prior.mean": 50}, "SDs from the prior's mean"),
        ({"reporting.slope": 0}, "slope cannot be 0"),
        ({"stop.max_se": [0.3, 0.3]}, "max_se needs 3"),
        ({"stop.length": 12}, "blueprint's length is exactly 30"),
        ({"classification.cuts": [1, 0]}, "cuts must rise"),
        ({"classification.rule": "sprt"}, "cuts is empty"),
        ({"reporting": {"cuts": [0], "levels": ["a"]}}, "need 2 names"),
        ({"reporting.dimension": "readng"}, "did you mean 'reading'"),
        ({"reporting.subscores": "STRAMD"}, "did you mean 'STRAND'"),
        ({"reporting.slop": 2}, "did you mean 'reporting.slope'"),
    ],
)
def test_an_undefined_combination_is_refused_on_loading(changes, message):
    with pytest.raises(sc.InputError, match=message):
        sc.Design.load(EXAMPLE, changes)
