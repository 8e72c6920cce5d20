"""The designs that a grid of settings stands for."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shadowcat.design.design import Design
from shadowcat.errors import InputError
from shadowcat.formats.folders import variant_folder
from shadowcat.parts import is_object, name_of

MOST_VARIANTS = 1000


def variants_of(design: Design, grid: Mapping[str, Sequence[Any]]) -> dict[str, Design]:
    """A design for each combination of the grid's values, under a name that says which."""
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"{key} needs a list of values to compare")
        if key.startswith("population"):
            raise InputError(f"{key} cannot vary, since all variants share their examinees")
    combinations = list(itertools.islice(itertools.product(*grid.values()), MOST_VARIANTS + 1))
    if len(combinations) > MOST_VARIANTS:
        raise InputError(f"a study can have at most {MOST_VARIANTS:,} variants")
    variants: dict[str, Design] = {}
    for values in combinations:
        name = variant_folder("_".join(map(_label, grid, values)))
        if name.casefold() in map(str.casefold, variants):
            raise InputError(f"two variants would be named {name!r}; is a value repeated?")
        variants[name] = variant = design.varied(dict(zip(grid, values, strict=True)))
        if _shape(variant) != _shape(design):
            raise InputError(
                f"variant {name} has other items or dimensions, so cannot share responses"
            )
    return variants


def _shape(design: Design) -> object:
    return list(design.bank.ids), design.bank.items.categories.tolist(), design.dimensions


def _label(key: str, value: Any) -> str:
    """One setting's part of a variant's name, which must be safe as a folder's name."""
    if key == "bank.database" or (isinstance(value, Mapping) and "database" in value):
        raise InputError("bank.database cannot vary, since a variant's name would show its URL")
    value = name_of(value) if is_object(value) else value
    text = json.dumps(
        value,
        default=lambda other: name_of(other) if is_object(other) else np.asarray(other).tolist(),
        separators=("_", "="),
    )
    text = value if isinstance(value, str) else f"{key.rpartition('.')[2]}={text}"
    return re.sub(r"[^\w.=+-]+", "-", text.replace("[", "").replace("]", "")).strip(".")[:80] or "-"
