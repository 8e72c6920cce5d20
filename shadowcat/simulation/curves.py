"""From the outcome of each stop rule and threshold to curves of precision against length."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shadowcat.errors import InputError
from shadowcat.formats.folders import REPORT, SUMMARY, TRADEOFF, claimed
from shadowcat.report.tradeoffs import tradeoff_page, tradeoff_plot
from shadowcat.simulation.cutting import RULES, Outcome
from shadowcat.simulation.differences import root_mean, standard_error
from shadowcat_solvers.compiled import Bools, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """``table`` has a row for each rule and threshold, and ``quintiles`` the same by ability."""

    facts: dict[str, Any]
    table: pd.DataFrame
    quintiles: pd.DataFrame

    def plot(self, figure: str = "rmse", quintile: int | None = None) -> "Figure":
        """A column against mean length, for everyone or for one quintile from 1 to 5."""
        if quintile is not None and quintile not in set(self.quintiles["quintile"]):
            raise InputError(f"there is no quintile {quintile!r}")
        table = (
            self.table
            if quintile is None
            else self.quintiles[self.quintiles["quintile"] == quintile]
        )
        return tradeoff_plot(table, figure)

    def files(self) -> dict[str, Any]:
        return {
            "tradeoff.csv": self.table,
            "tradeoff_quintiles.csv": self.quintiles,
            REPORT: tradeoff_page(self.facts, self.table, self.quintiles),
            SUMMARY: self.facts,
        }

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the files that ``tradeoff`` does."""
        with claimed(folder, self.facts["run"], TRADEOFF, overwrite=overwrite) as out:
            out.publish(self.files())

    def __repr__(self) -> str:
        return f"<Tradeoff: {', '.join(self.table['rule'].unique())}>"


def curves(
    outcomes: Iterable[tuple[str, float, Outcome]], truths: Floats, quintiles: Ints
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The fixed lengths must come first, rising, since the others are compared with them."""
    groups: dict[int, Bools] = {0: quintiles >= 0}
    groups |= {int(k) + 1: quintiles == k for k in np.unique(quintiles)}
    fixed = {quintile: list[tuple[float, Floats]]() for quintile in groups}
    rows = []
    for rule, threshold, outcome in outcomes:
        for quintile, group in groups.items():
            lengths, errors = outcome.lengths[group], (outcome.estimates - truths)[group]
            shares = root_mean((errors**2).mean(1))
            if rule == "fixed":
                fixed[quintile].append((lengths.mean(), shares))
            gaps = shares - _between(fixed[quintile], lengths.mean())
            rows.append(
                {
                    "quintile": quintile,
                    "rule": rule,
                    "threshold": threshold,
                    "mean_length": lengths.mean(),
                    "sd_length": lengths.std(),
                    "rmse": shares.mean(),
                    "bias": errors.mean(),
                    "valid_tests": outcome.valid[group].mean(),
                    "rmse_less_fixed": gaps.mean(),
                    "paired_se": standard_error(gaps),
                    "key": f"stop.{RULES[rule][0]}" if rule in RULES else "",
                }
            )
    table = pd.DataFrame(rows)
    whole = table["quintile"] == 0
    overall = table[whole].drop(columns="quintile").reset_index(drop=True)
    return overall, table[~whole].sort_values("quintile", kind="stable", ignore_index=True)


def _between(fixed: Sequence[tuple[float, Floats]], length: float) -> Floats:
    """Each examinee's share of the RMSE at this mean length, from the fixed lengths around it."""
    place = np.interp(length, [mean for mean, _ in fixed], range(len(fixed)))
    below = fixed[int(place)][1]
    above = fixed[int(np.ceil(place))][1]
    return np.asarray(below + place % 1 * (above - below))
