"""From a finished test to what is reported: scale scores, levels, subscores and decisions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shadowcat.delivery.scales import Scale, scales_of
from shadowcat.errors import InputError
from shadowcat.irt.estimators import Estimate
from shadowcat.irt.likelihood import Responses
from shadowcat.irt.standing import Standing
from shadowcat_solvers.compiled import Floats

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from shadowcat.delivery.configuration import Configuration

Columns = dict[str, "NDArray[Any]"]
_MOST_SUBSCORES = 200
_ENDINGS = ("_se", "_items", "_flagged")


def by_dimension(prefix: str, dimensions: Sequence[str], values: Floats) -> Columns:
    return {f"{prefix}_{name}": values[..., k] for k, name in enumerate(dimensions)}


def stacked(estimates: Sequence[Estimate], size: int) -> tuple[Floats, Floats]:
    thetas = np.array([estimate.theta for estimate in estimates]).reshape(-1, size)
    return thetas, np.array([e.covariance for e in estimates]).reshape(-1, size, size)


def estimate_columns(estimates: Sequence[Estimate], dimensions: Sequence[str]) -> Columns:
    thetas, covariances = stacked(estimates, len(dimensions))
    errors = np.sqrt(covariances.diagonal(0, 1, 2))
    return by_dimension("estimate", dimensions, thetas) | by_dimension("se", dimensions, errors)


class Reporter:
    def __init__(self, design: Configuration) -> None:
        self._design, self._stated = design, design.settings.reporting
        stated = self._stated
        self._scales = [] if stated is None else scales_of(stated, design.dimensions, stated.levels)
        self._groups = {}
        if stated is None:
            return
        if stated.slope == 0:
            raise InputError("slope cannot be 0")
        if stated.min is not None and stated.max is not None and stated.min > stated.max:
            raise InputError("min is above max")
        if stated.subscores is not None:
            self._groups = design.bank.attributes[stated.subscores].groups()
        if len(self._groups) > _MOST_SUBSCORES:
            raise InputError(f"{stated.subscores} has over {_MOST_SUBSCORES} values to subscore")
        for value in self._groups:
            if (stem := value.rpartition("_")[0]) in self._groups and value.endswith(_ENDINGS):
                raise InputError(f"the subscores {stem!r} and {value!r} would share a column")

    def columns(self, ends: Sequence[Standing], finals: Sequence[Estimate]) -> Columns:
        """A row for each finished test."""
        design, stated = self._design, self._stated
        found = estimate_columns(finals, design.dimensions)
        if design.settings.estimation.final not in ("eap", "map"):
            found["flagged"] = np.array([estimate.flagged for estimate in finals])
        if classifier := design.classifier:
            decisions = [
                classifier.decide(e.responses, f) for e, f in zip(ends, finals, strict=True)
            ]
            classes = np.array([classes for classes, _ in decisions]).T
            for scale, own in zip(classifier.scales, classes, strict=True):
                if len(scale.cuts):
                    found[f"decision{scale.suffix}"] = _named(own, classifier.labels)
            found["decided"] = np.array([decided for _, decided in decisions])
        if stated is None:
            return found
        moments = stacked(finals, design.bank.dimensions)
        for scale in self._scales:
            values, errors = scale.measure(*moments)
            if stated.composite is not None:
                found |= {"composite": values, "composite_se": errors}
            scores = self._scaled(values)
            found[f"scale_score{scale.suffix}"] = scores
            found[f"scale_score{scale.suffix}_se"] = abs(stated.slope) * errors
            if len(scale.cuts):
                levels = np.searchsorted(scale.cuts, scores, "right")
                found[f"level{scale.suffix}"] = _named(levels, stated.levels)
        return found | self._subscores(ends)

    def true_classes(self, abilities: Floats) -> Columns:
        """The decisions and levels that these abilities deserve."""
        found, classifier = {}, self._design.classifier
        if classifier:
            for scale in classifier.scales:
                if len(scale.cuts):
                    classes = np.searchsorted(scale.cuts, abilities @ scale.weights, "right")
                    found[f"correct_decision{scale.suffix}"] = _named(classes, classifier.labels)
        for scale in self._scales:
            if self._stated and len(scale.cuts):
                levels = np.searchsorted(
                    scale.cuts, self._scaled(abilities @ scale.weights), "right"
                )
                found[f"correct_level{scale.suffix}"] = _named(levels, self._stated.levels)
        return found

    def _subscores(self, ends: Sequence[Standing]) -> Columns:
        """From each value's own items alone, along the direction that those items measure."""
        design, found = self._design, {}
        for value, members in self._groups.items():
            assert self._stated is not None
            belongs = np.bincount(members, minlength=len(design.bank)) > 0
            # A reversed item measures the same direction as the rest.
            slopes = design.bank.items.slopes[members]
            leading = slopes[np.arange(len(slopes)), np.abs(slopes).argmax(1)]
            loadings = np.sign(leading) @ slopes
            counts, estimates = [], []
            for (items, scores), prior, path in ends:
                own = Responses(items[belongs[items]], scores[belongs[items]])
                counts.append(len(own.items))
                estimates.append(design.final(own, prior, path[0].theta))
            scale = Scale("", loadings / np.abs(loadings).sum(), np.empty(0))
            measured = scale.measure(*stacked(estimates, design.bank.dimensions))
            values, errors = np.where(counts, measured, np.nan)
            found[f"subscore_{value}"] = self._scaled(values)
            found[f"subscore_{value}_se"] = abs(self._stated.slope) * errors
            found[f"subscore_{value}_items"] = np.array(counts)
            if design.settings.estimation.final not in ("eap", "map"):
                found[f"subscore_{value}_flagged"] = np.array([e.flagged for e in estimates])
        return found

    def _scaled(self, values: Floats) -> Floats:
        assert self._stated is not None
        stated = self._stated
        scores = stated.slope * values + stated.intercept
        if stated.decimals is not None:  # Halves go up, as score reports have it.
            scores = np.floor(scores * 10**stated.decimals + 0.5 + 1e-9) / 10**stated.decimals
        lowest = -np.inf if stated.min is None else stated.min
        highest = np.inf if stated.max is None else stated.max
        return np.asarray(np.clip(scores, lowest, highest))


def _named(classes: NDArray[np.int64], names: Sequence[str] | None) -> NDArray[Any]:
    return classes if names is None else np.array(names, object)[classes]
