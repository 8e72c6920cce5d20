"""``tradeoff``: precision against length for each stop rule, or against overlap."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.blueprint.rules import Length
from shadowcat.design.design import Design, require_design
from shadowcat.design.panels import refuse_panels
from shadowcat.design.runs import OnProgress, advancing, heading, run_id
from shadowcat.errors import InfeasibleError, InputError, require_known
from shadowcat.formats.folders import TRADEOFF
from shadowcat.irt.likelihood import Responses
from shadowcat.parts import EXPOSURE_METHODS
from shadowcat.settings import Stop
from shadowcat.simulation.accuracy import matrix
from shadowcat.simulation.batch import Batch
from shadowcat.simulation.curves import Tradeoff, curves
from shadowcat.simulation.mixed_rules import Quintiles, mixed_outcomes
from shadowcat.simulation.overlap_curves import USUAL_METHODS, OverlapRuns, without_control
from shadowcat.simulation.people import Tabular
from shadowcat.simulation.runner import batches, run
from shadowcat.simulation.stop_log import RULES, Outcome, StopLog, log_batch, rule_of
from shadowcat.simulation.study import Options, counted, prepare
from shadowcat.simulation.workers import Workers, open_workers
from shadowcat.stopping.forecast import needs_forecast
from shadowcat.stopping.section import StopRules
from shadowcat_solvers.compiled import Floats
from shadowcat_solvers.interrupts import interruptible

_MOST_LOGGED = 300_000_000  # Numbers, of 8 bytes each.
_MOST_RUNS = 25, 6  # Of fixed lengths, and of each other rule, where a log cannot be cut.


@interruptible()
def tradeoff(
    design: Design | Sequence[Design],
    n: int | None = None,
    *,
    against: str = "length",
    rules: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seed: int = 0,
    workers: int = 1,
    cluster: str | None = None,
    examinees: Tabular | None = None,
    answers: Tabular | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: OnProgress | None = None,
) -> Tradeoff:
    """Trace precision against mean test length, or against test overlap.

    Against length, each stop rule is run over its range of thresholds, as in Gilavert and Freire
    (2021), and the design's own are switched off. Against overlap, each exposure method is run
    under five limits, and the design's own limits under ``[exposure]`` are switched off.

    Parameters
    ----------
    design
        The design. Against length, it must allow a range of lengths, and may be a list, such as
        one for each of many banks: each gets ``n`` examinees, and the results are pooled.
    n
        How many examinees to draw from the population; by default, 1,000. It cannot go with
        ``examinees`` or ``answers``.
    against
        ``"length"`` or ``"overlap"``.
    rules
        Which of ``se``, ``reported_se``, ``variance``, ``variance_of_variances``,
        ``information``, ``change`` and ``reduction`` to trace; by default, all. A fixed length
        is always traced.
    methods
        The exposure methods to trace against overlap; by default, all that are built in.
    seed
        Fixes the abilities, the responses and every random choice, on any number of workers.
    workers
        How many processes to use on this machine.
    cluster
        The address of a Dask scheduler, to use in place of ``workers``.
    examinees
        A file or DataFrame with a row for each examinee: ``examinee``, ``true_DIM`` for each
        dimension, and optionally a prior, a start, a ``pool`` and items to ``avoid``.
    answers
        A file or DataFrame of recorded scores to replay, with a row for each examinee and a
        column for each item. An item with a blank score is not given to that examinee.
    out
        A folder for the tables and the report.
    overwrite
        Whether to replace the results of another run in that folder.
    progress
        Called with the name of a piece of work, the number of its steps just done, and their
        total.

    Returns
    -------
    Tradeoff
        A row for each rule and threshold, or for each method and limit.

    Raises
    ------
    InputError
        If an argument or a table is wrong, ``out`` holds other results, or the length is fixed and
        ``against`` is ``"length"``.
    InfeasibleError
        If the blueprint, or an examinee's pool, leaves no valid test.
    LimitError
        If the cluster has no working worker.
    """
    options = Options(n, seed, workers, cluster, examinees, answers, out, overwrite, progress)
    require_known("against", against, ["length", "overlap"])
    designs = list(design) if isinstance(design, Sequence) else [design]
    for stated in designs:
        refuse_panels(require_design(stated).settings, "tradeoff")
    if against == "overlap":
        designs, names = _for_overlap(designs, rules, methods)
    else:
        designs, names = _for_length(designs, rules, methods)
    cohorts = [options.cohort(d, number) for number, d in enumerate(designs)]
    run_ = run_id(designs, [cohort.people.digest() for cohort in cohorts], cohorts[0].seed, names)

    with (
        options.folder(run_, designs, TRADEOFF) as folder,
        open_workers(workers, cluster) as running,
    ):
        truths = np.concatenate(list(map(_true_abilities, designs, cohorts)))
        quintiles = Quintiles(truths, designs[0].population.sd)
        facts = {
            **heading(run_),
            "against": against,
            "seed": cohorts[0].seed,
            "examinees": len(truths),
            "designs": len(designs),
            "truth": "all answers" if cohorts[0].people.abilities is None else "known",
            "design": designs[0].resolved(),
        }
        if against == "overlap":
            own = OverlapRuns(designs[0], cohorts[0], running, progress)
            tables = own.curves(names, truths, quintiles(truths))
        else:
            runs = _Runs(list(zip(designs, cohorts, strict=True)), running, progress)
            outcomes = runs.outcomes(runs.log(names), names, truths, quintiles)
            tables = curves(outcomes, truths, quintiles(truths))
        result = Tradeoff(facts, *tables)
        if folder is not None:
            folder.publish(result.files())
    return result


def _for_length(
    designs: list[Design], rules: Sequence[str] | None, methods: Sequence[str] | None
) -> tuple[list[Design], list[str]]:
    """The designs to run, and the names of the stop rules."""
    if methods is not None:
        raise InputError("exposure methods are traced against overlap, not against length")
    if any(rules for design in designs for rules in require_design(design).segment_stop_rules):
        raise InputError(
            "a trade-off sets the whole test's stop rule, and this design's segments have their "
            "own; use compare, as with --vary segments.NAME.stop.max_se=0.3,0.4"
        )
    designs = list(map(_without_stop_rules, designs))
    if len({(d.bank.dimensions, d.blueprint.lengths) for d in designs}) != 1:
        raise InputError(
            "a trade-off needs one or more designs, of the same dimensions and lengths"
        )
    return designs, list(dict.fromkeys(["fixed", *_names("rule", rules, RULES, RULES)]))


def _for_overlap(
    designs: list[Design], rules: Sequence[str] | None, methods: Sequence[str] | None
) -> tuple[list[Design], list[str]]:
    """The design to run, and the names of the exposure methods."""
    if rules is not None:
        raise InputError("stop rules are traced against length, not against overlap")
    if len(designs) != 1:
        raise InputError("a trade-off against overlap is for one design")
    names = _names("exposure method", methods, USUAL_METHODS, EXPOSURE_METHODS)
    return [without_control(require_design(designs[0]))], names


def _names(
    kind: str, stated: Sequence[str] | None, usual: Iterable[str], known: Collection[str]
) -> list[str]:
    names = usual if stated is None else [stated] if isinstance(stated, str) else stated
    for name in names:
        require_known(kind, name, known)
    return list(dict.fromkeys(names))


def _without_stop_rules(design: Design) -> Design:
    stop = require_design(design).settings.stop
    if len(design.blueprint.lengths) == 1:
        raise InputError(
            f"{design.path or 'the design'}: the test has a fixed length, so no stop rule can end "
            "it; give the length rule a lower bound below its upper one, or trace precision "
            "against overlap"
        )
    kept = {key: value for key, value in stop.stated().items() if key in ("length", "change_steps")}
    return design.varied({"stop": kept}) if stop.chosen() != kept else design


def _with_stop_rules(design: Design, rules: dict[str, Any]) -> Design:
    """A copy with these stop rules alone, so not even a classification ends the test."""
    design = copy.copy(design)
    design.stop_rules = StopRules(design.bank.items, Stop())
    design.stop_rules.update(rules)
    return design


def _never(progress: object) -> bool:
    return False


class _NeverMet:
    """A rule that never fires and says so, which makes each plan as long as it can be."""

    __call__ = foresees = staticmethod(_never)


def _true_abilities(design: Design, cohort: Batch) -> Floats:
    """The true abilities, or in a replay the estimates from all of the recorded answers."""
    if (people := cohort.people).abilities is not None:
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
    """The simulations behind a trade-off, over each pair of a design and its examinees.

    One log of whole tests serves every threshold, unless the stop rule changes which items are
    given. Then each of a few thresholds is simulated in full.
    """

    def __init__(
        self, pairs: list[tuple[Design, Batch]], workers: Workers, progress: OnProgress | None
    ) -> None:
        self._pairs, self._workers, self._progress = pairs, workers, progress
        self._total, designs = sum(cohort.size for _, cohort in pairs), [d for d, _ in pairs]
        # Under exposure control, what one examinee may see depends on where others stopped. Under
        # a time limit, it depends on the length that is planned.
        self._needs_runs = any(d.controls_exposure or d.timing is not None for d in designs)
        self._ignores_length = all(map(_ignores_length, designs))
        self._length_is_forecast = any(
            d.settings.segments
            or (d.settings.selection.method == "shadow" and needs_forecast(d.blueprint))
            for d in designs
        )

    def log(self, names: list[str], *, long: bool = False) -> StopLog:
        """Log the named rules along whole tests; if ``long``, planned at their longest."""
        first = self._pairs[0][0]
        longest = max(d.settings.stop.length or d.blueprint.lengths[-1] for d, _ in self._pairs)
        if self._total * longest * (len(names) + first.bank.dimensions) > _MOST_LOGGED:
            raise InputError(
                f"{self._total:,} tests of up to {longest:,} items are too many to log; use fewer "
                "examinees or a shorter longest length"
            )
        advance = advancing(self._progress, "longest tests" if long else "whole tests", self._total)
        rules = {"never": _NeverMet() if long else _never}
        ready = ((prepare(_with_stop_rules(d, rules), c.people), c) for d, c in self._pairs)
        tasks = (
            (prepared, (batch, names, longest, long))
            for prepared, cohort in ready
            for batch in (batches(prepared, cohort) if len(self._pairs) < 20 else [cohort])
        )
        parts = []
        for part in self._workers.map(log_batch, tasks):
            parts.append(part)
            advance(len(part.ends))
        return StopLog(*map(np.concatenate, zip(*parts, strict=True)))

    def outcomes(
        self, log: StopLog, names: list[str], truths: Floats, quintiles: Quintiles
    ) -> Iterator[tuple[str, float, Outcome]]:
        """Each rule's name, threshold and outcome, the fixed lengths first."""
        full = self.log(names, long=True) if self._length_is_forecast else log
        lengths = sorted({*np.flatnonzero(full.may_stop.any(0)).tolist(), int(full.ends.max())})
        if self._ignores_length and not self._needs_runs:
            yield from (("fixed", n, log.cut(log.fires(0, -n))) for n in lengths)
        else:  # A test that is planned for its length does better than one that is cut there.
            yield from self._runs("fixed", _spaced(lengths, _MOST_RUNS[0]))
        for rule, name in list(enumerate(names))[1:]:
            if self._length_is_forecast and hasattr(RULES[name][1], "foresees"):
                yield from self._runs(name, _spaced(full.thresholds(rule), _MOST_RUNS[1]))
            elif self._needs_runs:
                yield from self._runs(name, _spaced(log.thresholds(rule), _MOST_RUNS[1]))
            else:
                yield from ((name, t, log.cut(log.fires(rule, t))) for t in log.thresholds(rule))
        if len(names) > 1 and not (self._needs_runs or self._length_is_forecast):
            yield from sorted(
                mixed_outcomes(log, truths, quintiles, lengths), key=lambda found: found[0]
            )

    def _runs(self, name: str, thresholds: list[Any]) -> Iterator[tuple[str, float, Outcome]]:
        advance = advancing(self._progress, name, self._total * len(thresholds))
        for threshold in thresholds:
            parts = []
            try:
                for design, cohort in self._pairs:
                    if name == "fixed":
                        design = _with_stop_rules(design.varied({"stop.length": threshold}), {})
                    else:
                        design = _with_stop_rules(design, {name: rule_of(design, name, threshold)})
                    prepared = prepare(design, cohort.people)
                    records = run(prepared, cohort, self._workers, prepared.calibrated())
                    for record in counted(records, advance):
                        estimates = matrix(record.report, "estimate", design.dimensions)
                        parts.append((record.lengths, estimates, ~record.misses.any(1)))
            except InfeasibleError:
                if name != "fixed" or threshold == thresholds[0]:
                    raise
                advance(self._total)  # No valid test has that length, or meets the limits at it.
                continue
            yield name, threshold, Outcome(*map(np.concatenate, zip(*parts, strict=True)))


def _ignores_length(design: Design) -> bool:
    """Whether each item is simply the best one, whatever the length."""
    selection, bank = design.settings.selection, design.bank
    free = all(isinstance(rule, Length) for rule in design.blueprint.rules)
    free &= not bank.attributes.segments
    greedy = selection.method == "shadow" and selection.refresh == "always" and bank.dimensions == 1
    return selection.method == "unconstrained" or (free and greedy and not bank.passage_count)


def _spaced(values: list[Any], most: int) -> list[Any]:
    places = np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)
    return [values[place] for place in places]
