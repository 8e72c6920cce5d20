"""What is settled once for a design, before any test: that tests exist, and how long they are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shadowcat.assembly.conflict import require_feasible
from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.blueprint.rules import Length
from shadowcat.delivery.sharing import SharingStepper
from shadowcat.delivery.state import Examinee, State
from shadowcat.delivery.stepper import Stepper
from shadowcat.delivery.streams import EXPOSURE, drawn_abilities, drawn_scores, stream
from shadowcat.design.design import Design
from shadowcat.design.format_1 import steered_inward
from shadowcat.design.guards import GuardedMethod, built_in
from shadowcat.exposure.control import BATCH, Control
from shadowcat.exposure.methods import SympsonHetter, Visits
from shadowcat.exposure.reachable import require_reachable
from shadowcat.irt.estimators import Estimate
from shadowcat.parts import METHODS, named, own_settings
from shadowcat.scoring.reporting import Columns
from shadowcat.selection.method import Setting
from shadowcat.stopping.forecast import forecast_of
from shadowcat.stopping.rules import fired
from shadowcat_solvers import Limits, Stop
from shadowcat_solvers.compiled import Floats

_GAP_BETWEEN_TWINS = 1e-9
_CALIBRATION_SEED = 2**63  # Apart from any study's, so that its examinees are others.


class PreparedDesign:
    """A design that has been shown to have valid tests, with what gives them.

    Simulations and live engines both start from one. Only a ``live`` one heeds ``solver.seconds``.
    """

    def __init__(self, design: Design, *, live: bool = False) -> None:
        self.design, stated = design, design.settings
        setting, self.search = setting_of(design)
        if timed := live and stated.solver.seconds is not None:
            limits = setting.limits._replace(seconds=stated.solver.seconds or 0)
            setting = replace(setting, limits=limits)
        if stated.selection.method == "shadow":
            setting = replace(setting, blueprint=steered_inward(setting.blueprint))
        build = named("method", stated.selection.method, METHODS)
        method = build(setting, **own_settings(build, stated.selection.stated()))
        # One examinee's round that ran out of time must not become everyone's.
        self.stepper = (Stepper if timed else SharingStepper)(
            design.blueprint,
            design.estimation,
            method if built_in(method) else GuardedMethod(method, design.bank),
            design.field_test,
            setting.lengths,
            partial(fired, design.stop_rules, stated.stop.combine == "all"),
        )
        self.lengths, self.auditor = setting.lengths, self.stepper.auditor

    def load_kernels(self) -> None:
        """Take a first step now, so that no examinee waits for compiled code to load."""
        (scores,) = drawn_scores(self.design.bank.items, self.design.prior.mean[None], 0, 0)
        state = self.stepper.start(Examinee(), 0, 0)
        if state.item is not None:
            state = self.stepper.answer(state, scores.item(state.item))
        self.report([state], [self.stepper.final(state)])

    def control(self, chances: Floats | None) -> Control | None:
        """The design's exposure control, if it has any, with these Sympson-Hetter parameters."""
        method = self.design.exposure_method(self.lengths[-1], chances)
        return None if method is None else Control(method)

    def calibrated(self, advance: Callable[[int], None] = lambda done: None) -> Floats | None:
        """The design's Sympson-Hetter parameters, found by simulation if it states none."""
        design, seed = self.design, _CALIBRATION_SEED
        if not design.needs_calibration:
            return design.chances
        method = design.exposure_method(self.lengths[-1], None)
        assert isinstance(method, SympsonHetter)
        control, memory = Control(method), method.blank()
        abilities = drawn_abilities(design.population, design.settings.exposure.calibration, seed)
        for first in range(0, len(abilities), BATCH):
            ends = []
            drawn = drawn_scores(design.bank.items, abilities[first : first + BATCH], seed, first)
            for number, scores in enumerate(drawn, first):
                allotment = control.allot(memory, None, stream(seed, EXPOSURE, number))
                start = self.stepper.start(Examinee(), seed, number, allotment)
                *_, end = self.stepper.states(start, scores)
                ends.append(end)
            finals = [end.standing.estimate for end in ends]
            memory = method.learn(memory, self.visits(control, ends, finals))
            advance(len(ends))
        return method.chances(memory).round(6)

    def visits(self, control: Control, ends: Sequence[State], finals: Sequence[Estimate]) -> Visits:
        """What exposure control learns from these finished tests."""
        ground = control.method.ground
        given, eligible = np.zeros((2, len(ends), len(ground.limits)), bool)
        for row, (_, sequence, eligibility, *_) in enumerate(ends):
            shown = sequence.given
            if sequence.unscored or sequence.handed_out:
                shown = np.array([*sequence.presented(), *sequence.handed_out])
            given[row, self.design.bank.columns_of(shown)] = True
            eligible[row] = eligibility.barred is None or eligibility.barred == 0
        return Visits(given, eligible, np.array([ground.strata.shares(own) for own in finals]))

    def report(self, ends: Sequence[State], finals: Sequence[Estimate]) -> Columns:
        """What is reported of each of these tests, as columns of examinees.csv."""
        standings = [end.standing for end in ends]
        columns = self.design.reporter.columns(standings, finals, self.design.min_items)
        return columns | {"repeated": np.array([len(end.repeated()) for end in ends])}


def setting_of(design: Design) -> tuple[Setting, FeasibilitySearch]:
    """What a selection method is built from. It raises the conflict if no valid test exists."""
    solver, stop, blueprint = design.settings.solver, design.settings.stop, design.blueprint
    if stop.length is not None:
        blueprint = blueprint.plus([Length(max=stop.length, id="stop.length")])
    search, lengths = require_feasible(blueprint, solver.nodes), blueprint.lengths
    if stop.length is not None and search.find(stop.length).stop is Stop.INFEASIBLE:
        exact = design.blueprint.plus([Length(stop.length, id="stop.length")])
        require_feasible(exact, solver.nodes)
    gains = design.criterion.gains(design.estimation.opening())
    example = longest = search.first_valid(reversed(lengths), gains)
    if design.stop_rules and len(lengths) > 1:
        example = search.first_valid(lengths, gains)
    lengths = range(len(example), len(longest) + 1)
    require_reachable(search, lengths[0] if len(lengths) == 1 else None, design.settings.exposure)
    setting = Setting(
        design.blueprint,
        design.criterion,
        lengths,
        example,
        solver.name,
        Limits(_gap(design), solver.nodes),
        None if stop.max_se is None else np.array(stop.max_se),
        forecast_of(design.blueprint, design.estimation, design.stop_rules, stop.combine == "all"),
    )
    return setting, search


def _gap(design: Design) -> float:
    """A general engine stops at any test within its gap, which would undo lots between twins."""
    solver, items = design.settings.solver, design.bank.items
    if solver.name == "auto" or design.exposure_method(1, design.chances) is None:
        return solver.gap
    twins = len(np.unique(np.column_stack(items), axis=0)) < len(design.bank)
    return min(solver.gap, _GAP_BETWEEN_TWINS) if twins else solver.gap
