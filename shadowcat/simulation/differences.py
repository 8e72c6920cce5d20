"""Differences between variants, with standard errors that pair each examinee with themself."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shadowcat.simulation.accuracy import matrix
from shadowcat.simulation.programme import times
from shadowcat_solvers.compiled import Floats


def agreements(examinees: pd.DataFrame) -> dict[str, Floats]:
    """For each examinee, 1 if every decision, or every level, is that of the true ability.

    It is NaN for one whose test was too short to have any.
    """
    found = {}
    for figure, kind in (("classification_accuracy", "decision"), ("level_accuracy", "level")):
        names = [name for name in examinees if str(name).startswith(f"{kind}_") or name == kind]
        judged = [name for name in names if f"correct_{name}" in examinees]
        if pairs := [examinees[name] == examinees[f"correct_{name}"] for name in judged]:
            found[figure] = np.where(examinees.get("complete", True), np.all(pairs, axis=0), np.nan)
    return found


def rms_contributions(squares: Floats) -> Floats:
    """Each examinee's contribution to a root mean square, by the delta method.

    Their mean is that root, so its standard error is that of a mean.
    """
    root = np.sqrt(pd.Series(squares).mean())  # Someone with no answer has no estimate.
    return np.asarray((root + squares / (root or 1)) / 2)


def standard_error(values: Floats) -> float:
    """The standard error of the mean."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


def _contributions(examinees: pd.DataFrame, dimensions: list[str]) -> dict[str, Floats]:
    """For each figure, a number for each examinee whose mean it is."""
    found: dict[str, Floats] = {}
    if f"true_{dimensions[0]}" in examinees:
        errors = matrix(examinees, "estimate", dimensions) - matrix(examinees, "true", dimensions)
        found |= {"rmse": rms_contributions((errors**2).mean(1)), "bias": errors.mean(1)}
        if len(dimensions) > 1:
            for name, own in zip(dimensions, errors.T, strict=True):
                found |= {f"rmse_{name}": rms_contributions(own**2), f"bias_{name}": own}
    violations = examinees["violations"].to_numpy(float)
    return found | {
        "rms_se": rms_contributions((matrix(examinees, "se", dimensions) ** 2).mean(1)),
        **agreements(examinees),
        "mean_length": examinees["length"].to_numpy(float),
        "violations": violations,
        "valid_tests": 1.0 * (violations == 0),
        **times(examinees),
    }


def differences(
    examinees: Mapping[str, pd.DataFrame], baseline: str, dimensions: list[str]
) -> pd.DataFrame:
    """Each variant's figures less the baseline's, from each variant's table of examinees."""
    base, rows = _contributions(examinees[baseline], dimensions), []
    for name, table in examinees.items():
        if name != baseline:
            for figure, own in _contributions(table, dimensions).items():
                if figure in base:
                    gaps = (own - base[figure])[~np.isnan(own - base[figure])]
                    mean = gaps.mean() if len(gaps) else np.nan
                    rows.append((name, baseline, figure, mean, standard_error(gaps)))
    return pd.DataFrame(rows, columns=["variant", "baseline", "figure", "difference", "se"])
