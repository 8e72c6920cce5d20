"""The methods, criteria and stop rules that a design can name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from shadowcat.delivery import stop_rules
from shadowcat.delivery.stop_rules import StopRule
from shadowcat.errors import InputError, suggestion
from shadowcat.exposure.methods import (
    ExposureMethod,
    Ineligibility,
    Progressive,
    Randomesque,
    SympsonHetter,
)
from shadowcat.irt import criteria, global_criteria
from shadowcat.irt.criteria import Criterion
from shadowcat.selection.heuristics.mpi import MaximumPriority
from shadowcat.selection.heuristics.proportional import Proportional
from shadowcat.selection.heuristics.wdm import WeightedDeviations
from shadowcat.selection.heuristics.wpm import WeightedPenalty
from shadowcat.selection.method import Method
from shadowcat.selection.shadow import Shadow
from shadowcat.selection.unconstrained import Unconstrained

METHODS: dict[str, Callable[..., Method]] = {
    "shadow": Shadow,
    "wdm": WeightedDeviations,
    "mpi": MaximumPriority,
    "wpm": WeightedPenalty,
    "proportional": Proportional,
    "unconstrained": Unconstrained,
}
EXPOSURE_METHODS: dict[str, Callable[..., ExposureMethod]] = {
    "ineligibility": Ineligibility,
    "sympson-hetter": SympsonHetter,
    "randomesque": Randomesque,
    "progressive": Progressive,
}
CRITERIA: dict[str, Callable[..., Criterion]] = {
    "d": criteria.or_information(criteria.Determinant),
    "a": criteria.Variance,
    "c": criteria.CompositeVariance,
    "e": criteria.or_information(criteria.Eigenvalue),
    "t": criteria.Trace,
    "w": criteria.CompositeInformation,
    "kl": global_criteria.KullbackLeibler,
    "kl-z": global_criteria.KullbackLeiblerZ,
    "kl-likelihood": global_criteria.LikelihoodKullbackLeibler,
    "kl-posterior": global_criteria.PosteriorKullbackLeibler,
    "mlwi": global_criteria.LikelihoodInformation,
    "mpwi": global_criteria.PosteriorInformation,
    "mepv": global_criteria.PosteriorVariance,
    "mutual-information": global_criteria.MutualInformation,
}
STOP_RULES: dict[str, Callable[..., StopRule]] = {
    "max_se": stop_rules.StandardError,
    "max_total_se": stop_rules.TotalError,
    "max_variance": stop_rules.Variance,
    "max_variance_of_variances": stop_rules.VarianceOfVariances,
    "min_information": stop_rules.Information,
    "min_change": stop_rules.Change,
    "pser": stop_rules.PredictedReduction,
}

Part = TypeVar("Part")


def named(key: str, name: str, parts: Mapping[str, Part]) -> Part:
    if name not in parts:
        raise InputError(f"{key} cannot be {name!r}{suggestion(name, parts)}")
    return parts[name]


def own_settings(part: Callable[..., Any], stated: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the part takes. The rest are for others, which a study may compare it with."""
    return {key: stated[key] for key in inspect.signature(part).parameters if key in stated}
