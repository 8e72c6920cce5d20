import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import shadowcat as sc
from shadowcat.delivery.streams import RESPONSES, drawn_scores, stream
from shadowcat.irt.curves import draw_scores, probabilities
from shadowcat.irt.items import GRADED, PARTIAL_CREDIT, Item, Items
from shadowcat.irt.likelihood import information, log_likelihoods
from shadowcat.irt.weights import InformationWeights
from tests.support import SHARED, answered, dichotomous, mixed_items, needs_shared


def test_the_3pl_curve():
    items = dichotomous([[1.2, 0.5]], [-0.3], 0.2)
    right = 0.2 + 0.8 * expit(1.2 * 0.4 - 0.5 - 0.3)
    np.testing.assert_allclose(probabilities(items, np.array([0.4, -1])), [[1 - right, right]])


@pytest.mark.parametrize(
    ("model", "intercepts", "expected"),
    [(GRADED, [1.5, 0, -1.5], 0.692851), (PARTIAL_CREDIT, [1.5, 1.5, 0], 1.383415)],
)
def test_polytomous_information(model, intercepts, expected):
    items = Items.of([Item(model, [1.5], intercepts)])
    assert InformationWeights(items)(np.zeros(1))[0] * 1.5**2 == pytest.approx(expected, abs=1e-6)


@needs_shared
def test_probabilities_match_mirt():
    folder = SHARED / "formats" / "mirt"
    bank = sc.Bank.from_frame(pd.read_csv(folder / "mixed_2d_items.csv"))
    present = np.arange(4) < bank.items.categories[:, None]
    for row in pd.read_csv(folder / "mixed_2d_probtrace.csv").to_numpy():
        np.testing.assert_allclose(probabilities(bank.items, row[:2].copy())[present], row[2:])


@pytest.mark.parametrize("dimensions", [1, 3, 10])
def test_information_is_the_curvature_of_the_expected_log_likelihood(dimensions):
    rng = np.random.default_rng(dimensions)
    items, theta = mixed_items(rng, 25, dimensions), rng.normal(size=dimensions)
    truth, direction = probabilities(items, theta), rng.normal(size=dimensions)

    def expected(step):
        there = probabilities(items, theta + step * direction)
        return (truth[truth > 0] * np.log(there[truth > 0])).sum()

    curvature = (2 * expected(0) - expected(1e-3) - expected(-1e-3)) / 1e-6
    matrix = information(items, np.arange(25), theta, np.zeros((dimensions, dimensions)))
    assert direction @ matrix @ direction == pytest.approx(curvature, rel=1e-4)


@pytest.mark.parametrize("theta", [-1e4, -40, 40, 1e4])
def test_far_abilities_stay_finite(theta):
    items = mixed_items(np.random.default_rng(0), 10, 1)
    np.testing.assert_allclose(probabilities(items, np.array([theta], float)).sum(1), 1)
    assert (InformationWeights(items)(np.array([theta], float)) < 1e-9).all()


def test_drawn_scores_follow_the_probabilities():
    items, theta = mixed_items(np.random.default_rng(1), 5, 2), np.array([0.3, -0.5])
    scores = np.array(
        [draw_scores(items, theta, np.full(5, u)) for u in np.arange(0.0005, 1, 0.001)]
    )
    shares = (scores[..., None] == np.arange(items.intercepts.shape[1])).mean(0)
    np.testing.assert_allclose(shares, probabilities(items, theta), atol=2e-3)


def test_the_vectorised_likelihood_is_the_plain_one():
    rng = np.random.default_rng(0)
    items = mixed_items(rng, 900, 2)
    responses = answered(rng.integers(items.categories))
    points = np.concatenate([rng.normal(0, 3, (300, 2)), [[500.0, -500.0]]])
    expected = [np.log(probabilities(items, t)[responses]).sum() for t in points]
    np.testing.assert_allclose(log_likelihoods(items, responses, points), expected, rtol=1e-12)


@pytest.mark.parametrize("dimensions", [1, 3])
@pytest.mark.parametrize("spread", [1, 8])
def test_the_weights_of_a_bank_are_those_of_each_item(dimensions, spread):
    rng = np.random.default_rng(dimensions)
    items, theta = mixed_items(rng, 200, dimensions), rng.normal(0, spread, dimensions)
    factors, nothing = rng.random(200), np.zeros((dimensions, dimensions))
    traces = [information(items, np.array([i]), theta, nothing).trace() for i in range(200)]
    expected = factors * traces / (items.slopes**2).sum(1)
    np.testing.assert_allclose(InformationWeights(items, factors)(theta), expected, rtol=1e-10)


def test_twins_have_the_very_same_weight():
    rng = np.random.default_rng(0)
    few = mixed_items(rng, 12, 2)
    weights = InformationWeights(Items.of([few.item(i % 12) for i in range(12 * 37)]))
    for theta in rng.normal(size=(20, 2)):
        assert not np.ptp(weights(theta).reshape(37, 12), axis=0).any()


def test_scores_drawn_together_follow_each_examinees_own_numbers():
    rng = np.random.default_rng(2)
    items, abilities = mixed_items(rng, 40, 2), rng.normal(size=(70, 2))
    for number, scores in enumerate(drawn_scores(items, abilities, 5, 100), 100):
        below = probabilities(items, abilities[number - 100]).cumsum(1)
        uniforms = stream(5, RESPONSES, number).random(40)
        np.testing.assert_array_equal(scores, (uniforms[:, None] >= below).sum(1))
    assert number == 169
