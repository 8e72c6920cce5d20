"""The methods and criteria that a design can name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from shadowcat.errors import InputError, suggestion
from shadowcat.irt.criteria import Criterion, Determinant
from shadowcat.selection.heuristics.mpi import MaximumPriority
from shadowcat.selection.heuristics.wdm import WeightedDeviations
from shadowcat.selection.method import Method
from shadowcat.selection.shadow import Shadow
from shadowcat.selection.unconstrained import Unconstrained

METHODS: dict[str, Callable[..., Method]] = {
    "shadow": Shadow,
    "wdm": WeightedDeviations,
    "mpi": MaximumPriority,
    "unconstrained": Unconstrained,
}
CRITERIA: dict[str, Callable[..., Criterion]] = {"d": Determinant}

Part = TypeVar("Part")


def named(key: str, name: str, parts: Mapping[str, Part]) -> Part:
    if name not in parts:
        raise InputError(f"{key} cannot be {name!r}{suggestion(name, parts)}")
    return parts[name]


def own_settings(part: Callable[..., Any], stated: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the part takes. The rest are for others, which a study may compare it with."""
    return {key: stated[key] for key in inspect.signature(part).parameters if key in stated}
