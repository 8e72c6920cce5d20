"""Results as DataFrames and figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shadowcat.blueprint.audit import REPEATED, SPLIT, Auditor
from shadowcat.delivery.design import Design
from shadowcat.delivery.reporting import by_dimension
from shadowcat.errors import warn
from shadowcat.exposure.limits import limits_of
from shadowcat.formats.chances import COLUMNS, labels
from shadowcat.formats.people import People
from shadowcat.selection.refresh import Refresh
from shadowcat.simulation.batch import Record
from shadowcat.simulation.output import SUMMARY, TABLES, fingerprint, publish
from shadowcat_solvers.compiled import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """One design on many examinees."""

    name: str
    design: Design
    people: People
    seed: int
    record: Record
    chances: Floats | None  # Sympson-Hetter parameters, for each item and then each passage.

    @cached_property
    def responses(self) -> pd.DataFrame:
        record, lengths = self.record, self.record.lengths
        starts = np.repeat(lengths.cumsum() - lengths, lengths)
        columns = {
            "examinee": np.repeat(np.array(self.people.labels, object), lengths),
            "position": np.arange(len(starts)) - starts + 1,
            "item": np.array(self.design.bank.ids, object)[record.items],
            "score": record.scores,
        }
        table, selection = pd.DataFrame(columns | record.interim), self.design.settings.selection
        if selection.stages and selection.method == "shadow":
            begins = map(Refresh(selection.refresh, None, True).scheduled, range(1, lengths.max()))
            table["stage"] = np.cumsum([1, *begins])[table["position"] - 1]
        return table if self.design.field_test is None else self._with_trials(table)

    def _with_trials(self, scored: pd.DataFrame) -> pd.DataFrame:
        """With the field-test items in their places. They leave the estimates as they were."""
        bank, (people, positions, items, scores) = self.design.bank, self.record.trials.T
        lengths = self.record.lengths + np.bincount(people, minlength=len(self.record.lengths))
        starts = lengths.cumsum() - lengths
        rows, everyone = starts[people] + positions - 1, np.arange(lengths.sum())
        table = scored.set_axis(np.setdiff1d(everyone, rows)).reindex(everyone)
        table["examinee"] = np.repeat(np.array(self.people.labels, object), lengths)
        table["position"] = everyone - np.repeat(starts, lengths) + 1
        table.update(table.groupby("examinee")[list(self.record.interim)].ffill())
        table.loc[rows, "item"] = np.array(bank.ids, object)[items]
        known = bank.calibrated[items] | (self.people.answers is not None)
        table.loc[rows, "score"] = np.where(known, scores, np.nan)
        return table.astype({"score": "Int64"}).assign(scored=~np.isin(everyone, rows))

    @cached_property
    def examinees(self) -> pd.DataFrame:
        record, abilities = self.record, self.people.abilities
        columns: dict[str, Any] = {
            "examinee": self.people.labels,
            "length": record.lengths,
            "violations": record.violations,
            "stop_reason": record.stop_reasons,
        }
        if abilities is not None:
            columns |= self._by_dimension("true", abilities)
        return pd.DataFrame(columns | record.report)

    @cached_property
    def exposure(self) -> pd.DataFrame:
        return self._exposure_of("item", self.design.bank.ids, slice(len(self.design.bank)))

    @cached_property
    def passage_exposure(self) -> pd.DataFrame:
        bank = self.design.bank
        return self._exposure_of("passage", bank.passages.ids, slice(len(bank), None))

    @cached_property
    def _uses(self) -> Ints:
        """How many examinees saw each item, then each passage."""
        bank, record = self.design.bank, self.record
        passages, count = bank.passage[record.items], len(bank.passages) + 1
        people = np.repeat(np.arange(len(record.lengths)), record.lengths)[passages >= 0]
        seen = np.unique(people * count + passages[passages >= 0]) % count
        return np.append(
            np.bincount(np.append(record.items, record.trials[:, 2]), minlength=len(bank)),
            np.bincount(seen, minlength=count - 1),
        )

    def _exposure_of(self, kind: str, ids: Sequence[str], part: slice) -> pd.DataFrame:
        counts, limits = self._uses[part], limits_of(self.design.blueprint)[part]
        table = pd.DataFrame({kind: ids, "count": counts, "rate": counts / len(self.people.labels)})
        return (
            table.assign(limit=np.where(np.isinf(limits), np.nan, limits))
            if self.design.blueprint.exposure_limits
            else table
        )

    def warn_of_overexposure(self) -> None:
        n, limits = len(self.people.labels), limits_of(self.design.blueprint)
        over = self._uses - limits * n
        over[self.record.trials[:, 2]] = 0
        if over.max() > max(2, 0.01 * n):
            kind, id_ = labels(self.design.bank)[worst := int(over.argmax())]
            warn(
                f"{self.name}: {kind} {id_} has the exposure rate {self._uses[worst] / n:.3f}, "
                f"over its limit of {limits[worst]:g}, since hard rules outrank exposure limits"
            )

    @cached_property
    def violations(self) -> pd.DataFrame:
        """For each rule, how many tests missed it, and by how much in its own units."""
        blueprint, misses = self.design.blueprint, self.record.misses
        tests, total = misses[:, :2].sum(0)
        words = [constraint.rule.describe() for constraint in blueprint.constraints]
        words += [f"no {REPEATED}", f"no {SPLIT}"]
        return pd.DataFrame(
            {
                "rule": Auditor(blueprint).names,
                "tests": tests.astype(int),
                "rate": tests / len(self.people.labels),
                "mean_miss": total / np.maximum(tests, 1),
                "largest_miss": misses[:, 2].max(0),
                "meaning": words,
            }
        )

    @cached_property
    def figures(self) -> dict[str, float]:
        """RMSE and bias pool the dimensions, and are also given for each."""
        record, abilities = self.record, self.people.abilities
        figures: dict[str, Any] = {
            "examinees": len(record.lengths),
            "mean_length": record.lengths.mean(),
        }
        if abilities is not None:
            errors = self._final("estimate") - abilities
            figures |= {"rmse": np.sqrt((errors**2).mean()), "bias": errors.mean()}
            figures |= self._by_dimension("rmse", np.sqrt((errors**2).mean(0)))
            figures |= self._by_dimension("bias", errors.mean(0))
        counts = self.exposure["count"].to_numpy()
        figures |= {
            "rms_se": np.sqrt((self._final("se") ** 2).mean()),
            "violations": record.violations.mean(),
            "valid_tests": (record.violations == 0).mean(),
            "top_exposure": self.exposure["rate"].max(),
            # The share of a test that another examinee also gets.
            "overlap": (counts * (counts - 1)).sum()
            / max(len(record.items) * (len(record.lengths) - 1), 1),
            "ms_per_item": 1000 * sum(record.seconds) / max(len(record.items), 1),
        }
        return {name: np.asarray(value).item() for name, value in figures.items()}

    @property
    def solves(self) -> dict[str, int]:
        """Rounds answered by each engine."""
        return dict(sum(self.record.solves, Counter()))

    def summary(self) -> pd.DataFrame:
        return pd.DataFrame([self.figures], index=pd.Index([self.name], name="variant"))

    def files(self) -> dict[str, Any]:
        summary = {
            **_heading([self]),
            **self.figures,
            "solves": self.solves,
            "design": self.design.resolved(),
        }
        tables = {name: getattr(self, name) for name in TABLES[:4]}
        if len(self.design.bank.passages):
            tables["passage_exposure"] = self.passage_exposure
        if self.chances is not None:
            rows = pd.DataFrame(labels(self.design.bank), columns=COLUMNS[:2])
            tables["sympson_hetter"] = rows.assign(chance=self.chances)
        return {f"{name}.csv": table for name, table in tables.items()} | {SUMMARY: summary}

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        publish(Path(folder), self.files(), overwrite=overwrite)

    def _by_dimension(self, prefix: str, values: Floats) -> dict[str, Any]:
        return by_dimension(prefix, self.design.dimensions, values)

    def _final(self, prefix: str) -> Floats:
        return np.column_stack(
            [self.record.report[f"{prefix}_{d}"] for d in self.design.dimensions]
        )

    def __repr__(self) -> str:
        return f"<Simulation: {self.name}, {len(self.people.labels)} examinees>"


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Several variants on the same examinees. ``study["wdm"]`` is one of them."""

    variants: dict[str, Simulation]

    def __getitem__(self, name: str) -> Simulation:
        return self.variants[name]

    def summary(self) -> pd.DataFrame:
        return pd.concat([variant.summary() for variant in self.variants.values()])

    @property
    def responses(self) -> pd.DataFrame:
        return self._stacked("responses")

    @property
    def examinees(self) -> pd.DataFrame:
        return self._stacked("examinees")

    @property
    def exposure(self) -> pd.DataFrame:
        return self._stacked("exposure")

    @property
    def violations(self) -> pd.DataFrame:
        return self._stacked("violations")

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        files = {
            f"{name}/{file}": content
            for name, variant in self.variants.items()
            for file, content in variant.files().items()
        }
        figures = {name: v.figures | {"solves": v.solves} for name, v in self.variants.items()}
        files[SUMMARY] = _heading(list(self.variants.values())) | {"variants": figures}
        publish(Path(folder), files, overwrite=overwrite)

    def _stacked(self, table: str) -> pd.DataFrame:
        parts = {name: getattr(variant, table) for name, variant in self.variants.items()}
        stacked: pd.DataFrame = pd.concat(parts, names=["variant"])
        return stacked.reset_index(level="variant").reset_index(drop=True)

    def __repr__(self) -> str:
        return f"<Study: {', '.join(self.variants)}>"


def _heading(variants: list[Simulation]) -> dict[str, Any]:
    first = variants[0]
    run = fingerprint([variant.design for variant in variants], first.people, first.seed)
    return {"version": version("shadowcat"), "run": run, "seed": first.seed}
