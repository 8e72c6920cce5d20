"""What ``priorData`` can say of an examinee."""

import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from shadowcat.attributes import column_key
from shadowcat.delivery.design import Design
from shadowcat.errors import InputError, suggestion
from shadowcat.formats.people import People
from shadowcat.formats.qti.identifiers import from_wire
from shadowcat.irt.prior import per_dimension


def start_arguments(design: Design, data: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """For ``Engine.start``. Keys of the platform's own are passed over."""
    names = [
        "examinee",
        "pool",
        "avoid",
        "initialEstimatedAbility",
        "prior_mean",
        "prior_covariance",
    ]
    names += [f"{kind}_{name}" for kind in ("prior", "prior_sd") for name in design.dimensions]
    known, stated = {column_key(name).replace(".", ""): name for name in names}, dict[str, str]()
    for key, value in data:
        if (name := known.get(column_key(key).replace(".", ""))) is None and key.lower().startswith(
            "prior"
        ):
            raise InputError(f"priorData has no key {key!r}{suggestion(key, names)}")
        if name is not None and stated.setdefault(name, value) != value:
            raise InputError(f"priorData gives {name} twice")
    found: dict[str, Any] = {
        "label": stated.get("examinee", "")[:200].encode(errors="replace").decode()
    }
    for name in ("pool", "avoid"):
        if text := stated.get(name, "").strip():
            listed = not re.search(r"[=<>!(%]", text)
            found[name] = list(map(from_wire, re.findall(r"[^\s,;|]+", text))) if listed else text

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
        own := People([""], None, means, sds).prior(0, design.prior)
    ):
        found |= {"prior_mean": own.mean, "prior_covariance": own.covariance}
    found |= {name: numbers(name) for name in ("prior_mean", "prior_covariance") if name in stated}
    # TAO sends 0 for everyone, whatever the design's scale.
    if "initialEstimatedAbility" in stated and (start := numbers("initialEstimatedAbility")).any():
        found["estimate"] = start
    return found
