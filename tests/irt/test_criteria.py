"""Each gain against its textbook definition, computed the slow way."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, rel_entr

import shadowcat as sc
from shadowcat.irt.curves import probabilities
from shadowcat.irt.estimators import Estimate, Map
from shadowcat.irt.likelihood import information, log_likelihoods
from shadowcat.irt.prior import Prior
from shadowcat.irt.standing import Standing
from shadowcat.irt.weights import InformationWeights
from shadowcat.parts import CRITERIA
from tests.support import SEVEN, answered, delivered, mixed_items, small_bank


def standing_at(theta, responses, prior=None):
    prior = prior or Prior.of(len(theta))
    return Standing(responses, prior, (Estimate(np.array(theta, float), prior.covariance),))


def state(size, given):
    rng = np.random.default_rng(10 * size + given)
    items, prior = mixed_items(rng, 40, size), Prior.of(size, 0.2, 0.4 + 0.8 * np.eye(size))
    responses = answered(rng.integers(2, size=given))
    return items, standing_at(
        Map(items, prior)(responses, prior, prior.mean).theta, responses, prior
    )


def own_matrices(items, theta):
    return np.einsum("i,ij,ik->ijk", InformationWeights(items)(theta), items.slopes, items.slopes)


@pytest.mark.parametrize(("size", "prior"), list(itertools.product([2, 4, 10], [True, False])))
def test_optimality_criteria(size, prior):
    items, standing = state(size, 25)
    own, h = own_matrices(items, standing.estimate.theta), np.linspace(0.5, 2, size)
    known = own[:25].sum(0) + prior * standing.prior.precision
    drop = np.linalg.inv(known) - np.linalg.inv(known + own)
    for name, settings, expected in [
        ("d", {"prior": prior}, np.log(np.linalg.det(known + own) / np.linalg.det(known))),
        ("a", {"prior": prior}, np.trace(drop, axis1=1, axis2=2)),
        ("a", {"prior": prior, "weights": h}, drop.diagonal(0, 1, 2) @ h),
        ("c", {"prior": prior, "composite": h}, drop @ h @ h),
        (
            "e",
            {"prior": prior},
            np.linalg.eigvalsh(known + own)[:, 0] - np.linalg.eigvalsh(known)[0],
        ),
        ("t", {"weights": h}, own.diagonal(0, 1, 2) @ h),
        ("w", {"composite": h}, own @ h @ h),
    ]:
        found = CRITERIA[name](items, **settings).gains(standing)
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("name", ["d", "a", "c"])
def test_the_linearised_objective_is_the_derivative_at_the_plan(name):
    items, standing = state(3, 4)
    own, planned = own_matrices(items, standing.estimate.theta), np.arange(15)
    whole = own[planned].sum(0) + standing.prior.precision
    function = {
        "d": lambda m: np.log(np.linalg.det(m)),
        "a": lambda m: -np.trace(np.linalg.inv(m), axis1=-2, axis2=-1),
        "c": lambda m: -np.linalg.inv(m).mean(axis=(-2, -1)),
    }[name]
    found = CRITERIA[name](items, objective="linearised").plan_gains(standing, planned)
    np.testing.assert_allclose(
        found, (function(whole + 1e-6 * own) - function(whole)) / 1e-6, rtol=1e-4
    )


@pytest.mark.parametrize("given", [0, 1, 2, 12])
@pytest.mark.parametrize("prior", [True, False])
def test_averaged_criteria_in_one_dimension(given, prior):
    items, standing = state(1, given)
    grid = 0.2 + np.sqrt(1.2) * np.linspace(-4, 4, 1601) * (2 if prior else 1)
    mass = np.exp(
        log_likelihoods(items, standing.responses, grid[:, None]) - prior * (grid - 0.2) ** 2 / 2.4
    )
    mass /= mass.sum()
    p = np.array([probabilities(items, np.array([theta])) for theta in grid])
    fisher = (
        np.array([InformationWeights(items)(np.array([theta])) for theta in grid])
        * items.slopes[:, 0] ** 2
    )
    marginal = np.tensordot(mass, p, 1)
    after = [
        np.tensordot(mass * grid**power, p, 1) / np.maximum(marginal, 1e-300) for power in (1, 2)
    ]
    expected = {
        "kl-posterior": mass @ rel_entr(probabilities(items, standing.estimate.theta), p).sum(2),
        "mpwi": mass @ fisher,
        "mepv": mass @ grid**2
        - (mass @ grid) ** 2
        - (marginal * (after[1] - after[0] ** 2)).sum(1),
        "mutual-information": entr(marginal).sum(1) - mass @ entr(p).sum(2),
    }
    for name, values in expected.items():
        found = CRITERIA[name](items, prior=prior).gains(standing)
        np.testing.assert_allclose(found, values, rtol=5e-3, err_msg=name)
    for name, same in {} if prior else {"kl-likelihood": "kl-posterior", "mlwi": "mpwi"}.items():
        np.testing.assert_allclose(CRITERIA[name](items).gains(standing), expected[same], rtol=5e-3)


def test_averaged_criteria_under_a_normal_posterior():
    items, standing = state(2, 6)
    theta = standing.estimate.theta
    known = information(items, standing.responses.items, theta, standing.prior.precision)
    nodes, mass = np.polynomial.hermite_e.hermegauss(30)
    offsets = (
        np.array(list(itertools.product(nodes, nodes))) @ np.linalg.cholesky(np.linalg.inv(known)).T
    )
    mass = np.outer(mass, mass).ravel() / mass.sum() ** 2
    p = np.array([probabilities(items, theta + offset) for offset in offsets])
    marginal = np.tensordot(mass, p, 1)
    moments = np.einsum("q,qd,qik->ikd", mass, offsets, p)
    mean_own = sum(m * own_matrices(items, theta + o) for m, o in zip(mass, offsets, strict=True))
    for name, expected in {
        "kl-posterior": mass @ rel_entr(probabilities(items, theta), p).sum(2),
        "mpwi": np.log(np.linalg.det(known + mean_own) / np.linalg.det(known)),
        "mepv": ((moments**2).sum(2) / np.maximum(marginal, 1e-300)).sum(1),
        "mutual-information": entr(marginal).sum(1) - mass @ entr(p).sum(2),
    }.items():
        np.testing.assert_allclose(
            CRITERIA[name](items).gains(standing), expected, rtol=2e-3, err_msg=name
        )


@pytest.mark.parametrize("size", [1, 2])
def test_the_kl_index_is_an_integral_over_a_ball(size):
    items, standing = state(size, 3)
    standing = standing._replace(prior=Prior.of(size))
    axis = (np.arange(120) + 0.5) / 40 - 1.5
    offsets = [o for o in itertools.product(*[axis] * size) if np.linalg.norm(o) < 1.5]
    here = probabilities(items, standing.estimate.theta)
    total = sum(
        rel_entr(here, probabilities(items, standing.estimate.theta + o)).sum(1) for o in offsets
    )
    np.testing.assert_allclose(CRITERIA["kl"](items).gains(standing), total / 40**size, rtol=5e-3)


def test_published_values_on_the_seven_item_bank():
    later = standing_at([1, -0.5, 0.5], answered([1, 1, 1], [0, 2, 4]))
    known = information(SEVEN, later.responses.items, later.estimate.theta, np.zeros((3, 3)))
    traces = np.linalg.inv(known).trace() - CRITERIA["a"](SEVEN, prior=False).gains(later)
    np.testing.assert_allclose(traces[[1, 3, 5, 6]], [5.2956, 6.9767, 6.4255, 6.6540], atol=1e-4)
    window = CRITERIA["kl-z"](SEVEN)
    expected = [0.140419, 0.266355, 0.173915, 0.135822]
    np.testing.assert_allclose(window.gains(later)[[1, 3, 5, 6]], expected, atol=2e-6)
    expected = [1.840805, 1.884718, 1.708207, 1.815040, 1.861145, 1.784127, 1.748393]
    np.testing.assert_allclose(
        window.gains(standing_at([0, 0, 0], answered([]))), expected, atol=2e-6
    )

    third = [
        information(SEVEN, np.array([0, 1, i]), np.zeros(3), np.zeros((3, 3))) for i in range(2, 7)
    ]
    expected = [8.4651, 8.3829, 2.1800, 4.1501, 1.4093]
    np.testing.assert_allclose(1e4 * np.linalg.det(third), expected, atol=1e-4)
    expected = [1471.4, 1467.8, 6901.0, 3549.2, 7834.4]
    np.testing.assert_allclose(np.linalg.inv(third).trace(0, 1, 2), expected, atol=0.1)


@pytest.mark.parametrize("name", CRITERIA)
def test_every_criterion_gives_a_real_score_from_the_first_item_on(name):
    settings = [{}] if name in ("t", "w", "kl", "kl-z", "kl-likelihood") else [{}, {"prior": False}]
    for size, given, own in itertools.product([1, 2, 10], [0, 1, 2], settings):
        items, standing = state(size, given)
        gains = CRITERIA[name](items, **own).gains(standing._replace(prior=Prior.of(size)))
        assert (np.isfinite(gains) & (gains > 0)).all()
        unseen = np.delete(gains, standing.responses.items)
        assert len(np.unique(unseen)) == len(unseen)


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("method", ["shadow", "wdm", "mpi", "unconstrained"])
def test_tests_do_not_depend_on_the_order_of_the_bank(name, method):
    rng = np.random.default_rng(0)
    columns = {
        "id": np.arange(30),
        "a1": rng.random(30),
        "a2": rng.random(30),
        "d": rng.normal(size=30),
    }
    tests = []
    for order in (slice(None), slice(None, None, -1)):
        bank = small_bank(**{key: values[order] for key, values in columns.items()})
        selection = {"method": method, "criterion": name, "prior": False}
        answers = pd.DataFrame([np.arange(30) % 2])
        design = sc.Design(bank, [sc.Length(4)], selection=selection)
        tests.append(delivered(sc.simulate(design, answers=answers)))
    assert tests[0] == tests[1]
