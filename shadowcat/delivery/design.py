"""Everything that decides a test: the bank, the rules and the settings."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.assembly.conflict import require_supply
from shadowcat.attributes import column_key
from shadowcat.bank import Bank
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.bounds import phrase
from shadowcat.blueprint.constraints import ExposureLimit
from shadowcat.blueprint.rules import Exposure, Rule
from shadowcat.delivery.classification import AtCut, Classifier
from shadowcat.delivery.parts import (
    CRITERIA,
    EXPOSURE_METHODS,
    METHODS,
    STOP_RULES,
    named,
    own_settings,
)
from shadowcat.delivery.reporting import Reporter
from shadowcat.delivery.settings import Distribution, Settings, checked, overridden
from shadowcat.errors import InputError, listing, prefixed, warn
from shadowcat.irt.estimators import ESTIMATORS, Estimate, GridEap
from shadowcat.irt.global_criteria import Averaged
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.prior import Prior, per_dimension
from shadowcat.irt.standing import Standing
from shadowcat.selection.heuristics.proportional import balance_of
from shadowcat.selection.refresh import Refresh
from shadowcat.selection.remaining import Remaining
from shadowcat_solvers import solver_names

_FURTHEST_BANK = 15


class Design:
    """Settings are the design file's sections: ``Design(bank, rules, solver={"name": "cbc"})``."""

    def __init__(self, bank: Bank, rules: Iterable[Rule], **sections: Mapping[str, Any]) -> None:
        self._build(bank, rules, sections, None, {})

    @classmethod
    def from_file_parts(
        cls,
        bank: Bank,
        rules: Iterable[Rule],
        sections: Mapping[str, Any],
        path: Path,
        files: dict[str, Any],
    ) -> Design:
        """``files`` holds the [bank] and [blueprint] of the design file at ``path``."""
        design = cls.__new__(cls)
        design._build(bank, rules, sections, path, files)
        return design

    def _build(
        self,
        bank: Bank,
        rules: Iterable[Rule],
        sections: Mapping[str, Any],
        path: Path | None,
        files: dict[str, Any],
    ) -> None:
        if not isinstance(bank, Bank):
            raise InputError("the first argument must be a Bank; see Bank.from_frame")
        self.bank = bank
        self.blueprint = self._stated = Blueprint.bind(bank, list(rules))
        self.path, self.files = path or Path(), files
        with prefixed(f"{path}: " if path else ""):
            self._configure(sections)
        require_supply(self.blueprint, self.settings.solver.nodes)

    @classmethod
    def load(cls, path: str | Path, overrides: Mapping[str, Any] | None = None) -> Design:
        """Read a design file. ``overrides`` has dotted keys, as ``--set`` does."""
        from shadowcat.formats.designs import load_design

        return load_design(Path(path), overrides or {})

    def varied(self, changes: Mapping[str, Any]) -> Design:
        """A copy with changes under dotted keys. The population stays unless it is named."""
        other = copy.copy(self)
        sections = overridden(self.resolved(), changes)
        files = {name: sections.pop(name) for name in self.files}
        if files != self.files:
            from shadowcat.formats.designs import design_from

            return design_from(files | sections, self.path)
        other._configure(sections)
        return other

    def resolved(self) -> dict[str, Any]:
        """The design file that this amounts to, with its defaults filled in."""
        return copy.deepcopy(self.files) | self.settings.stated()

    @property
    def fingerprint(self) -> str:
        """The same for designs that give the same tests, wherever their files are."""
        digest = hashlib.sha256(json.dumps([self.settings.stated(), list(self.bank.ids)]).encode())
        for array in (*self.bank.items, self.bank.passage, np.array(self.chances, float)):
            digest.update(array.tobytes())
        for constraint in (*self.blueprint.constraints, *self.blueprint.exposure_limits):
            rule = constraint.rule
            digest.update(
                repr((type(constraint).__name__, rule.of, rule.weight, rule.soft)).encode()
            )
            for field in dataclasses.fields(constraint):
                if (value := getattr(constraint, field.name)) is not rule:
                    digest.update(
                        value.tobytes() if hasattr(value, "tobytes") else repr(value).encode()
                    )
        return digest.hexdigest()[:16]

    @cached_property
    def remaining(self) -> Remaining:
        return Remaining(self.blueprint)

    def opening(self, prior: Prior) -> Standing:
        """Where an examinee with this prior stands before any item."""
        start = prior.mean if self.start is None else self.start
        return Standing(Responses.none(), prior, (Estimate(start, prior.covariance),))

    def _configure(self, sections: Mapping[str, Any]) -> None:
        stated, size = checked(Settings, sections), self.bank.dimensions
        with prefixed("[prior] "):
            self.prior = _normal(stated.prior, Prior.of(size))
            self.dimensions = stated.prior.dimensions or [str(k + 1) for k in range(size)]
            keys = set(map(column_key, self.dimensions)) - {""}
            if not len(self.dimensions) == len(keys) == size:
                raise InputError(f"dimensions needs {size} different name(s), one for each")
            _require_overlap(self.bank, self.prior)
        with prefixed("[population] "):
            self.population = _normal(stated.population, self.prior)
        defaults = {
            "prior.dimensions": self.dimensions,
            "prior.mean": self.prior.mean,
            "prior.covariance": self.prior.covariance,
            "population.mean": self.population.mean,
            "population.covariance": self.population.covariance,
        }
        self.settings = checked(Settings, overridden(stated.stated(), defaults))
        with prefixed("[estimation] "):
            self._set_estimators()
        with prefixed("[classification] "):
            cuts = stated.classification
            self.classifier = (
                None
                if cuts is None
                else Classifier(self.bank.items, cuts, self.prior, self.dimensions)
            )
        with prefixed("[selection] "):
            self._set_criterion()
        with prefixed("[exposure] "):
            self._set_exposure()
        with prefixed("[stop] "):
            self._set_stop_rules()
        with prefixed("[reporting] "):
            self.reporter = Reporter(self)
        with prefixed("[solver] "):
            named("name", stated.solver.name, dict.fromkeys(solver_names()))

    def _set_estimators(self) -> None:
        stated, items = self.settings.estimation, self.bank.items
        posterior = "eap" if items.dimensions == 1 else "map"
        stated = stated.model_copy(update={"interim": stated.interim or posterior})
        self.settings = self.settings.model_copy(update={"estimation": stated})
        built = {name: estimator(items, self.prior) for name, estimator in ESTIMATORS.items()}
        if stated.grid is not None:
            built["eap"], (low, high, _) = GridEap(items, *stated.grid), stated.grid
            if not ((low < self.prior.mean) & (self.prior.mean < high)).all():
                raise InputError("the grid must reach both sides of the prior's mean")
        if stated.final == "mle-step":
            warn(
                "mle-step is meant for interim estimates: as the final one it can score a perfect "
                "test below an imperfect one"
            )
        self.interim = named("interim", str(stated.interim), built)
        self.final = named("final", stated.final, built)
        self.posterior = built["eap" if stated.interim == "eap" else posterior]
        self.start = (
            None if stated.start is None else per_dimension("start", stated.start, items.dimensions)
        )

    def _set_criterion(self) -> None:
        selection, stated = self.settings.selection, self.settings.selection.stated()
        named("method", selection.method, METHODS)
        Refresh(selection.refresh, selection.refresh_change, selection.stages)
        if selection.attribute is not None or selection.shares is not None:
            balance_of(self.blueprint, 1, selection.attribute, selection.shares)
        criterion = named("criterion", selection.criterion, CRITERIA)
        own = own_settings(criterion, stated)
        for key in stated.keys() & {"weights", "composite"} - own.keys():
            users = [name for name, other in CRITERIA.items() if key in own_settings(other, stated)]
            raise InputError(
                f"the criterion {selection.criterion} takes no {key}; {listing(users)} do"
            )
        self.criterion = criterion(self.bank.items, **own)
        if selection.at == "cut":
            if self.classifier is None:
                raise InputError('at = "cut" needs cuts under [classification]')
            if isinstance(self.criterion, Averaged):
                raise InputError(
                    f"the criterion {selection.criterion} averages over ability, so it cannot be "
                    "judged at a cut"
                )
            self.criterion = AtCut(self.criterion, self.classifier.scales)

    def _set_exposure(self) -> None:
        stated, self.blueprint = self.settings.exposure, self._stated
        named("method", stated.method, EXPOSURE_METHODS)
        if (np.diff(stated.segments or []) <= 0).any():
            raise InputError("segments must rise")
        if stated.max_rate is not None:
            rule = Exposure(max_rate=stated.max_rate, id="exposure.max_rate")
            limit = ExposureLimit(rule.id, rule, np.arange(len(self.bank)), rule.max_rate)
            self.blueprint = self._stated.limited([*self._stated.exposure_limits, limit])
        self.chances = None
        if stated.method == "sympson-hetter" and stated.parameters is not None:
            from shadowcat.formats.chances import read_chances

            self.chances = read_chances(self.path.parent / stated.parameters, self.bank)
        elif stated.method == "sympson-hetter" and not self.blueprint.exposure_limits:
            raise InputError("sympson-hetter needs a limit: max_rate, or an Exposure rule")

    def _set_stop_rules(self) -> None:
        stop, lengths = self.settings.stop, self.blueprint.lengths
        if stop.length is not None and stop.length not in lengths:
            raise InputError(
                f"length is {stop.length}, but the blueprint's length is "
                f"{phrase(lengths.start, lengths.stop - 1)}"
            )
        stated = stop.stated()
        self.stop_rules = {
            key: rule(self.bank.items, stated[key], **own_settings(rule, stated))
            for key, rule in STOP_RULES.items()
            if key in stated
        }
        if self.stop_rules and len(lengths) == 1:
            warn(
                f"{listing(list(self.stop_rules))} under [stop] cannot end a test of fixed length; "
                "give the length rule a lower bound below its upper one"
            )
        if self.classifier is not None:
            self.stop_rules["classification"] = self.classifier

    def __repr__(self) -> str:
        rules, method = len(self.blueprint.rules), self.settings.selection.method
        return f"<Design: {len(self.bank)} items, {rules} rules, {method}>"


def _require_overlap(bank: Bank, prior: Prior) -> None:
    """A bank on a reporting scale, with the standard prior, would score everyone near 0."""
    items = bank.items
    spread = np.sqrt(((items.slopes @ prior.covariance) * items.slopes).sum(1))
    distance = abs(np.median((items.slopes @ prior.mean + items.intercepts[:, 1]) / spread))
    if distance > _FURTHEST_BANK:
        raise InputError(
            f"the typical item lies {distance:.0f} SDs from the prior's mean; give the mean and "
            "covariance of the bank's own scale"
        )


def _normal(stated: Distribution, default: Prior) -> Prior:
    mean = default.mean if stated.mean is None else np.squeeze(stated.mean)
    covariance = default.covariance if stated.covariance is None else stated.covariance
    return Prior.of(len(default.mean), mean, covariance)
