"""The designs that a grid of settings stands for, and what tells one run from another."""

import hashlib
import itertools
import json
import re
import uuid
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from shadowcat.delivery.design import Design
from shadowcat.delivery.parts import is_object, name_of
from shadowcat.errors import InputError
from shadowcat.formats.folders import variant_folder
from shadowcat.formats.people import People

MOST_VARIANTS = 1000


def variants_of(design: Design, grid: Mapping[str, Sequence[Any]]) -> dict[str, Design]:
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
    """Safe as a folder's name."""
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


def run_id(designs: Iterable[Design], cohorts: Iterable[People], *others: object) -> str:
    """The same for two runs that give the same results."""
    digest = hashlib.sha256(repr((version("shadowcat"), others)).encode())
    for design in designs:
        # What an object does cannot be hashed, so no other run counts as the same.
        objects = design.settings.stop.rules or any(
            map(is_object, design.settings.chosen().values())
        )
        digest.update(uuid.uuid4().bytes if objects else design.fingerprint.encode())
        # The fingerprint leaves out what only changes who is drawn, or how tests are scored.
        stated = design.settings
        digest.update(repr((stated.population, stated.estimation, stated.reporting)).encode())
    for people in cohorts:
        digest.update(repr(list(people.labels)).encode())
        arrays: list[Any] = [people.abilities, *people.personal, people.answers]
        for several in (people.pools, people.avoids, people.items):
            arrays += [None] if several is None else list(several)
        for array in arrays:
            digest.update(b"none" if array is None else array.tobytes())
    return digest.hexdigest()[:16]
