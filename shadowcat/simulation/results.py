"""Results as DataFrames and figures, in memory or in a folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from shadowcat.errors import InputError, suggestion
from shadowcat.formats.cells import from_text
from shadowcat.formats.folders import (
    FORMAT,
    REPORT,
    SIMULATION,
    STUDY,
    SUMMARY,
    Folder,
    claimed,
    summary_in,
)
from shadowcat.formats.writing import csv_text, write
from shadowcat.report.plots import Plots
from shadowcat.report.studies import study_page, variant_page
from shadowcat.simulation.differences import differences

# Differences are computed from this table, and must not change when it is read back.
_EXACT = "examinees"


class SavedTables(Mapping[str, pd.DataFrame]):
    """A folder's tables, read when they are asked for, but for those that are ``held``."""

    def __init__(
        self, folder: Path, facts: Mapping[str, Any], held: dict[str, pd.DataFrame]
    ) -> None:
        self._folder = folder.absolute()
        self._facts = facts
        self._held = held

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._held:
            texts, path = self._facts["tables"][name], self._folder / f"{name}.csv"
            if summary_in(self._folder).get("run") != self._facts["run"]:
                raise InputError(f"{self._folder} no longer holds the results of this run")
            try:
                converters = dict.fromkeys(texts, from_text)
                table = pd.read_csv(
                    path, converters=converters, keep_default_na=False, na_values=[""]
                )
                if name == _EXACT:  # pandas' own parser can miss a number's last bit.
                    floats = table.select_dtypes(float).columns
                    table[floats] = pd.read_csv(path, dtype=object)[floats].astype(float)
                self._held[name] = table
            except (OSError, ValueError) as error:
                raise InputError(f"{path}: cannot read the results: {error}") from None
        return self._held[name]

    def __iter__(self) -> Iterator[str]:
        yield from self._facts["tables"]

    def __len__(self) -> int:
        return len(self._facts["tables"])


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """One design on many examinees. ``tables`` has each output file by name, as ``by_ability``."""

    name: str
    facts: dict[str, Any]  # All that summary.json holds.
    tables: Mapping[str, pd.DataFrame]

    @classmethod
    def load(cls, folder: str | Path) -> "Simulation":
        """Read what ``simulate`` wrote, or one variant of a study."""
        facts = _finished(Path(folder), "tables", "simulate")
        if not set(facts["tables"]) <= set(SIMULATION):
            raise InputError(f"{folder}: its {SUMMARY} lists a table that shadowcat does not write")
        return cls(facts["variant"], facts, SavedTables(Path(folder), facts, {}))

    @property
    def responses(self) -> pd.DataFrame:
        """A row for each item presented."""
        return self.tables["responses"]

    @property
    def examinees(self) -> pd.DataFrame:
        """A row for each test, with its final estimates."""
        return self.tables["examinees"]

    @property
    def exposure(self) -> pd.DataFrame:
        """Each item's rate."""
        return self.tables["exposure"]

    @property
    def violations(self) -> pd.DataFrame:
        """For each rule, what the tests attained, and how often and how far they missed it."""
        return self.tables["violations"]

    @property
    def dimensions(self) -> list[str]:
        return list(self.facts["design"]["prior"]["dimensions"])

    @property
    def figures(self) -> dict[str, float]:
        """The numbers in summary.json."""
        numbers = {k: v for k, v in self.facts.items() if isinstance(v, int | float)}
        return {key: value for key, value in numbers.items() if key not in ("format", "seed")}

    @property
    def solves(self) -> dict[str, int]:
        """Rounds answered by each engine."""
        return dict(self.facts["solves"])

    @property
    def plots(self) -> Plots:
        """The report's plots, as matplotlib figures."""
        return Plots({self.name: self})

    def summary(self) -> pd.DataFrame:
        """The figures, as one row."""
        return pd.DataFrame([self.figures], index=pd.Index([self.name], name="variant"))

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the files that ``simulate`` does."""
        run, exported = self.facts["run"], "sessions" in list(self.tables)
        with (
            claimed(folder, run, SIMULATION, overwrite=overwrite, private=exported) as out,
            out.staging() as staging,
        ):
            self.write(staging, self.tables, alone=True)

    def write(self, folder: Path, tables: Mapping[str, pd.DataFrame], *, alone: bool) -> None:
        for name, table in tables.items():
            write(folder / f"{name}.csv", csv_text(table, exact=name == _EXACT))
        write(folder / REPORT, study_page({self.name: self}, None) if alone else variant_page(self))
        write(folder / SUMMARY, self.facts)

    def __repr__(self) -> str:
        return f"<Simulation: {self.name}, {self.facts['examinees']} examinees>"


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Several variants on the same examinees. ``study["wdm"]`` is the ``Simulation`` of one."""

    run: str
    variants: dict[str, Simulation]

    @classmethod
    def load(cls, folder: str | Path) -> "Study":
        """Read what ``compare`` wrote."""
        facts = _finished(Path(folder), "variants", "compare")
        return cls(
            facts["run"],
            {name: Simulation.load(Path(folder, Path(name).name)) for name in facts["variants"]},
        )

    def __post_init__(self) -> None:
        for name, variant in self.variants.items():
            if variant.facts["run"] != self.run:
                raise InputError(f"the results in the folder {name} are from another run")

    def __getitem__(self, name: str) -> Simulation:
        if name not in self.variants:
            raise InputError(f"there is no variant {name!r}{suggestion(str(name), self.variants)}")
        return self.variants[name]

    def summary(self) -> pd.DataFrame:
        """The figures, a row for each variant."""
        return pd.concat([variant.summary() for variant in self.variants.values()])

    def differences(self, baseline: str | None = None) -> pd.DataFrame:
        """Each variant's figures less the baseline's (the first's), with paired standard errors."""
        base = self[next(iter(self.variants)) if baseline is None else baseline]
        return differences(
            {n: v.examinees for n, v in self.variants.items()}, base.name, base.dimensions
        )

    def table(self, name: str) -> pd.DataFrame:
        """One output table, such as ``by_ability``, of every variant that has it."""
        parts = {key: v.tables[name] for key, v in self.variants.items() if name in list(v.tables)}
        if not parts:
            known = [table for variant in self.variants.values() for table in variant.tables]
            raise InputError(f"there is no table {name!r}{suggestion(name, known)}")
        stacked: pd.DataFrame = pd.concat(parts, names=["variant"])
        return stacked.reset_index(level="variant").reset_index(drop=True)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """As a simulation's, with a column ``variant``; so too examinees, exposure, violations."""
        return self.table("responses")

    @property
    def examinees(self) -> pd.DataFrame:
        return self.table("examinees")

    @property
    def exposure(self) -> pd.DataFrame:
        return self.table("exposure")

    @property
    def violations(self) -> pd.DataFrame:
        return self.table("violations")

    @property
    def plots(self) -> Plots:
        """The report's plots, as matplotlib figures."""
        return Plots(self.variants)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the files that ``compare`` does."""
        with claimed(folder, self.run, STUDY, list(self.variants), overwrite=overwrite) as out:
            # All are read first, since this may be the folder that they come from.
            for name, tables in {name: dict(v.tables) for name, v in self.variants.items()}.items():
                with out.staging(name) as staging:
                    self[name].write(staging, tables, alone=False)
            self.conclude(out)

    def conclude(self, out: Folder) -> None:
        first = next(iter(self.variants.values()))
        table = self.differences()
        summary = {key: first.facts[key] for key in ("format", "version", "seed", "varied")} | {
            "run": self.run,
            "variants": {n: v.figures | {"solves": v.solves} for n, v in self.variants.items()},
            "differences": table.dropna().to_dict("records"),
        }
        page = study_page(self.variants, self.differences)
        out.publish({"differences.csv": table, REPORT: page, SUMMARY: summary})

    def __repr__(self) -> str:
        return f"<Study: {', '.join(self.variants)}>"


def _finished(folder: Path, key: str, command: str) -> dict[str, Any]:
    facts = summary_in(folder)
    if facts.get("finished") is False:
        raise InputError(f"{folder}: the run was interrupted; repeat its command to finish it")
    if key not in facts or "format" not in facts:
        raise InputError(f"{folder} does not hold the results of {command}")
    if facts["format"] != FORMAT:
        raise InputError(
            f"{folder}: the results have format {facts['format']}, and this version reads {FORMAT}"
        )
    return facts
