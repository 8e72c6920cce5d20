"""Routing and precision, against every pattern of responses and against simulation."""

import itertools

import numpy as np
import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.irt.curves import probabilities
from shadowcat.irt.summed_scores import score_distribution
from tests.support import mixed_items, small_bank

GRID = np.linspace(-8, 8, 401)


def test_the_recursion_sums_every_pattern():
    items, chosen = mixed_items(np.random.default_rng(1), 10, 2), np.array([0, 3, 4, 6, 7])
    chances, expected = probabilities(items, theta := np.array([0.4, -1])), {}
    for pattern in itertools.product(*map(range, items.categories[chosen])):
        expected[sum(pattern)] = expected.get(sum(pattern), 0) + chances[chosen, pattern].prod()
    assert score_distribution(items, chosen, theta[None])[0] == pytest.approx(
        list(expected.values())
    )


def every_test(result):
    """Each pattern's route and result in a session, and its likelihood on the grid."""
    engine, bank = sc.Engine(result.design), result.design.bank
    right = pd.DataFrame([sc.probabilities(bank, t)[1] for t in GRID])
    for pattern in itertools.product([0, 1], repeat=6):
        session = engine.start()
        for score in pattern:
            session.answer(session.next_item(), score)
        own = right[list(session.result.responses)].to_numpy()
        yield session.result, np.where(pattern, own, 1 - own).prod(1)


@pytest.mark.parametrize(
    ("by", "final", "tolerance"),
    [("score", "summed-eap", 1e-6), ("score", "wle", 0.03), ("estimate", "eap", 0.02)],
)
def test_precision_is_that_of_every_pattern(by, final, tolerance):
    sections = {"estimation": {"final": final}, "population": {"mean": 0.4}, "prior": {"mean": 0.2}}
    stated = {"modules": [1, 2, 3], "by": by, "rounds": 0}
    design = sc.Design(small_bank(40, g=[0.15] * 40), [sc.Length(6)], panels=stated, **sections)
    result = sc.panels(design, n=700 if tolerance > 0.001 else 100)
    tests, likelihoods = zip(*every_test(result), strict=True)
    table = result.tables["precision"].query("test == 'panel'")
    assert table["exact"].all() == (final == "summed-eap")
    # Only whole SDs from the population's mean lie on the grid.
    rows, at = (
        table.iloc[4:-4:4],
        np.array(likelihoods)[:, np.isin(GRID.round(2), table["ability"].round(2)[4:-4:4])],
    )
    errors = np.array([test.estimate for test in tests]) - rows["ability"].to_numpy()
    variances = np.array([test.se**2 for test in tests])
    expected = (
        (at * errors).sum(0),
        np.sqrt((at * errors**2).sum(0)),
        np.sqrt((at * variances).sum(0)),
    )
    assert (
        pytest.approx(np.array(expected), abs=tolerance)
        == rows[["bias", "rmse", "rms_se"]].to_numpy().T
    )

    people = np.exp(-((GRID - 0.4) ** 2) / 2)
    shares = (
        pd.Series(likelihoods @ people / people.sum())
        .groupby([t.report["route"] for t in tests])
        .sum()
    )
    listed = result.tables["routes"].set_index("route")["share"]
    assert set(shares.index) <= set(listed.index) and (by != "score" or len(shares) == len(listed))
    assert listed.sub(shares, fill_value=0).abs().max() < (1e-4 if by == "score" else 0.01)

    if final == "summed-eap":
        scores = result.tables["scores"].set_index(["route", "score"])["estimate_1"]
        for test in tests:
            assert test.estimate == pytest.approx(
                scores[test.report["route"], sum(test.responses.values())]
            )


def test_a_summed_score_has_the_mean_of_its_patterns():
    bank, items = small_bank(4, g=[0.2] * 4), ["I0", "I2", "I3"]
    design = sc.Design(
        bank,
        [sc.Length(3)],
        estimation={"final": "summed-eap"},
        prior={"mean": 0.5, "covariance": 2},
    )
    right = np.array([sc.probabilities(bank, t).loc[items, 1] for t in GRID])
    patterns = [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    density = sum(np.where(own, right, 1 - right).prod(1) for own in patterns) * np.exp(
        -((GRID - 0.5) ** 2) / 4
    )
    mean = np.average(GRID, weights=density)
    responses = pd.DataFrame(
        {"examinee": np.repeat([1, 2, 3], 3), "item": items * 3, "score": np.ravel(patterns)}
    )
    scored = sc.score(design, responses)[["estimate_1", "se_1"]].to_numpy()
    assert scored == pytest.approx(
        np.tile([mean, np.average((GRID - mean) ** 2, weights=density) ** 0.5], (3, 1))
    )
    with pytest.raises(sc.InputError, match="one dimension"):
        sc.Design(small_bank(4, dimensions=2), [sc.Length(3)], estimation={"final": "summed-eap"})


def test_cuts_are_where_information_crosses():
    design = sc.Design(sc.generate_bank(120), [sc.Length(12)], panels={"modules": [1, 3]})
    result = sc.panels(design, n=100)
    modules = result.panels.query("stage == 2").groupby("module")["item"].agg(list)
    cuts = result.tables["routing"].dropna(subset="low")
    assert len(cuts) == 2
    for module, cut in zip(cuts["next_module"], cuts["low"], strict=True):
        easier, harder = (
            sc.test_information(design.bank, cut, modules[m]).item() for m in (module - 1, module)
        )
        assert easier == pytest.approx(harder, rel=0.002)


@pytest.mark.parametrize(
    ("by", "dimensions", "tolerance"),
    [("estimate", 1, 0.03), ("score", 1, 0.08), ("estimate", 2, 0.03)],
)
def test_shares_and_errors_are_those_of_a_simulation(by, dimensions, tolerance):
    stated = {
        "routing": "proportions",
        "shares": [[1], [1, 3], [2, 5, 3]],
        "modules": [1, 2, 3],
        "by": by,
    }
    design = sc.Design(
        small_bank(80, dimensions=dimensions),
        [sc.Length(21)],
        panels=stated,
        estimation={"final": "map"},
    )
    result = sc.panels(design, n=300)
    study = sc.simulate(result.design, 2000)
    taken = study.examinees["route"].value_counts(normalize=True)
    assert (
        result.tables["routes"].set_index("route")["share"].sub(taken, fill_value=0).abs().max()
        < 0.03
    )
    for place, shares in ((2, [0.25, 0.75]), (4, [0.2, 0.5, 0.3])):
        assert taken.groupby(taken.index.str[place]).sum().tolist() == pytest.approx(
            shares, abs=tolerance
        )
    overall = result.summary().iloc[0]
    assert overall["rms_se"] == pytest.approx(study.figures["rms_se"], rel=0.01)
    assert overall["rmse"] == pytest.approx(study.figures["rmse"], rel=0.04)
    if dimensions == 1 and by == "estimate":
        shadow = sc.simulate(design, 600).figures["rms_se"]
        assert result.summary()["rms_se"].iloc[-1] == pytest.approx(shadow, rel=0.02)
