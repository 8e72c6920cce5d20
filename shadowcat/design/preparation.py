"""What is settled once for a design, before any test: that tests exist, and how long they are."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np

from shadowcat.assembly.conflict import require_feasible
from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.histories import MOST_RULE_SETS, HistoryAuditor
from shadowcat.blueprint.lapsing import lapsing_conditions
from shadowcat.blueprint.rules import Length
from shadowcat.delivery.rules import RulesInForce, Waived
from shadowcat.delivery.sharing import SharingStepper
from shadowcat.delivery.state import Examinee, State
from shadowcat.delivery.stepper import Stepper
from shadowcat.delivery.streams import (
    EXPOSURE,
    drawn_abilities,
    drawn_attributes,
    drawn_scores,
    stream,
)
from shadowcat.delivery.timed_stepper import TimedSharingStepper, TimedStepper
from shadowcat.design.design import Design
from shadowcat.design.format_1 import steered_inward
from shadowcat.design.guards import GuardedMethod, built_in
from shadowcat.design.kinds import naming, strictest_kinds
from shadowcat.design.panels import require_within_limits
from shadowcat.design.segments import segment_ends
from shadowcat.errors import InfeasibleError, InputError, listing
from shadowcat.exposure.control import BATCH, Allotment, Control
from shadowcat.exposure.methods import Ineligibility, SympsonHetter, Visits
from shadowcat.exposure.pricing import PricedByAbility, Pricing
from shadowcat.exposure.reachable import require_reachable
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.standing import Standing
from shadowcat.parts import METHODS, named, own_settings
from shadowcat.scoring.reporting import Columns
from shadowcat.selection.method import Setting
from shadowcat.selection.multistage import require_valid
from shadowcat.sequence.stages import route_name
from shadowcat.stopping.forecast import forecast_of, needs_forecast
from shadowcat_solvers import Limits, Stop
from shadowcat_solvers.compiled import Floats, Ints

_GAP_BETWEEN_TWINS = 1e-9
_CALIBRATION_SEED = 2**63  # Apart from any study's, so that its examinees are others.


class PreparedDesign:
    """A design that has been shown to have valid tests, with what gives them.

    Simulations and live engines both start from one. Only a ``live`` one heeds ``solver.seconds``.
    """

    def __init__(self, design: Design, *, live: bool = False) -> None:
        self.design, self._seconds = design, design.settings.solver.seconds if live else None
        self._lapsing = lapsing_conditions(design.blueprint.rules, design.dimensions)
        self.rules = lru_cache(MOST_RULE_SETS)(self._rules_in_force)
        for kind in strictest_kinds(design):
            with naming(design, kind):
                rules = self.rules(Waived(kind.unmatched))
        # Of all the examinees together, under the rules that always hold for them all.
        self.lengths, self.search = rules.lengths, rules.search
        if design.blueprint.conditional:
            setting, self.search = setting_of(design)
            self.lengths = setting.lengths
        self.auditor = HistoryAuditor(design.blueprint, self._lapsing)
        parts = design.estimation, design.field_test, design.stop_rules.fired, segment_ends(design)
        # One examinee's round that ran out of solver.seconds must not become everyone's.
        shares = self._seconds is None
        if design.timing is None:
            self.stepper = (SharingStepper if shares else Stepper)(self.rules, *parts)
        else:
            timed = TimedSharingStepper if shares else TimedStepper
            self.stepper = timed(self.rules, *parts, timing=design.timing)

    def _rules_in_force(self, waived: Waived) -> RulesInForce:
        design, selection = self.design, self.design.settings.selection
        blueprint = design.blueprint.in_force(waived.ids)
        if not blueprint.length_rules:
            ids = listing(sorted(design.blueprint.length_rules))
            raise InputError(f"this examinee's test has no length, since {ids} are for others")
        setting, search = setting_of(design, blueprint)
        if self._seconds is not None:
            setting = replace(setting, limits=setting.limits._replace(seconds=self._seconds))
        if selection.method == "shadow":
            setting = replace(setting, blueprint=steered_inward(setting.blueprint))
        build = named("method", selection.method, METHODS)
        method = build(setting, **own_settings(build, selection.stated()))
        method = method if built_in(method) else GuardedMethod(method, design.bank)
        lapsing = {id_: own for id_, own in self._lapsing.items() if id_ not in waived.ids}
        return RulesInForce(waived, blueprint, method, search, setting.lengths, lapsing)

    def load_kernels(self) -> None:
        """Take a first step now, so that no examinee waits for compiled code to load."""
        (scores,) = drawn_scores(self.design.bank.items, self.design.prior.mean[None], 0, 0)
        examinee = Examinee(unmatched=strictest_kinds(self.design)[0].unmatched)
        with suppress(InfeasibleError):  # Panels need not serve every kind of examinee.
            *_, state = islice(self.stepper.simulated(examinee, 0, 0, None, scores), 2)
            self.report([state], [self.stepper.final(state)])

    def control(self, chances: Floats | None) -> Control | None:
        """The design's exposure control, if it has any, with these Sympson-Hetter parameters."""
        if (method := self.design.exposure_method(self.lengths, chances)) is None:
            return None
        by_ability = self.design.settings.exposure.max_rate_by_ability or 1
        needs_prices = by_ability < 1 and not isinstance(method, Pricing | Ineligibility)
        return Control(PricedByAbility(method) if needs_prices else method)

    def calibrated(self, advance: Callable[[int], None] = lambda done: None) -> Floats | None:
        """The design's Sympson-Hetter parameters, found by simulation if it states none."""
        design, seed = self.design, _CALIBRATION_SEED
        if not design.needs_calibration:
            return design.chances
        method = design.exposure_method(self.lengths, None)
        assert isinstance(method, SympsonHetter)
        control, memory = Control(method), method.blank()
        abilities = drawn_abilities(design.population, design.settings.exposure.calibration, seed)
        columns = drawn_attributes(design.settings.population.attributes, len(abilities), seed)
        unmatched = design.examinee_rules.unmatched(
            columns, len(abilities), "population.attributes"
        )
        for first in range(0, len(abilities), BATCH):
            ends = []
            drawn = drawn_scores(design.bank.items, abilities[first : first + BATCH], seed, first)
            for number, scores in enumerate(drawn, first):
                allotment = control.allot(memory, None, stream(seed, EXPOSURE, number))
                examinee = Examinee(unmatched=unmatched[number])
                *_, end = self.stepper.simulated(examinee, seed, number, allotment, scores)
                ends.append(end)
            finals = [end.standing.estimate for end in ends]
            memory = method.learn(memory, self.visits(control, ends, finals))
            advance(len(ends))
        return method.chances(memory).round(6)

    def visits(self, control: Control, ends: Sequence[State], finals: Sequence[Estimate]) -> Visits:
        """What exposure control learns from these finished tests."""
        shown = [
            np.append(end.seen(), others) if (others := end.seen_unscored()) else end.seen()
            for end in ends
        ]
        allotments = [Allotment(end.eligibility, end.steering) for end in ends]
        return control.visits(list(map(self.design.bank.columns_of, shown)), allotments, finals)

    def judge(self, ends: Sequence[State]) -> tuple[Floats, Floats]:
        """How far each of these tests misses each of the auditor's names, and what it attains."""
        tests = [end.standing.responses.items for end in ends]
        return self.auditor.judge(tests, [end.history() for end in ends])

    def report(self, ends: Sequence[State], finals: Sequence[Estimate]) -> Columns:
        """What is reported of each of these tests, as columns of examinees.csv."""
        design, standings = self.design, [end.standing for end in ends]
        needed = np.array([design.min_items(end.rules.waived.unmatched) for end in ends])
        columns = design.reporter.columns(standings, finals, needed)
        columns["repeated"] = np.array([len(end.repeated()) for end in ends])
        if names := design.bank.attributes.segments:
            counts = np.transpose([end.sequence.segment_counts() for end in ends])
            columns |= {f"length_{name}": own for name, own in zip(names, counts, strict=True)}
        if design.gives_panels:
            numbers, routes, _ = zip(*(end.route() for end in ends), strict=True)
            columns["panel"] = np.array(numbers) + 1
            columns["route"] = np.array(list(map(route_name, routes)), object)
        if clocks := [end.clock for end in ends if end.clock is not None]:
            columns["seconds"] = np.array([clock.total for clock in clocks])
            columns["unreached"] = np.array([clock.unreached or 0 for clock in clocks])
        lapses = [self.auditor.lapses(end.history()) for end in ends if self._lapsing]
        for id_ in self._lapsing:
            columns[f"lapsed_{id_}"] = np.array([own.get(id_, np.nan) for own in lapses], float)
        return columns


