"""From checked settings to the working parts of a design."""

import difflib
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from shadowcat.assembly.feasibility import FeasibilitySearch
from shadowcat.attributes import column_key
from shadowcat.bank.bank import Bank
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.bounds import phrase
from shadowcat.blueprint.constraints import ExposureLimit
from shadowcat.blueprint.examinees import ExamineeRules
from shadowcat.blueprint.lapsing import lapsing_conditions
from shadowcat.blueprint.rules import Exposure
from shadowcat.delivery.field_test import FieldTest
from shadowcat.delivery.timing import Timing
from shadowcat.design.guards import GuardedCriterion, built_in
from shadowcat.design.panel_tables import PanelTables
from shadowcat.design.panels import panels_of
from shadowcat.errors import InputError, listing, prefixed, warn
from shadowcat.exposure.chances import read_chances
from shadowcat.exposure.ground import ground_of, has_limit
from shadowcat.exposure.methods import ExposureMethod
from shadowcat.irt.criteria import Criterion
from shadowcat.irt.global_criteria import Averaged
from shadowcat.irt.prior import Prior
from shadowcat.parts import (
    CRITERIA,
    EXPOSURE_METHODS,
    METHODS,
    name_of,
    named,
    own_settings,
    require_known,
)
from shadowcat.scoring.classification import AtCut, Classifier
from shadowcat.scoring.estimation import FURTHEST, Estimation
from shadowcat.scoring.reporting import Reporter
from shadowcat.selection.heuristics.proportional import balance_of
from shadowcat.selection.refresh import Refresh
from shadowcat.settings import Distribution, SegmentSettings, Settings, checked, overridden
from shadowcat.stopping.rules import Classified
from shadowcat.stopping.section import StopRules
from shadowcat_solvers import SOLVERS, Stop
from shadowcat_solvers.compiled import Floats


