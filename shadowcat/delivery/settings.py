"""The settings of a design, section by section. They are checked here and nowhere after."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from shadowcat.errors import InputError, suggestion


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _plain(value: object) -> object:
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def _listed(value: object) -> object:
    value = _plain(value)
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)]
Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
Whole = Annotated[int, BeforeValidator(_number), Field(gt=0, le=10**9)]
Vector = Annotated[list[Number], BeforeValidator(_listed)]
Matrix = Annotated[list[Vector], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def stated(self, *but: str) -> dict[str, Any]:
        return self.model_dump(exclude_none=True, exclude=set(but))


class Distribution(Section):
    mean: Vector | None = None
    covariance: Matrix | None = None


class PriorSettings(Distribution):
    dimensions: list[str] | None = None


class Selection(Section):
    method: Name = "shadow"
    criterion: Name = "d"
    information_weight: Positive | None = None


class Estimation(Section):
    interim: Name | None = None
    final: Name = "eap"


class SolverSettings(Section):
    name: Name = "auto"
    gap: Annotated[Number, Field(ge=0, le=1)] = 1e-4
    nodes: Whole = 200_000


class Settings(Section):
    prior: PriorSettings = PriorSettings()
    population: Distribution = Distribution()
    selection: Selection = Selection()
    estimation: Estimation = Estimation()
    solver: SolverSettings = SolverSettings()


S = TypeVar("S", bound=Section)


def checked(model: type[S], data: Mapping[str, Any]) -> S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        messages = []
        for fault in error.errors():
            key = ".".join(part for part in fault["loc"] if isinstance(part, str))
            if fault["type"] == "extra_forbidden":
                messages.append(f"there is no key {key}{_nearest(key, model)}")
            elif fault["type"] == "missing":
                messages.append(f"{key} is required")
            elif fault["type"] == "model_type":
                messages.append(f"{key} is a section; put keys under [{key}]")
            else:
                cause = (
                    fault["msg"].removeprefix("Value error, ").replace("Input should", "it must")
                )
                messages.append(f"{key} is {fault['input']!r}, but {cause}")
        raise InputError("; ".join(dict.fromkeys(messages))) from None


def _nearest(key: str, model: type[Section]) -> str:
    sections = {name: field.annotation for name, field in model.model_fields.items()}
    keys = [
        f"{name}.{inner}"
        for name, section in sections.items()
        for inner in getattr(section, "model_fields", ())
    ]
    if elsewhere := [known for known in keys if known.endswith("." + key.rpartition(".")[2])]:
        return suggestion(key, elsewhere)
    return suggestion(key, keys if "." in key else sections)


def overridden(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings with changes under dotted keys, such as ``selection.method``."""
    result = dict(data)
    for key, value in changes.items():
        section, dot, rest = key.partition(".")
        inner = result.get(section)
        if dot:
            value = overridden(inner if isinstance(inner, Mapping) else {}, {rest: value})
        result[section] = value
    return result
