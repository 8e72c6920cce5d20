"""Everything that decides a test: the bank, the rules and the settings."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shadowcat.bank import Bank
from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.blueprint.rules import Rule
from shadowcat.delivery.parts import CRITERIA, METHODS, named, own_settings
from shadowcat.delivery.settings import Distribution, Settings, checked, overridden
from shadowcat.errors import InputError
from shadowcat.irt.estimators import ESTIMATORS
from shadowcat.irt.prior import Prior
from shadowcat_solvers import solver_names


class Design:
    """Settings are the design file's sections: ``Design(bank, rules, solver={"name": "cbc"})``."""

    def __init__(self, bank: Bank, rules: Iterable[Rule], **sections: Mapping[str, Any]) -> None:
        if not isinstance(bank, Bank):
            raise InputError("the first argument must be a Bank; see Bank.from_frame")
        self.bank = bank
        self.blueprint = Blueprint.bind(bank, list(rules))
        # The file that it was loaded from, if any, and that file's [bank] and [blueprint].
        self.path = Path()
        self.files: dict[str, Any] = {}
        self.configure(sections)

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
        other.configure(sections)
        return other

    def resolved(self) -> dict[str, Any]:
        """The design file that this amounts to, with its defaults filled in."""
        return copy.deepcopy(self.files) | self.settings.stated()

    @property
    def fingerprint(self) -> str:
        """The same for designs that give the same tests, wherever their files are."""
        digest = hashlib.sha256(json.dumps([self.settings.stated(), list(self.bank.ids)]).encode())
        for array in (*self.bank.items, self.bank.passage):
            digest.update(array.tobytes())
        for constraint in self.blueprint.constraints:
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

    def configure(self, sections: Mapping[str, Any]) -> None:
        """Part of construction; to change a design, use ``varied``."""
        stated, size, items = checked(Settings, sections), self.bank.dimensions, self.bank.items
        with section("prior"):
            self.prior = _normal(stated.prior, Prior.of(size))
            self.dimensions = stated.prior.dimensions or [str(k + 1) for k in range(size)]
            if (
                len(self.dimensions) != size
                or len({d.casefold() for d in self.dimensions} - {""}) != size
            ):
                raise InputError(f"dimensions needs {size} different name(s), one for each")
        with section("population"):
            self.population = _normal(stated.population, self.prior)
        interim = stated.estimation.interim or ("eap" if size == 1 else "map")
        defaults = {
            "prior.dimensions": self.dimensions,
            "prior.mean": self.prior.mean,
            "prior.covariance": self.prior.covariance,
            "population.mean": self.population.mean,
            "population.covariance": self.population.covariance,
            "estimation.interim": interim,
        }
        self.settings = settings = checked(Settings, overridden(stated.stated(), defaults))

        self.interim = named("estimation.interim", interim, ESTIMATORS)(items, self.prior)
        self.final = named("estimation.final", settings.estimation.final, ESTIMATORS)(
            items, self.prior
        )
        criterion = named("selection.criterion", settings.selection.criterion, CRITERIA)
        self.criterion = criterion(items, **own_settings(criterion, settings.selection.stated()))
        named("selection.method", settings.selection.method, METHODS)
        named("solver.name", settings.solver.name, dict.fromkeys(solver_names()))

    def __repr__(self) -> str:
        rules, method = len(self.blueprint.rules), self.settings.selection.method
        return f"<Design: {len(self.bank)} items, {rules} rules, {method}>"


def _normal(stated: Distribution, default: Prior) -> Prior:
    mean = default.mean if stated.mean is None else stated.mean
    covariance = default.covariance if stated.covariance is None else stated.covariance
    return Prior.of(len(default.mean), mean, covariance)


@contextmanager
def section(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"[{name}] {error}") from None
