"""``simulate`` and ``compare``."""

import itertools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from shadowcat.delivery.design import Design
from shadowcat.delivery.parts import name_of
from shadowcat.delivery.restrictions import require_test
from shadowcat.delivery.stepper import Stepper
from shadowcat.errors import InputError
from shadowcat.formats.people import Source
from shadowcat.simulation.cohort import gather, whole
from shadowcat.simulation.output import claim, fingerprint
from shadowcat.simulation.results import Simulation, Study
from shadowcat.simulation.runner import Advance, calibrate, run

# Called with a variant's name, its examinees just finished, and its examinees in all.
Progress = Callable[[str, int, int], None]

DEFAULT_METHODS = ("shadow", "wdm", "mpi")
MOST_VARIANTS = 1000


def simulate(
    design: Design,
    n: int | None = None,
    *,
    seed: int = 0,
    workers: int = 1,
    examinees: Source | None = None,
    answers: Source | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Simulation:
    """Give the test to ``n`` drawn examinees, to listed ones, or to recorded answers.

    With ``out``, the result is saved there, and the folder is checked before any test starts.
    """
    options = _Options(n, seed, workers, examinees, answers, out, overwrite, progress)
    name = name_of(_checked(design).settings.selection.method)
    result = _run(design, {name: design}, options, [])[name]
    if out is not None:
        result.save(out, overwrite=overwrite)
    return result


def compare(
    design: Design,
    n: int | None = None,
    *,
    methods: Sequence[str] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    workers: int = 1,
    examinees: Source | None = None,
    answers: Source | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Simulate each combination of the values in ``vary``, on the same people and responses."""
    grid = dict(vary or {})
    if methods is not None and "selection.method" in grid:
        raise InputError("give the methods once: either as methods, or as selection.method")
    if methods is not None or not grid:
        grid = {"selection.method": DEFAULT_METHODS if methods is None else methods, **grid}
    variants = _variants(_checked(design), grid)
    options = _Options(n, seed, workers, examinees, answers, out, overwrite, progress)
    study = Study(_run(design, variants, options, list(variants)))
    if out is not None:
        study.save(out, overwrite=overwrite)
    return study


def _variants(design: Design, grid: Mapping[str, Sequence[Any]]) -> dict[str, Design]:
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"{key} needs a list of values to compare")
        if key.startswith("population"):
            raise InputError(f"{key} cannot vary, since all variants share their examinees")
    combinations = list(itertools.islice(itertools.product(*grid.values()), MOST_VARIANTS + 1))
    if len(combinations) > MOST_VARIANTS:
        raise InputError(f"a study can have at most {MOST_VARIANTS:,} variants")
    variants: dict[str, Design] = {}
    for values in combinations:
        name = "_".join(map(_label, grid, values))
        if name.casefold() in map(str.casefold, variants):
            raise InputError(f"two variants would be named {name!r}; is a value repeated?")
        variants[name] = variant = design.varied(dict(zip(grid, values, strict=True)))
        if _shape(variant) != _shape(design):
            raise InputError(
                f"variant {name} has other items or dimensions, so cannot share responses"
            )
    return variants


def _shape(design: Design) -> object:
    return list(design.bank.ids), design.bank.items.categories.tolist(), design.dimensions


def _label(key: str, value: Any) -> str:
    """Safe as a folder's name."""
    if callable(value) or any(hasattr(value, verb) for verb in ("gains", "select", "draw")):
        value = name_of(value)
    text = json.dumps(
        value, default=lambda other: np.asarray(other).tolist(), separators=("_", "=")
    )
    text = value if isinstance(value, str) else f"{key.rpartition('.')[2]}={text}"
    return re.sub(r"[^\w.=+-]+", "-", text.replace("[", "").replace("]", "")).strip(".")[:80] or "-"


class _Options(NamedTuple):
    n: int | None
    seed: int
    workers: int
    examinees: Source | None
    answers: Source | None
    out: str | Path | None
    overwrite: bool
    progress: Progress | None


def _checked(design: Design) -> Design:
    if not isinstance(design, Design):
        raise InputError("the first argument must be a Design; see Design.load")
    return design


def _run(
    base: Design, variants: Mapping[str, Design], options: _Options, folders: list[str]
) -> dict[str, Simulation]:
    n, seed, workers, examinees, answers, out, overwrite, progress = options
    seed, workers = whole("the seed", seed, 0, 2**63 - 1), whole("workers", workers, 1, 1024)
    people = gather(base, n, seed, examinees, answers)
    if out is not None:
        inputs = [Path(source) for source in (examinees, answers) if isinstance(source, str | Path)]
        run_id = fingerprint(variants.values(), people, seed)
        claim(Path(out), run_id, folders, inputs, overwrite=overwrite)
    # Every variant is checked before the first one runs.
    steppers = {name: Stepper(design) for name, design in variants.items()}
    results = {}
    pools = [] if people.pools is None else list(enumerate(people.pools))
    for row, pool in {
        id(pool): (row, pool) for row, pool in pools[::-1] if pool is not None
    }.values():
        for stepper in steppers.values():
            require_test(
                stepper.prober, {f"pool of {people.labels[row]}": ~pool}, np.empty(0, np.int64)
            )
    for name, design in variants.items():
        stepper, chances, exposure = steppers.pop(name), design.chances, design.settings.exposure
        if exposure.method == "sympson-hetter" and chances is None:
            advance = _advance(progress, f"{name} (calibrating)", exposure.calibration)
            chances = calibrate(stepper, workers, advance)
        record = run(
            stepper, people, seed, workers, chances, _advance(progress, name, len(people.labels))
        )
        results[name] = Simulation(name, design, people, seed, record, chances)
        results[name].warn_of_overexposure()
    return results


def _advance(progress: Progress | None, name: str, total: int) -> Advance:
    def advance(done: int) -> None:
        if progress is not None:
            progress(name, done, total)

    advance(0)
    return advance