def setting_of(
    design: Design, blueprint: Blueprint | None = None
) -> tuple[Setting, FeasibilitySearch]:
    """What a selection method is built from. It raises the conflict if no valid test exists.

    The ``blueprint`` is that of some of the design's examinees. Without it, the rules are those
    that always hold for them all.
    """
    solver, stop = design.settings.solver, design.settings.stop
    blueprint = stated = blueprint or design.blueprint
    if stop.length is not None:
        blueprint = stated.plus([Length(max=stop.length, id="stop.length")])
    search, lengths = require_feasible(blueprint, solver.nodes), blueprint.lengths
    if stop.length is not None and search.find(stop.length).stop is Stop.INFEASIBLE:
        require_feasible(stated.plus([Length(stop.length, id="stop.length")]), solver.nodes)
    gains = design.criterion.gains(design.estimation.opening())
    example = longest = search.first_valid(reversed(lengths), gains)
    if design.ends_early and len(lengths) > 1:
        example = search.first_valid(lengths, gains)
    lengths = range(len(example), len(longest) + 1)
    if design.panels is not None and design.gives_panels:
        require_valid(design.blueprint, design.panels)
        require_within_limits(design.blueprint, design.settings.exposure, design.panels)
        lengths = range(design.panels.length, design.panels.length + 1)
    elif stated is design.blueprint:  # Limits are over all the examinees.
        require_reachable(
            search, lengths[0] if len(lengths) == 1 else None, design.settings.exposure
        )
    segments_stop = any(design.segment_stop_rules)
    suffices = forecast_of(stated, design.estimation, design.stop_rules)
    if len(lengths) > 1 and needs_forecast(stated) and not (design.stop_rules or segments_stop):
        suffices = _never_suffices
    setting = Setting(
        stated,
        design.criterion,
        lengths,
        example,
        solver.name,
        Limits(_gap(design), solver.nodes),
        None if stop.max_se is None else np.array(stop.max_se),
        suffices,
        segments_stop,
        design.panels,
    )
    return setting, search


def _never_suffices(standing: Standing, planned: Ints) -> bool:
    """Where only the time can end a test, its plan is the longest that fits."""
    return False


def _gap(design: Design) -> float:
    """A general engine stops at any test within its gap, which would undo lots between twins."""
    solver, items = design.settings.solver, design.bank.items
    if solver.name == "auto" or not design.controls_exposure:
        return solver.gap
    twins = len(np.unique(np.column_stack(items), axis=0)) < len(design.bank)
    return min(solver.gap, _GAP_BETWEEN_TWINS) if twins else solver.gap