class Configuration:
    """A design's settings, built into the parts that they name.

    Attributes
    ----------
    bank, blueprint
        The items, and the rules bound to them, with ``exposure.max_rate`` among their limits.
    settings
        As stated, with the defaults that depend on the bank filled in.
    dimensions, prior, population
        The dimensions' names, the prior for scoring, and whom to simulate.
    estimation, criterion, stop_rules, classifier, reporter, field_test, timing
        The parts. The classifier, the field test and the timing may be None.
    examinee_rules
        Finds the rules that hold for an examinee, and lists the kinds of examinee.
    segment_stop_rules
        Those of each segment; None for one that has none.
    chances
        Sympson-Hetter parameters, if the design states them.
    panels
        The multistage panels, if the design names any.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        stated: Settings,
        folder: Path,
        chances: Floats | None,
        panels: PanelTables | None,
    ) -> None:
        self.chances = chances if stated.exposure.method == "sympson-hetter" else None
        self.blueprint, self.bank, size = blueprint, blueprint.bank, blueprint.bank.dimensions
        with prefixed("[prior] "):
            # A prior that is stated in part is standard normal in the rest.
            restated = stated.prior.mean or stated.prior.covariance
            calibrated = () if restated else self.bank.origin.population or ()
            self.prior = _normal(stated.prior, Prior.of(size, *calibrated))
            self.dimensions = _dimension_names(self.bank, stated)
            keys = set(map(column_key, self.dimensions)) - {""}
            if not len(self.dimensions) == len(keys) == size:
                raise InputError(f"dimensions needs {size} different name(s), one for each")
            _require_overlap(self.bank, self.prior)
        with prefixed("[population] "):
            self.population = _normal(stated.population, self.prior)
        defaults = {
            "estimation.interim": stated.estimation.interim or ("eap" if size == 1 else "map"),
            "prior.dimensions": self.dimensions,
            "prior.mean": self.prior.mean,
            "prior.covariance": self.prior.covariance,
            "population.mean": self.population.mean,
            "population.covariance": self.population.covariance,
        }
        self.settings = checked(Settings, overridden(stated.stated(), defaults))
        self.examinee_rules = ExamineeRules(blueprint.rules, self.dimensions)
        _require_drawn(self.examinee_rules, stated.population.attributes or {})
        lapsing_conditions(blueprint.rules, self.dimensions)
        with prefixed("[timing] "):
            self.timing = None if stated.timing is None else Timing(self.bank, stated.timing)
            if self.timing is not None and self.timing.adapts:
                self.blueprint = replace(blueprint, seconds=self.timing.model.expected)
            if self.timing is not None:
                self.timing.warn_if_too_short(blueprint.lengths.start)
        self.segment_stop_rules = []
        for number, segment in enumerate(segments := stated.segments or []):
            with prefixed(f"[[segments]] {segment.name}: "):
                self.segment_stop_rules.append(self._stop_rules_of(number, segment))
                if segment.field_test and stated.field_test is None:
                    raise InputError("field_test needs [field_test], to say which items are tried")
        with prefixed("[estimation] "):
            self.estimation = Estimation(self.bank.items, self.prior, self.settings.estimation)
        with prefixed("[classification] "):
            self.classifier: Classifier | None = None
            if (cuts := stated.classification) is not None:
                self.classifier = Classifier(self.bank.items, cuts, self.prior, self.dimensions)
        with prefixed("[selection] "):
            self._set_criterion()
        with prefixed("[panels] "):
            self.panels = panels_of(self.blueprint, stated, self.prior, folder, panels)
        with prefixed("[exposure] "):
            self._set_exposure(folder)
        with prefixed("[stop] "):
            self._set_stop_rules()
        with prefixed("[reporting] "):
            self.reporter = Reporter(
                self.bank, self.estimation, self.dimensions, self.classifier, stated.reporting
            )
        with prefixed("[solver] "):
            named("name", stated.solver.name, SOLVERS)
        with prefixed("[field_test] "):
            own, counts = stated.field_test, [segment.field_test or 0 for segment in segments]
            counts = counts if any(segment.field_test is not None for segment in segments) else []
            self.field_test = None if own is None else FieldTest(self.blueprint, own, counts)

    def _set_criterion(self) -> None:
        selection = self.settings.selection
        stated = self.settings.selection.stated()
        method = named("method", selection.method, METHODS)
        Refresh(selection.refresh, selection.refresh_change, selection.stages)
        if selection.attribute is not None or selection.shares is not None:
            balance_of(self.blueprint, 1, selection.attribute, selection.shares)
        criterion = named("criterion", selection.criterion, CRITERIA)
        own = own_settings(criterion, stated)
        require_known(selection, "selection", [method, criterion], METHODS, CRITERIA)
        for key in stated.keys() & {"weights", "composite", "probability"} - own.keys():
            users = [name for name, other in CRITERIA.items() if key in own_settings(other, stated)]
            others = f"{listing(users)} {'does' if len(users) == 1 else 'do'}"
            raise InputError(
                f"the criterion {name_of(selection.criterion)} takes no {key}; {others}"
            )
        self.criterion: Criterion = criterion(self.bank.items, **own)
        if not built_in(self.criterion):
            self.criterion = GuardedCriterion(self.criterion, self.bank)
        if selection.at == "cut":
            if self.classifier is None:
                raise InputError('at = "cut" needs cuts under [classification]')
            if isinstance(self.criterion, Averaged):
                raise InputError(
                    f"the criterion {name_of(selection.criterion)} averages over ability, so it "
                    "cannot be judged at a cut"
                )
            self.criterion = AtCut(self.criterion, self.classifier.scales)

    def _set_exposure(self, folder: Path) -> None:
        stated = self.settings.exposure
        method = named("method", stated.method, EXPOSURE_METHODS)
        require_known(stated, "exposure", [method], EXPOSURE_METHODS)
        if (np.diff(stated.segments or []) <= 0).any():
            raise InputError("segments must rise")
        if stated.max_rate is not None:
            rule = Exposure(max_rate=stated.max_rate, id="exposure.max_rate")
            scored = np.flatnonzero(self.bank.attributes.scored)
            limit = ExposureLimit(rule.id, rule, scored, rule.max_rate)
            self.blueprint = self.blueprint.limited([*self.blueprint.exposure_limits, limit])
        has_chances = stated.method == "sympson-hetter"
        if has_chances and stated.parameters is not None:
            self.chances = read_chances(folder / stated.parameters, self.bank)
        elif has_chances and self.chances is None and not has_limit(self.blueprint, stated):
            raise InputError("sympson-hetter needs a limit, such as max_rate or an Exposure rule")
        has_rates = self.blueprint.exposure_limits or stated.max_rate_by_ability
        draws_out = stated.method == "ineligibility" or (has_chances and self.chances is None)
        if draws_out and not has_rates:
            warn(f"{stated.method} has no effect without a limit on rates, such as max_rate")
        if stated.segments == [] and (stated.max_rate_by_ability or 1) < 1:
            warn("with no segments of ability, max_rate_by_ability limits only the overall rate")

    def _set_stop_rules(self) -> None:
        stop, lengths = self.settings.stop, self.blueprint.lengths
        if stop.length is not None and stop.length not in lengths:
            raise InputError(
                f"length is {stop.length}, but the blueprint's length is "
                f"{phrase(lengths.start, lengths.stop - 1)}"
            )
        self.stop_rules = StopRules(self.bank.items, stop)
        if self.stop_rules and len(lengths) == 1:
            warn(
                f"{listing(list(self.stop_rules))} under [stop] cannot end a test of fixed length; "
                "give the length rule a lower bound below its upper one"
            )
        if self.classifier is not None:
            self.stop_rules["classification"] = Classified(self.classifier)
        needed = (self.settings.reporting and self.settings.reporting.min_items) or 0
        soonest = lengths.start if self.ends_early else stop.length or lengths.stop - 1
        if needed > soonest:
            warn(f"reporting.min_items is {needed}, so a test that ends at {soonest} has no result")

    def _stop_rules_of(self, number: int, segment: SegmentSettings) -> StopRules | None:
        if segment.stop is None:
            return None
        if segment.stop.length is not None:
            raise InputError("stop takes no length; that is a key of the segment itself")
        if segment.length is not None and not segment.length[0]:
            raise InputError("a segment with a stop rule needs a length of at least 1")
        rules = StopRules(self.bank.items, segment.stop)
        if not rules:
            raise InputError("stop names no rule, such as max_se")
        if len(self.blueprint.segment_lengths[number]) == 1:
            warn(f"the segment {segment.name} has a fixed length, so its stop rule cannot end it")
        return rules

    @property
    def ends_early(self) -> bool:
        # Whether anything can end a test before its longest length.
        has_limit = self.timing is not None and self.timing.limit < np.inf
        return bool(self.stop_rules or any(self.segment_stop_rules) or has_limit)

    def min_items(self, unmatched: frozenset[str] = frozenset()) -> int:
        # The scored items that a reported result needs; by default, the shortest valid length
        # for an examinee who is not under those rules.
        if (stated := self.settings.reporting) is not None and stated.min_items is not None:
            return stated.min_items
        if unmatched not in self._shortest:
            lapsing = {rule.id for rule in self.blueprint.rules if rule.until is not None}
            blueprint = self.blueprint.in_force(unmatched | lapsing)
            self._shortest[unmatched] = _shortest(blueprint, self.settings.solver.nodes)
        return self._shortest[unmatched]

    @cached_property
    def _shortest(self) -> dict[frozenset[str], int]:
        return {}

    @property
    def gives_panels(self) -> bool:
        # Its items are then settled, so neither a stop rule nor exposure control has a say.
        return self.settings.gives_panels

    @property
    def needs_calibration(self) -> bool:
        # Sympson-Hetter parameters that the design does not state are found by simulation.
        is_named = self.settings.exposure.method == "sympson-hetter"
        return is_named and self.chances is None and not self.gives_panels

    @property
    def controls_exposure(self) -> bool:
        # These two methods do nothing without a limit.
        stated = self.settings.exposure
        is_idle = stated.method in ("pricing", "ineligibility")
        return not self.gives_panels and (not is_idle or has_limit(self.blueprint, stated))

    def exposure_method(self, lengths: range, chances: Floats | None) -> ExposureMethod | None:
        """The exposure method for tests of these lengths; None without exposure control."""
        if not self.controls_exposure:
            return None
        stated = self.settings.exposure
        ground = ground_of(self.blueprint, stated, self.prior, self.criterion, lengths)
        method = named("method", stated.method, EXPOSURE_METHODS)
        built: ExposureMethod = method(
            ground, **own_settings(method, stated.stated() | {"chances": chances})
        )
        return built


def _dimension_names(bank: Bank, settings: Settings) -> list[str]:
    stated, origin, size = settings.prior, bank.origin, bank.dimensions
    if origin.dimensions and stated.dimensions not in (None, origin.dimensions):
        raise InputError(f"the bank's dimensions are {listing(origin.dimensions)}, in that order")
    order_unknown = not (stated.dimensions or origin.ordered)
    moments = stated.chosen() or settings.population.stated("attributes")
    if origin.dimensions and order_unknown and moments:
        raise InputError(
            f"list {listing(origin.dimensions)} under dimensions, in the order of the covariance"
        )
    return stated.dimensions or origin.dimensions or [str(k + 1) for k in range(size)]


def _require_overlap(bank: Bank, prior: Prior) -> None:
    """A bank on a reporting scale, with the standard prior, would score everyone near 0."""
    items = bank.items
    spread = np.sqrt(((items.slopes @ prior.covariance) * items.slopes).sum(1))
    logits = items.slopes @ prior.mean + items.intercepts[:, 1]
    distance = np.median(np.abs(logits / spread)[bank.calibrated])
    if distance > FURTHEST:
        raise InputError(
            f"the typical item lies {distance:.0f} SDs from the prior's mean; give the mean and "
            "covariance of the bank's own scale"
        )


def _normal(stated: Distribution, default: Prior) -> Prior:
    mean = default.mean if stated.mean is None else np.squeeze(stated.mean)
    covariance = default.covariance if stated.covariance is None else stated.covariance
    return Prior.of(len(default.mean), mean, covariance)


def _require_drawn(rules: ExamineeRules, drawn: Collection[str]) -> None:
    """Refuse a name in a FOR condition that misspells one of the population's attributes."""
    spare = {column_key(name): name for name in drawn if column_key(name) not in rules.names}
    for key in rules.names.keys() - set(map(column_key, drawn)):
        for close in difflib.get_close_matches(key, spare, n=1, cutoff=0.8):
            cause = f"attributes has no {rules.needed(key)}; did you mean {spare[close]!r}?"
            raise InputError(f"[population] {cause}")


def _shortest(blueprint: Blueprint, nodes: int) -> int:
    if len(lengths := blueprint.lengths) <= 1:
        return lengths.start
    search = FeasibilitySearch(blueprint, nodes)
    return next((n for n in lengths if search.find(n).stop is not Stop.INFEASIBLE), lengths.start)
