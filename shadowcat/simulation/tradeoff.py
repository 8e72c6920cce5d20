"""``tradeoff``: precision against length, for each stop rule."""

import copy
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.blueprint.rules import Length
from shadowcat.design.design import Design, require_design
from shadowcat.design.runs import OnProgress, advancing, run_id
from shadowcat.errors import InfeasibleError, InputError, suggestion
from shadowcat.formats.folders import FORMAT, TRADEOFF
from shadowcat.irt.likelihood import Responses
from shadowcat.simulation.accuracy import matrix
from shadowcat.simulation.batch import Batch
from shadowcat.simulation.curves import Tradeoff, curves
from shadowcat.simulation.cutting import RULES, Log, Outcome, log_batch, rule_of
from shadowcat.simulation.mixing import Quintiles, mixed
from shadowcat.simulation.people import People, Tabular
from shadowcat.simulation.runner import batches, run
from shadowcat.simulation.study import Options, prepare
from shadowcat.simulation.workers import Workers, open_workers
from shadowcat.stopping.forecast import needs_forecast
from shadowcat_solvers.compiled import Floats
from shadowcat_solvers.interrupts import interruptible

_MOST_LOGGED = 300_000_000  # Numbers, of 8 bytes each.
_MOST_RUNS = 25, 6  # Of fixed lengths, and of each other rule, where a log cannot be cut.


@interruptible()
def tradeoff(
    design: Design | Sequence[Design],
    n: int | None = None,
    *,
    rules: Sequence[str] | None = None,
    seed: int = 0,
    workers: int = 1,
    cluster: str | None = None,
    examinees: Tabular | None = None,
    answers: Tabular | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
) -> Tradeoff:
    """RMSE against mean length, for each stop rule over its range of thresholds.

    A list of designs, such as one for each of many banks, is pooled; each gets ``n`` examinees.
    """
    options = Options(n, seed, workers, cluster, examinees, answers, out, overwrite, progress)
    designs = [_open_ended(d) for d in (design if isinstance(design, Sequence) else [design])]
    if len({(d.bank.dimensions, d.blueprint.lengths) for d in designs}) != 1:
        raise InputError(
            "a trade-off needs one or more designs, of the same dimensions and lengths"
        )
    rules = list(RULES) if rules is None else [rules] if isinstance(rules, str) else rules
    names = list(dict.fromkeys(["fixed", *rules]))
    if unknown := [str(name) for name in names if name not in RULES]:
        raise InputError(f"there is no rule {unknown[0]!r}{suggestion(unknown[0], RULES)}")
    cohorts = [options.cohort(d, number) for number, d in enumerate(designs)]
    run_ = run_id(designs, [cohort.people.digest() for cohort in cohorts], cohorts[0].seed, names)

    with (
        options.folder(run_, designs, TRADEOFF) as folder,
        open_workers(workers, cluster) as running,
    ):
        runs = _Runs(designs, cohorts, running, progress)
        log = runs.log(names)
        truths = np.concatenate(
            [_truths(d, c.people) for d, c in zip(designs, cohorts, strict=True)]
        )
        quintiles = Quintiles(truths, designs[0].population.sd)
        facts = {
            "format": FORMAT,
            "version": version("shadowcat"),
            "run": run_,
            "seed": cohorts[0].seed,
            "examinees": len(truths),
            "designs": len(designs),
            "truth": "all answers" if cohorts[0].people.abilities is None else "known",
            "design": designs[0].resolved(),
        }
        outcomes = runs.outcomes(log, names, truths, quintiles)
        result = Tradeoff(facts, *curves(outcomes, truths, quintiles(truths)))
        if folder is not None:
            folder.publish(result.files())
    return result


def _open_ended(design: Design) -> Design:
    stop = require_design(design).settings.stop
    if len(design.blueprint.lengths) == 1:
        raise InputError(
            f"{design.path or 'the design'}: the test has a fixed length, so no stop rule can end "
            "it; give the length rule a lower bound below its upper one"
        )
    kept = {key: value for key, value in stop.stated().items() if key in ("length", "change_steps")}
    return design.varied({"stop": kept}) if stop.chosen() != kept else design


def _stopping(design: Design, rules: dict[str, Any]) -> Design:
    """With these stop rules alone, so not even a classification ends the test."""
    design = copy.copy(design)
    design.stop_rules = rules
    return design


def _never(progress: object) -> bool:
    return False


class _OutOfReach:
    """A rule that never fires and says so, which makes each plan as long as it can be."""

    __call__ = foresees = staticmethod(_never)


def _truths(design: Design, people: People) -> Floats:
    """Where no ability is known, the estimate from all of the recorded answers stands in."""
    if people.abilities is not None:
        return people.abilities
    assert people.answers is not None
    found = []
    for row, scores in enumerate(people.answers):
        items = np.flatnonzero((scores >= 0) & design.bank.attributes.scored)
        answers = Responses(items, scores[items].astype(np.int64))
        opening = design.estimation.opening(people.prior(row, design.prior))
        found.append(design.estimation.final_estimate(opening, answers).theta)
    return np.array(found)


