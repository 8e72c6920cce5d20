"""Sums up batches as they arrive, so that no response has to stay in memory."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.blueprint.attainment import Attainment
from shadowcat.design.preparation import PreparedDesign
from shadowcat.scoring.personal import personal_names
from shadowcat.scoring.reporting import Columns, by_dimension
from shadowcat.simulation.accuracy import Accuracy, bands_of, matrix
from shadowcat.simulation.attributes import attribute_columns
from shadowcat.simulation.batch import Record, join
from shadowcat.simulation.differences import agreements
from shadowcat.simulation.people import People
from shadowcat.simulation.programme import programme_tables, times
from shadowcat.simulation.usage import BankUse

_WAITS = np.geomspace(1e-7, 1e4, 2500)  # Seconds, in steps of 1%.


class Tally:
    """The running totals of a simulation, from which its tables and figures are made."""

    def __init__(self, prepared: PreparedDesign, people: People) -> None:
        self._design, self._people, self._done = prepared.design, people, 0
        self._accuracy, self.use = Accuracy(self._design), BankUse(self._design)
        self._attainment = Attainment(prepared.auditor)
        self._examinees: list[Columns] = []
        self._waits = np.zeros(len(_WAITS) + 1, np.int64)
        self._seconds = 0.0
        self._shadow_tests: dict[str, pd.DataFrame] = {}
        self.solves, self._unmatched = Counter[str](), Counter[frozenset[str]]()
        self.attributes = people.attributes
        self._unproven, self._largest_gap = 0, 0.0

    def add(self, record: Record) -> None:
        design, abilities = self._design, self._people.abilities
        estimates = matrix(record.report, "estimate", design.dimensions)
        columns: Columns = {
            "length": record.lengths,
            "violations": (record.misses > 0).sum(1),
            "stop_reason": np.array(record.stop_reasons, object),
        }
        truths, classes = np.full_like(estimates, np.nan), {}
        if abilities is not None:
            truths = abilities[self._done : self._done + len(estimates)]
            columns |= by_dimension("true", design.dimensions, truths)
            classes = design.reporter.true_classes(truths)
        bands = bands_of(estimates if abilities is None else truths, design.population)
        self._examinees.append(columns | record.report | classes)
        self._accuracy.add(record, truths, bands)
        self.use.add(record, bands)
        self._attainment.add(record.misses, record.attained)
        np.add.at(self._waits, np.searchsorted(_WAITS, record.waits), 1)
        self._seconds += sum(record.seconds)
        self.solves += sum(record.solves, Counter())
        self._unmatched.update(record.unmatched)
        self._unproven += len(record.gaps)
        self._largest_gap = max([self._largest_gap, *record.gaps])
        self._done += len(estimates)
        if record.shadow_tests:
            self._shadow_tests = {"shadow_tests": self._rounds(record)}

    def _rounds(self, record: Record) -> pd.DataFrame:
        items, bank = np.concatenate(record.shadow_tests), self._design.bank
        positions = np.full(len(bank), np.nan)
        positions[record.items[: record.lengths[0]]] = np.arange(record.lengths[0]) + 1
        rounds = np.repeat(
            np.arange(len(record.shadow_tests)) + 1, list(map(len, record.shadow_tests))
        )
        columns = {"round": rounds, "item": bank.id_array[items], "given_at": positions[items]}
        return pd.DataFrame({"examinee": self._people.labels[0], **columns})

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every output table but the responses, by name."""
        columns = join(self._examinees)
        # Personal priors come last, whichever batch first had one.
        for names in personal_names(self._design.dimensions).values():
            columns |= {name: columns.pop(name) for name in names if name in columns}
        columns |= attribute_columns(self.attributes, ["examinee", *columns])
        examinees = pd.DataFrame({"examinee": self._people.labels, **columns})
        return {
            "examinees": examinees,
            "violations": self._attainment.table(),
            "by_position": self._accuracy.by_position(),
            **self.use.tables(self._accuracy.by_ability()),
            **programme_tables(self._design, examinees, self._unmatched),
            **self._shadow_tests,
        }

    def figures(self, examinees: pd.DataFrame) -> dict[str, float]:
        """The numbers for summary.json, less any that is undefined, as RMSE is in a replay."""
        lengths, waits = examinees["length"].to_numpy(), {}
        if waited := self._waits.sum():
            places = np.searchsorted(self._waits.cumsum()[:-2], waited * np.array([0.5, 0.99, 1]))
            waits = {"ms_per_item": 1000 * self._seconds / max(lengths.sum(), 1)}
            waits["ms_median"], waits["ms_99th"], waits["ms_slowest"] = 1000 * _WAITS[places]
        found: dict[str, Any] = {
            "examinees": len(lengths),
            "mean_length": lengths.mean(),
            "sd_length": lengths.std(),
            **self._accuracy.figures(),
            **{name: pd.Series(agree).mean() for name, agree in agreements(examinees).items()},
            "violations": examinees["violations"].mean(),
            "valid_tests": (examinees["violations"] == 0).mean(),
            "exhausted": (examinees["stop_reason"] == "exhausted").mean(),
            **self.use.figures(),
            **{name: own.mean() for name, own in times(examinees).items()},
            **waits,
        }
        if self._unproven:
            found["unproven"] = self._unproven / self.solves.total()
            found["largest_gap"] = self._largest_gap
        return {
            name: np.asarray(value).item() for name, value in found.items() if np.isfinite(value)
        }
