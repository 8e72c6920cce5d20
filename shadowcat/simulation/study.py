"""``simulate`` and ``compare``."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.delivery.design import Design, require_design
from shadowcat.delivery.parts import name_of
from shadowcat.delivery.restrictions import require_test
from shadowcat.errors import InputError
from shadowcat.formats.chances import COLUMNS, labels
from shadowcat.formats.folders import Folder, claimed
from shadowcat.formats.people import People, Source
from shadowcat.simulation.batch import Batch, join
from shadowcat.simulation.cohort import gather, whole
from shadowcat.simulation.results import FORMAT, SavedTables, Simulation, Study
from shadowcat.simulation.runner import Progress, advancing, calibrate, run
from shadowcat.simulation.tally import Tally
from shadowcat.simulation.variants import run_id, variants_of
from shadowcat.simulation.workers import Prepared, Workers, hired

DEFAULT_METHODS = ("shadow", "wdm", "mpi")


def simulate(
    design: Design,
    n: int | None = None,
    *,
    seed: int = 0,
    workers: int = 1,
    cluster: str | None = None,
    examinees: Source | None = None,
    answers: Source | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Simulation:
    """Give the test to ``n`` drawn examinees, to listed ones, or to recorded answers.

    With ``out``, responses stream to that folder and are not held in memory.
    """
    options = Options(n, seed, workers, cluster, examinees, answers, out, overwrite, progress)
    name = name_of(require_design(design).settings.selection.method)
    return _study(design, {name: design}, options, alone=True)[name]


def compare(
    design: Design,
    n: int | None = None,
    *,
    methods: Sequence[str] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    workers: int = 1,
    cluster: str | None = None,
    examinees: Source | None = None,
    answers: Source | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Simulate each combination of the values in ``vary``, on the same people and responses.

    With ``out``, the same call goes on from the variants that an interrupted one finished.
    """
    grid = dict(vary or {})
    if methods is not None and "selection.method" in grid:
        raise InputError("give the methods once: either as methods, or as selection.method")
    if methods is not None or not grid:
        grid = {"selection.method": DEFAULT_METHODS if methods is None else methods, **grid}
    options = Options(n, seed, workers, cluster, examinees, answers, out, overwrite, progress)
    return _study(design, variants_of(require_design(design), grid), options, alone=False)


class Options(NamedTuple):
    n: int | None
    seed: int
    workers: int
    cluster: str | None
    examinees: Source | None
    answers: Source | None
    out: str | Path | None
    overwrite: bool
    progress: Progress | None

    def cohort(self, design: Design, offset: int = 0) -> Batch:
        seed = whole("the seed", self.seed, 0, 2**63 - 1) + offset
        return Batch(gather(design, self.n, seed, self.examinees, self.answers), 0, seed)

    def folder(self, run: str, variants: Sequence[str] = ()) -> Any:
        if self.out is None:
            return nullcontext()
        return claimed(
            self.out, run, variants, [self.examinees, self.answers], overwrite=self.overwrite
        )


def prepare(design: Design, people: People) -> Prepared:
    """Refuses a blueprint, or an examinee's pool, that leaves no valid test."""
    prepared, checked = Prepared(design), set()
    for label, pool in (
        () if people.pools is None else zip(people.labels, people.pools, strict=True)
    ):
        if pool is not None and id(pool) not in checked:
            checked.add(id(pool))
            require_test(
                prepared.stepper.prober, {f"pool of {label}": ~pool}, np.empty(0, np.int64)
            )
    return prepared


def _study(base: Design, variants: Mapping[str, Design], options: Options, *, alone: bool) -> Study:
    everyone = options.cohort(base)
    names = [] if alone else list(variants)
    study = Study(run_id(variants.values(), [everyone.people], everyone.seed, names), {})
    with options.folder(study.run, names) as out:
        # Every variant is checked before the first one runs.
        ready = {name: prepare(design, everyone.people) for name, design in variants.items()}
        with hired(options.workers, options.cluster) as workers:
            for name in variants:
                trial = _Trial(
                    name, study.run, ready.pop(name), everyone, workers, options.progress
                )
                study.variants[name] = trial.in_memory() if out is None else trial.into(out, alone)
        if out is not None and not alone:
            study.conclude(out)
    return study


class _Trial:
    """One variant's run."""

    def __init__(
        self,
        name: str,
        run: str,
        prepared: Prepared,
        everyone: Batch,
        workers: Workers,
        progress: Progress | None,
    ) -> None:
        self._name, self._run, self._prepared, self._everyone = name, run, prepared, everyone
        self._workers, self._progress = workers, progress
        self._tally, self._tables = (
            Tally(prepared.stepper, everyone.people),
            dict[str, pd.DataFrame](),
        )

    def in_memory(self) -> Simulation:
        responses = pd.DataFrame(join(list(self._responses(as_text=False))))
        return Simulation(self._name, self._facts(), {"responses": responses, **self._tables})

    def into(self, out: Folder, alone: bool) -> Simulation:
        inner = "" if alone else self._name
        if not alone and out.has_finished(inner):
            total = len(self._everyone.people.labels)
            advancing(self._progress, f"{self._name} (kept)", total)(total)
            return Simulation.load(out.path / inner)
        with out.staging(inner) as staging:
            with (staging / "responses.csv").open("w", encoding="utf-8", newline="") as file:
                file.writelines(self._responses(as_text=True))
            facts = self._facts()
            result = Simulation(
                self._name, facts, SavedTables(out.path / inner, facts, self._tables)
            )
            result.write(staging, self._tables, alone=alone)
        return result

    def _responses(self, *, as_text: bool) -> Iterator[Any]:
        """Runs the tests. Once they are over, the other tables are complete."""
        chances = calibrate(self._prepared, self._workers, self._progress, self._name)
        advance = advancing(self._progress, self._name, len(self._everyone.people.labels))
        for record in run(
            self._prepared, self._everyone._replace(as_text=as_text), self._workers, chances
        ):
            self._tally.add(record)
            yield from record.responses
            advance(len(record.lengths))
        self._tables |= self._tally.tables()
        self._tally.use.warn_of_overexposure(self._name)
        if chances is not None:
            rows = pd.DataFrame(labels(self._prepared.design.bank), columns=COLUMNS[:2])
            self._tables["sympson_hetter"] = rows.assign(chance=chances)

    def _facts(self) -> dict[str, Any]:
        texts = {name: _text_columns(table) for name, table in self._tables.items()}
        return {
            "format": FORMAT,
            "version": version("shadowcat"),
            "run": self._run,
            "variant": self._name,
            "seed": self._everyone.seed,
            **self._tally.figures(self._tables["examinees"]),
            "solves": dict(self._tally.solves),
            "design": self._prepared.design.resolved(),
            "tables": {"responses": ["examinee", "item"], **texts},
        }


def _text_columns(table: pd.DataFrame) -> Iterable[str]:
    return [str(name) for name, column in table.items() if column.dtype.kind == "O"]
