"""Item ineligibility and a-stratification, against their published definitions."""

import numpy as np
import pytest

import shadowcat as sc
from shadowcat.delivery.state import Examinee
from shadowcat.exposure.eligibility import Eligibility
from shadowcat.irt.estimators import Estimate
from tests.support import delivered, small_bank


def ineligibility(bank, **exposure):
    exposure = {"method": "ineligibility", "max_rate": 0.25, "segments": [0]} | exposure
    return sc.Engine(sc.Design(bank, [sc.Length(2)], exposure=exposure)).prepared.control(None)


def at(theta):
    return Estimate(np.array([theta]), np.array([[0.1]]))


def test_ineligibility_follows_the_published_update():
    control, rng = ineligibility(small_bank(10)), np.random.default_rng(0)
    memory, (rho, alpha) = control.method.blank(), np.zeros((2, 2, 10))
    for theta in rng.normal(size=150):
        allotment, segment = control.allot(memory, None, rng), int(theta > 0)
        barred = allotment.steering.eligibility(Eligibility(), at(theta)).barred
        eligible = np.ones(10, bool) if barred is None else barred == 0
        liked = np.arange(10)[:: 1 if segment else -1]
        given = liked[eligible[liked]][:2]
        rho[segment] = 0.999 * rho[segment] + eligible
        alpha[segment] = 0.999 * alpha[segment] + np.isin(np.arange(10), given)
        memory = control.method.learn(memory, control.visits([given], [allotment], [at(theta)]))
    with np.errstate(divide="ignore"):
        expected = np.minimum(0.25 * rho / alpha, 1)
    assert control.method.chances(memory)[:2] == pytest.approx(expected)
    assert (expected[1, 0], expected[0, 9]) == pytest.approx((0.25, 0.25), abs=0.02)


@pytest.mark.parametrize("method", ["shadow", "wdm", "unconstrained"])
def test_ineligibility_follows_the_segment_of_the_interim_estimate(method):
    exposure = {"method": "ineligibility", "max_rate": 0.9, "segments": [0]}
    design = sc.Design(small_bank(40), [sc.Length(6)], selection={"method": method})
    prepared = sc.Engine(design.varied({"exposure": exposure})).prepared
    control = prepared.control(None)
    # Odd items have been far overused below the mean, and even ones above it.
    memory = control.method.blank()
    memory[1, 0, 1::2] = memory[1, 1, ::2] = 1e9
    allotment, seen = control.allot(memory, None, np.random.default_rng(0)), []
    state = prepared.stepper.start(Examinee(), 0, 0, allotment)
    for score in (1, 0, 0, 0, 1, 1):
        seen.append((state.standing.estimate.theta[0] > 0, state.item % 2 == 1))
        state = prepared.stepper.answer(state, score)
    assert set(seen) == {(True, True), (False, False)}


@pytest.mark.parametrize("method", ["shadow", "wdm", "unconstrained"])
def test_a_stratification_takes_the_nearest_difficulty_in_each_stratum(method):
    rng = np.random.default_rng(1)
    b = rng.normal(size=60)
    a = 1.2 + 0.3 * b.clip(-2, 2) + rng.uniform(-0.4, 0.4, 60)  # Hard items are steeper.
    strata = [[], [], []]
    for block in np.argsort(b).reshape(-1, 3):
        for stratum, item in zip(strata, sorted(block, key=a.item), strict=True):
            stratum.append(item)
    exposure, selection = {"method": "a-stratified", "strata": 3}, {"method": method}
    bank = small_bank(a1=a, d=-a * b)
    result = sc.simulate(sc.Design(bank, [sc.Length(6)], exposure=exposure, selection=selection), 8)
    estimates = result.responses["estimate_1"].to_numpy().reshape(8, 6)
    for test, path in zip(delivered(result), estimates, strict=True):
        items = [int(id_[1:]) for id_ in test]
        for k, theta in enumerate([0, *path[:-1]]):
            left = [item for item in strata[k // 2] if item not in items[:k]]
            assert abs(b[items[k]] - theta) == pytest.approx(abs(b[left] - theta).min(), abs=1e-4)
            assert items[k] in left
