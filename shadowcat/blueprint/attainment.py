"""How each rule fared over many tests."""

import numpy as np
import pandas as pd

from shadowcat.blueprint.histories import HistoryAuditor
from shadowcat_solvers.compiled import Floats


class Attainment:
    """A running summary, for each constraint, of its misses and of the values that tests reach."""

    def __init__(self, auditor: HistoryAuditor) -> None:
        self._auditor = auditor
        self._tests = 0
        count = len(auditor.names)
        self._sums = np.zeros((4, count))
        self._largest = np.full((3, count), np.nan)

    def add(self, misses: Floats, attained: Floats) -> None:
        known = ~np.isnan(attained)
        self._tests += len(misses)
        self._sums += np.stack([misses > 0, misses, known, np.where(known, attained, 0)]).sum(1)
        self._largest = np.fmax(
            self._largest, np.fmax.reduce([misses, -attained, attained], axis=1)
        )

    def table(self) -> pd.DataFrame:
        missed, total_miss, known, total = self._sums
        return pd.DataFrame(
            {
                "rule": self._auditor.names,
                "tests": missed.astype(int),
                "rate": missed / self._tests,
                "mean_miss": total_miss / np.maximum(missed, 1),
                "largest_miss": self._largest[0],
                "lowest": -self._largest[1],
                "mean": total / np.where(known, known, np.nan),
                "highest": self._largest[2],
                "meaning": self._auditor.meanings(),
            }
        )