class _Runs:
    def __init__(
        self,
        designs: list[Design],
        cohorts: list[Batch],
        workers: Workers,
        progress: OnProgress | None,
    ) -> None:
        self._pairs = list(zip(designs, cohorts, strict=True))
        self._workers, self._progress = workers, progress
        self._total = sum(len(cohort.people.labels) for cohort in cohorts)
        # Under exposure control, what one examinee may see depends on where others stopped.
        self._shared = any(d.exposure_method(1, d.chances) is not None for d in designs)
        self._planless = all(map(_planless, designs))

        self._foreseen = any(
            d.settings.selection.method == "shadow" and needs_forecast(d.blueprint) for d in designs
        )

    def log(self, names: list[str], *, long: bool = False) -> Log:
        first = self._pairs[0][0]
        longest = max(d.settings.stop.length or d.blueprint.lengths[-1] for d, _ in self._pairs)
        if self._total * longest * (len(names) + first.bank.dimensions) > _MOST_LOGGED:
            raise InputError(
                f"{self._total:,} tests of up to {longest:,} items are too many to log; use fewer "
                "examinees or a shorter longest length"
            )
        advance = advancing(self._progress, "longest tests" if long else "whole tests", self._total)
        rules = {"never": _OutOfReach() if long else _never}
        ready = ((prepare(_stopping(d, rules), c.people), c) for d, c in self._pairs)
        tasks = (
            (prepared, (batch, names, longest, long))
            for prepared, cohort in ready
            for batch in (batches(prepared, cohort) if len(self._pairs) < 20 else [cohort])
        )
        parts = []
        for part in self._workers.map(log_batch, tasks):
            parts.append(part)
            advance(len(part.ends))
        return Log(*map(np.concatenate, zip(*parts, strict=True)))

    def outcomes(
        self, log: Log, names: list[str], truths: Floats, quintiles: Quintiles
    ) -> Iterator[tuple[str, float, Outcome]]:
        full = self.log(names, long=True) if self._foreseen else log
        lengths = sorted({*np.flatnonzero(full.may_stop.any(0)).tolist(), int(full.ends.max())})
        if self._planless and not self._shared:
            yield from (("fixed", n, log.cut(log.fires(0, -n))) for n in lengths)
        else:  # A test that is planned for its length does better than one that is cut there.
            yield from self._runs("fixed", _spaced(lengths, _MOST_RUNS[0]))
        for rule, name in list(enumerate(names))[1:]:
            if self._foreseen and hasattr(RULES[name][1], "foresees"):
                yield from self._runs(name, _spaced(full.thresholds(rule), _MOST_RUNS[1]))
            elif self._shared:
                yield from self._runs(name, _spaced(log.thresholds(rule), _MOST_RUNS[1]))
            else:
                yield from ((name, t, log.cut(log.fires(rule, t))) for t in log.thresholds(rule))
        if len(names) > 1 and not (self._shared or self._foreseen):
            yield from sorted(mixed(log, truths, quintiles, lengths), key=lambda found: found[0])

    def _runs(self, name: str, thresholds: list[Any]) -> Iterator[tuple[str, float, Outcome]]:
        advance = advancing(self._progress, name, self._total * len(thresholds))
        for threshold in thresholds:
            parts = []
            try:
                for design, cohort in self._pairs:
                    if name == "fixed":
                        design = _stopping(design.varied({"stop.length": threshold}), {})
                    else:
                        design = _stopping(design, {name: rule_of(design, name, threshold)})
                    prepared = prepare(design, cohort.people)
                    chances = prepared.calibrated()
                    for record in run(prepared, cohort, self._workers, chances):
                        parts.append(
                            (
                                record.lengths,
                                matrix(record.report, "estimate", design.dimensions),
                                ~record.misses.any(1),
                            )
                        )
                        advance(len(record.lengths))
            except InfeasibleError:
                if name != "fixed" or threshold == thresholds[0]:
                    raise
                advance(self._total)  # No valid test has that length, or meets the limits at it.
                continue
            yield name, threshold, Outcome(*map(np.concatenate, zip(*parts, strict=True)))


def _planless(design: Design) -> bool:
    """Whether each item is simply the best one, whatever the length."""
    selection, bank = design.settings.selection, design.bank
    free = (
        all(isinstance(rule, Length) for rule in design.blueprint.rules) and not bank.passage_count
    )
    greedy = selection.method == "shadow" and selection.refresh == "always" and bank.dimensions == 1
    return selection.method == "unconstrained" or (free and greedy)


def _spaced(values: list[Any], most: int) -> list[Any]:
    places = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)
    return [values[place] for place in places]
