"""Reads the protocol's ``priorData``: an examinee's label, pool, prior, start and attributes."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from shadowcat.attributes import MISSING, Attributes, column_key
from shadowcat.blueprint.members import select
from shadowcat.design.design import Design
from shadowcat.errors import InputError, prefixed, suggestion
from shadowcat.formats.qti.identifiers import from_wire
from shadowcat.irt.prior import per_dimension
from shadowcat.simulation.people import People

_KEYS = ["examinee", "pool", "avoid", "initialEstimatedAbility", "prior_mean", "prior_covariance"]


def start_arguments(
    design: Design, data: Iterable[tuple[str, str]], *, own: bool
) -> dict[str, Any]:
    """Turn priorData into arguments of `Engine.start`. A design is ``own`` if it was uploaded."""
    names = _KEYS + [f"{kind}_{own}" for kind in ("prior", "prior_sd") for own in design.dimensions]
    known = {column_key(name).replace(".", ""): name for name in names}
    stated: dict[str, str] = {}
    attributes: dict[str, str] = {}
    for key, value in data:
        if prefix := re.match(r"(?i)attribute[\W_]+(?=\w)", key):
            text = _storable(value)
            if attributes.setdefault(_storable(key[prefix.end() :]), text) != text:
                raise InputError(f"priorData gives {key!r} twice")
        name = known.get(column_key(key).replace(".", ""))
        if name is None and key.lower().startswith("prior_"):
            raise InputError(f"priorData has no key {key!r}{suggestion(key, names)}")
        if name is not None and stated.setdefault(name, value) != value:
            raise InputError(f"priorData gives {name} twice")
    found: dict[str, Any] = {
        "label": stored_label(stated.get("examinee", "")),
        "attributes": attributes,
    }
    for name in ("pool", "avoid"):
        if text := stated.get(name, "").strip():
            found[name] = _items(design, name, text, own=own)

    def numbers(name: str) -> Any:
        try:
            values = np.array(json.loads(stated[name]), float)
        except (ValueError, TypeError, OverflowError, RecursionError):
            values = np.array(np.nan)
        if not (np.abs(values) <= 1e6).all():
            raise InputError(f"{name} must be a number within a million, or a JSON list of them")
        return values

    def single(name: str) -> float:
        return float(per_dimension(name, numbers(name), 1)[0]) if name in stated else np.nan

    means, sds = (
        np.array([[single(f"{kind}_{name}") for name in design.dimensions]])
        for kind in ("prior", "prior_sd")
    )
    if (sds < 1e-6).any():
        raise InputError("a prior's SD must be above 0")
    if not np.isnan([means, sds]).all() and (
        personal := People([""], None, means, sds).prior(0, design.prior)
    ):
        if stated.keys() & {"prior_mean", "prior_covariance"}:
            raise InputError("give the prior either by dimension or as a whole, not both")
        found |= {"prior_mean": personal.mean, "prior_covariance": personal.covariance}
    found |= {name: numbers(name) for name in ("prior_mean", "prior_covariance") if name in stated}
    # TAO sends 0 for everyone, whatever the design's scale.
    if "initialEstimatedAbility" in stated and (start := numbers("initialEstimatedAbility")).any():
        found["estimate"] = start
    return found


def stored_label(text: str) -> str:
    """An examinee's label as it is kept. PostgreSQL's text cannot hold a null character."""
    return _storable(text[:200]).replace("\0", "\ufffd")


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _items(design: Design, name: str, text: str, *, own: bool) -> list[str]:
    if not re.search(r"[=<>!(%]", text):
        return list(map(from_wire, re.findall(r"[^\s,;|]+", text)))
    with prefixed(f"{name}: "):
        chosen = select(text, design.bank.attributes if own else _open_columns(design), name)
    return list(design.bank.id_array[chosen])


@lru_cache(64)
def _open_columns(design: Design) -> Attributes:
    """Return the columns of a published bank that conditions may name, and so could read out."""
    bank, stated = design.bank, design.settings.service.columns
    if stated is None:
        words = re.findall(r"[\w.]+", " ".join(rule.describe() for rule in design.contents.rules))
        flags = [
            key
            for key, column in bank.attributes.columns.items()
            if len(column.by_text.keys() - MISSING) <= 2
        ]
        stated = list({*map(column_key, words), *flags, "STID"} - set(bank.origin.parameters))
    keys = {"ID", *map(column_key, stated)}
    return replace(
        bank.attributes, columns={k: c for k, c in bank.attributes.columns.items() if k in keys}
    )
