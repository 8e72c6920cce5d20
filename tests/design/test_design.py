import pytest

import shadowcat as sc
from tests.support import EXAMPLE


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("selection.methd", "wdm", "did you mean 'selection.method'"),
        ("solver.criterion", "a", "did you mean 'selection.criterion'"),
        ("selction.method", "wdm", "did you mean 'selection'"),
        ("selection.method", "shadwo", "did you mean 'shadow'"),
        ("selection", "wdm", "is a section"),
        ("solver.name", "gurobi", "choices are auto, cbc, cp-sat, scip"),
        ("solver.gap", -1, "solver.gap is -1"),
        ("prior.mean", [0, 0], "mean needs 3"),
        ("prior.covariance", [[1, 2, 0], [2, 1, 0], [0, 0, 1]], "positive definite"),
        ("population.covariance", [[1]], r"\[population\].*3 by 3"),
        ("prior.dimensions", ["a", "a", "b"], "3 different name"),
    ],
)
def test_a_wrong_setting_names_the_file_and_key(key, value, message):
    with pytest.raises(sc.InputError, match=rf"design.toml: .*{message}"):
        sc.Design.load(EXAMPLE, {key: value})


def test_the_population_stays_when_the_prior_varies():
    varied = sc.Design.load(EXAMPLE).varied({"prior.mean": [1, 1, 1]})
    assert (varied.prior.mean.tolist(), varied.population.mean.tolist()) == ([1] * 3, [0] * 3)


def test_the_fingerprint_follows_the_content(tmp_path):
    design, rules = sc.Design.load(EXAMPLE), EXAMPLE.with_name("rules.csv").read_text()
    for text, same in ((rules, True), (rules.replace("1950", "1951"), False)):
        (tmp_path / "rules.csv").write_text(text)
        other = design.varied({"blueprint.rules": str(tmp_path / "rules.csv")})
        assert (other.fingerprint == design.fingerprint) == same
    assert design.varied({"solver.gap": 0.01}).fingerprint != design.fingerprint
