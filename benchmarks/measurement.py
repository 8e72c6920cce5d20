"""Speed and accuracy of the estimators, criteria and shadow objectives.

python benchmarks/measurement.py [scoring] [criteria] [estimators] [objectives]
"""

import warnings

import numpy as np
from banks import generated
from measure import SHARED, heading, row, run_parts, timed

import shadowcat as sc
from shadowcat.irt.estimators import ESTIMATORS
from shadowcat.parts import CRITERIA


def designs(*names: str) -> dict[str, sc.Design]:
    """Those of the shared banks that are present, and the generated ones."""
    own = {"generated 1-D": (500, 1, 30, 0), "generated 4-D": (600, 4, 24, 0.3)}
    found = {}
    for name in names:
        if name in own:
            found[name] = generated(*own[name], seed=1)
        elif (path := SHARED / "banks" / name / "design.toml").exists():
            found[name] = sc.Design.load(path)
    return found


def scoring() -> None:
    heading("ms per test, from a DataFrame to a DataFrame", *ESTIMATORS)
    for name, design in designs("bayes", "science", "naep", "generated 4-D").items():
        responses, cells = sc.simulate(design, 2000).responses, []
        for estimator in ESTIMATORS:
            variant = design.varied({"estimation.final": estimator})
            sc.score(variant, responses[:60])
            cells.append(timed(lambda v=variant, r=responses: sc.score(v, r))[1] / 2)
        row(name, *(f"{ms:.3f}" for ms in cells))


def criteria() -> None:
    chosen = designs("bayes", "naep", "generated 1-D")
    heading("Criterion: ms per item (times the default's)", *chosen)
    usual = {}
    for criterion in sorted(CRITERIA, key=lambda name: name != "d"):
        cells = []
        for name, design in chosen.items():
            variant = design.varied({"selection.criterion": criterion})
            ms = sc.simulate(variant, 500).figures["ms_per_item"]
            cells.append(f"{ms:.3f} ({ms / usual.setdefault(name, ms):.1f})")
        row(criterion, *cells)


def estimators() -> None:
    heading("RMSE of the final estimate", *ESTIMATORS)
    for name, design in designs("bayes", "science", "fatigue", "naep", "generated 4-D").items():
        result = sc.simulate(design, 5000)
        truth = result.examinees.filter(like="true_").to_numpy()
        cells = []
        for estimator in ESTIMATORS:
            found = sc.score(design.varied({"estimation.final": estimator}), result.responses)
            cells.append(np.sqrt(((found.filter(like="estimate_").to_numpy() - truth) ** 2).mean()))
        row(name, *(f"{rmse:.4f}" for rmse in cells))


def objectives() -> None:
    """Each criterion is judged by its own function of the information at the true abilities."""
    judges = {
        "d": lambda values: np.exp(-np.log(values).mean()),
        "a": lambda values: (1 / values).mean(),
        "e": lambda values: 1 / values[0],
    }
    heading("Bank", "Criterion", "Examinees", "Summed", "Linearised", "Difference", "Its SE")
    for name, design in designs("naep", "generated 4-D", "severe").items():
        n = 16 if name == "severe" else 1000
        for criterion, judge in judges.items():
            base = design.varied({"selection.criterion": criterion})
            study = sc.compare(base, n, vary={"selection.objective": ["summed", "linearised"]})
            summed, linearised = (
                np.sqrt([judge(values) for values in eigenvalues(design, result)])
                for result in study.variants.values()
            )
            change = linearised - summed
            figures = summed.mean(), linearised.mean(), change.mean(), change.std(ddof=1) / n**0.5
            row(name, criterion, n, *(f"{figure:.4f}" for figure in figures))


def eigenvalues(design, result):
    tests = result.responses.groupby("examinee", sort=False)["item"]
    truths = result.examinees.filter(like="true_").to_numpy()
    for (_, items), truth in zip(tests, truths, strict=True):
        matrix = sc.test_information(design.bank, truth, items) + design.prior.precision
        yield np.linalg.eigvalsh(matrix)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "mle-step")
    run_parts(scoring, criteria, estimators, objectives)
