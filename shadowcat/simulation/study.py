"""``simulate`` and ``compare``."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shadowcat.delivery.restrictions import require_test
from shadowcat.design.design import Design, require_design
from shadowcat.design.runs import OnProgress, advancing, run_id
from shadowcat.errors import InputError, whole
from shadowcat.exposure.chances import COLUMNS, labels
from shadowcat.formats.folders import SIMULATION, STUDY, claimed
from shadowcat.parts import name_of
from shadowcat.simulation.batch import Batch, Record
from shadowcat.simulation.cohort import gather
from shadowcat.simulation.people import People, Tabular
from shadowcat.simulation.results import Simulation, Study
from shadowcat.simulation.runner import run
from shadowcat.simulation.summing import Summing
from shadowcat.simulation.variants import variants_of
from shadowcat.simulation.workers import Portable, open_workers
from shadowcat_solvers.compiled import Floats
from shadowcat_solvers.interrupts import interruptible

DEFAULT_METHODS = ("shadow", "wdm", "mpi")


@interruptible()
def simulate(
    design: Design,
    n: int | None = None,
    *,
    seed: int = 0,
    workers: int = 1,
    cluster: str | None = None,
    examinees: Tabular | None = None,
    answers: Tabular | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
) -> Simulation:
    """Give the test to ``n`` drawn examinees, to listed ones, or to recorded answers.

    With ``out``, responses stream to that folder and are not held in memory.
    """
    options = Options(n, seed, workers, cluster, examinees, answers, out, overwrite, progress)
    name = name_of(require_design(design).settings.selection.method)
    return _study(design, {name: design}, options, [])[name]


@interruptible()
def compare(
    design: Design,
    n: int | None = None,
    *,
    methods: Sequence[str] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    workers: int = 1,
    cluster: str | None = None,
    examinees: Tabular | None = None,
    answers: Tabular | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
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
    return _study(design, variants_of(require_design(design), grid), options, list(grid))


class Options(NamedTuple):
    n: int | None
    seed: int
    workers: int
    cluster: str | None
    examinees: Tabular | None
    answers: Tabular | None
    out: str | Path | None
    overwrite: bool
    progress: OnProgress | None

    def cohort(self, design: Design, offset: int = 0) -> Batch:
        seed = whole("the seed", self.seed, 0, 2**63 - 1) + offset
        return Batch(gather(design, self.n, seed, self.examinees, self.answers), 0, seed)

    def folder(
        self,
        run: str,
        designs: Iterable[Design],
        tables: Sequence[str],
        variants: Sequence[str] = (),
    ) -> Any:
        if self.out is None:
            return nullcontext()
        inputs = [self.examinees, self.answers, *(path for d in designs for path in d.inputs())]
        return claimed(self.out, run, tables, variants, inputs, overwrite=self.overwrite)


def prepare(design: Design, people: People) -> Portable:
    """Refuses a blueprint, or an examinee's pool, that leaves no valid test."""
    prepared, checked = Portable(design), set()
    if people.pools is not None:
        for label, pool in zip(people.labels, people.pools, strict=True):
            if pool is not None and id(pool) not in checked:
                checked.add(id(pool))
                require_test(prepared.search, {f"pool of {label}": ~pool}, np.empty(0, np.int64))
    return prepared


def _study(
    base: Design, variants: Mapping[str, Design], options: Options, varied: list[str]
) -> Study:
    everyone, alone = options.cohort(base), not varied
    names = [] if alone else list(variants)
    study = Study(run_id(variants.values(), everyone.people.digest(), everyone.seed, names), {})
    with options.folder(study.run, variants.values(), SIMULATION if alone else STUDY, names) as out:
        # Every variant is checked before the first one runs.
        ready = {name: prepare(design, everyone.people) for name, design in variants.items()}
        with open_workers(options.workers, options.cluster) as workers:
            for name in variants:
                prepared = ready.pop(name)
                batch = everyone._replace(as_text=out is not None)
                if out is not None and not alone and out.has_finished(name):
                    total = len(everyone.people.labels)
                    advancing(options.progress, f"{name} (kept)", total)(total)
                    study.variants[name] = Simulation.load(out.path / name)
                    continue
                heading = {"run": study.run, "seed": everyone.seed, "varied": varied}
                summing = Summing(name, heading, prepared, everyone.people)
                if (chances := _calibrated(prepared, options.progress, name)) is not None:
                    rows = pd.DataFrame(labels(prepared.design.bank), columns=COLUMNS[:2])
                    summing.tables["sympson_hetter"] = rows.assign(chance=chances)
                records = _counted(
                    run(prepared, batch, workers, chances),
                    advancing(options.progress, name, len(batch.people.labels)),
                )
                study.variants[name] = (
                    summing.in_memory(records)
                    if out is None
                    else summing.into(out, records, alone=alone)
                )
        if out is not None and not alone:
            study.conclude(out)
    return study


def _calibrated(prepared: Portable, progress: OnProgress | None, name: str) -> Floats | None:
    if not prepared.design.needs_calibration:
        return prepared.design.chances
    examinees = prepared.design.settings.exposure.calibration
    return prepared.calibrated(advancing(progress, f"{name} (calibrating)", examinees))


def _counted(records: Iterable[Record], advance: Callable[[int], None]) -> Iterator[Record]:
    for record in records:
        yield record
        advance(len(record.lengths))
