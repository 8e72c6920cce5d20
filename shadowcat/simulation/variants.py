"""The variants that some designs and a grid of settings stand for."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shadowcat.design.design import Design
from shadowcat.errors import InputError
from shadowcat.formats.folders import variant_folder
from shadowcat.parts import is_object, name_of
from shadowcat.simulation.several_designs import concerning

MOST_VARIANTS = 1000
DEFAULT_METHODS = ("shadow", "wdm", "mpi")
_ITEM_BY_ITEM = (*DEFAULT_METHODS, "wpm", "proportional", "unconstrained")


class Variant(NamedTuple):
    """A design to simulate, and the name of the one that it was made from."""

    design: Design
    source: str = ""


def default_methods(design: Design) -> tuple[Any, ...]:
    """The methods that one design is compared under, unless others are asked for.

    A design that is built around another kind of method, as panels are, leads with its own.
    """
    own = design.settings.selection.method
    return DEFAULT_METHODS if name_of(own).casefold() in _ITEM_BY_ITEM else (own, *DEFAULT_METHODS)


def variants_of(
    designs: Mapping[str, Design], grid: Mapping[str, Sequence[Any]]
) -> dict[str, Variant]:
    """Each design with each combination of the grid's values, under a name that says which."""
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise InputError(f"{key} needs a list of values to compare")
        if key.startswith("population"):
            raise InputError(f"{key} cannot vary, since all variants share their examinees")
    every = itertools.product(designs, *grid.values())
    combinations = list(itertools.islice(every, MOST_VARIANTS + 1))
    if len(combinations) > MOST_VARIANTS:
        raise InputError(f"a study can have at most {MOST_VARIANTS:,} variants")
    variants: dict[str, Variant] = {}
    for source, *values in combinations:
        labels = [_label("", source)] if source else []
        name = variant_folder("_".join([*labels, *map(_label, grid, values)]))
        if name.casefold() in map(str.casefold, variants):
            raise InputError(f"two variants would be named {name!r}; is a value repeated?")
        design = designs[source]
        with concerning(source):
            variant = design.varied(dict(zip(grid, values, strict=True))) if grid else design
        variants[name] = Variant(variant, source)
        if _shape(variant) != _shape(design):
            raise InputError(
                f"variant {name} has other items or dimensions, so cannot share responses; "
                "to compare banks, give a design for each"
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
