import numpy as np
import pytest
from scipy.special import expit

import shadowcat as sc
from shadowcat.irt.curves import probabilities
from shadowcat.irt.items import PARTIAL_CREDIT, Item, Items
from shadowcat.irt.target_probability import TargetProbability
from shadowcat.irt.weights import ExpectedScores
from shadowcat.service.dry_run import engine_from
from tests.irt.test_criteria import standing_at
from tests.support import answered, dichotomous, mixed_items, small_bank

EASY = {"criterion": "target-probability"}


def test_the_gain_of_3pl_items():
    a, b, c = np.random.default_rng(0).uniform([0.5, -3, 0], [2, 3, 0.3], (50, 3)).T
    items = Items.of([dichotomous([a[i]], [-a[i] * b[i]], c[i]).item(0) for i in range(50)])
    p = c + (1 - c) * expit(a * (0.4 - b))
    fisher = a**2 * (1 - p) / p * ((p - c) / (1 - c)) ** 2
    found = TargetProbability(items, probability=0.8).gains(standing_at([0.4], answered([])))
    np.testing.assert_allclose(found**4, fisher * 2 ** (-abs(p - 0.8) / 0.025))


@pytest.mark.parametrize("dimensions", [1, 3])
@pytest.mark.parametrize("spread", [1, 8, 1e4])
def test_expected_scores_and_finite_gains_in_every_model(dimensions, spread):
    rng = np.random.default_rng(dimensions)
    mixed, theta = mixed_items(rng, 200, dimensions), rng.normal(0, spread, dimensions)
    nominal = Item(PARTIAL_CREDIT, [1.0] * dimensions, [0.5, -1, 0], scoring=[0, 2, -0.5, 1])
    items = Items.of([*map(mixed.item, range(200)), nominal])
    expected = probabilities(items, theta) @ np.arange(items.scoring.shape[1])
    np.testing.assert_allclose(ExpectedScores(items)(theta), expected, atol=1e-12)
    gains = TargetProbability(items).gains(standing_at(theta, answered([])))
    assert 0 <= gains.min() <= gains.max() < np.inf


def test_a_polytomous_item_is_judged_by_its_share_of_the_top_score_however_it_is_reversed():
    # At ability 0, the chances of scores 0 to 2 are as 1:2:5 (a share of 3/4), and then as 5:2:1.
    easy, hard = np.log([2, 5]).tolist(), np.log([2 / 5, 1 / 5]).tolist()
    items = Items.of(
        [
            Item(PARTIAL_CREDIT, [1], easy),
            Item(PARTIAL_CREDIT, [-1], hard),
            Item(PARTIAL_CREDIT, [1], hard, scoring=[0, -1, -2]),
            Item(PARTIAL_CREDIT, [1], hard),
        ]
    )
    gains = TargetProbability(items).gains(standing_at([0], answered([])))
    np.testing.assert_allclose(gains**4, np.array([1, 1, 1, 2**-20]) * 0.5)


@pytest.mark.parametrize(
    ("method", "probability", "dimensions", "sections"),
    [
        ("shadow", 0.75, 1, {}),
        ("shadow", 0.35, 2, {}),
        ("shadow", 0.75, 1, {"exposure": {"max_rate": 0.3}}),
        *[(method, 0.75, 1, {}) for method in ("wdm", "mpi", "wpm", "proportional")],
    ],
)
def test_the_share_right_comes_near_the_target(method, probability, dimensions, sections):
    intercepts = np.linspace(-6, 6, 400)
    bank = small_bank(d=intercepts, AREA=[*"xy"] * 200, dimensions=dimensions)
    rules = [sc.Length(20), sc.Count(by="AREA", min=10, max=10)]
    selection = EASY | {"method": method, "probability": probability}
    result = sc.simulate(sc.Design(bank, rules, selection=selection, **sections), 80, seed=1)
    assert result.responses["score"].mean() == pytest.approx(probability, abs=0.05)
    assert result.figures["valid_tests"] == 1


def test_a_packed_design_aims_at_the_cut_if_asked():
    bank = small_bank(d=np.arange(-30, 31) / 10, a1=1)
    for at, best in [("estimate", "I44"), ("cut", "I34")]:  # logit(0.8) is 1.39.
        selection = EASY | {"probability": 0.8, "at": at}
        design = sc.Design(bank, [sc.Length(3)], selection=selection, classification={"cuts": [1]})
        assert engine_from(sc.pack(design)).start().next_item() == best


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        *[(EASY | {"probability": p}, "selection.probability") for p in (0, 1, 75, np.nan)],
        ({"probability": 0.75}, "criterion d takes no probability; target-probability does"),
    ],
)
def test_a_probability_that_cannot_be_used_is_refused(selection, message):
    with pytest.raises(sc.InputError, match=message):
        sc.Design(small_bank(5), [sc.Length(2)], selection=selection)
