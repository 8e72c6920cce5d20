"""The hash that ties a saved session, or a store of counts, to its design.

Stored sessions hold it, so nothing here may change its value for an existing design.
"""

import dataclasses
import hashlib
import json

import numpy as np

from shadowcat.blueprint.blueprint import Blueprint
from shadowcat.design.configuration import Configuration
from shadowcat.parts import name_of

_LEFT_OUT = (
    # Their effects are hashed.
    "exposure.parameters",
    "field_test.where",
    # A test under way can go on after these change.
    "estimation.final_prior",
    "reporting.min_items",
    "solver.seconds",
    "population.",
    "forms.",
    "plan.",
    "panels.",  # Those that are delivered are hashed.
    "service.",
)


def fingerprint_of(design: Configuration, blueprint: Blueprint) -> str:
    """A hash of the design's items and settings, and of what this blueprint's rules match."""
    bank, settings = design.bank, design.settings
    # Without defaults, so that a release which adds a key still opens saved sessions.
    chosen = settings.chosen()
    if design.needs_calibration:
        chosen["calibrated on"] = settings.population.stated()
    chosen = {key: value for key, value in chosen.items() if not key.startswith(_LEFT_OUT)}
    for name, inside in bank.attributes.segments.items():
        chosen[f"segments.{name}.where"] = np.flatnonzero(inside).tolist()
    if bank.attributes.segments:
        chosen["segments"] = list(bank.attributes.segments)
    if design.panels is not None and design.gives_panels:
        chosen["panels"] = [
            [[panel.items_on(route).tolist() for route in panel.routes], sorted(panel.cuts.items())]
            for panel in design.panels.panels
        ]
        chosen["panels.composite"] = design.panels.composite.tolist()
    named_parts = [chosen, list(bank.ids)]
    for key in ("selection.attribute", "reporting.subscores", "timing.expected"):
        named_parts += [list(bank.attributes[chosen[key]].text)] if key in chosen else []
    digest = hashlib.sha256(json.dumps(named_parts, default=name_of, sort_keys=True).encode())
    for array in (*bank.items, bank.passage, np.array(design.chances, float)):
        # Some are computed, and their last bits may differ between machines.
        digest.update(array.astype("<f4").tobytes())
    for constraint in (*blueprint.all_constraints(), *blueprint.exposure_limits):
        rule = constraint.rule
        kind = type(constraint).__name__, rule.of, float(rule.weight), bool(rule.soft)
        digest.update(repr(kind).encode())
        if rule.is_conditional:
            digest.update(repr((rule.examinees, rule.until)).encode())
        for field in dataclasses.fields(constraint):
            if (value := getattr(constraint, field.name)) is not rule:
                value = float(value) if isinstance(value, int | float) else value
                digest.update(
                    value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
                )
    return digest.hexdigest()[:16]
