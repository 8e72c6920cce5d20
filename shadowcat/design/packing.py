"""Writes a design as one file, a pack."""

import base64
import dataclasses
import gzip
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shadowcat.attributes import Attributes, Column
from shadowcat.bank.bank import Bank
from shadowcat.blueprint.base import Rule
from shadowcat.blueprint.members import select
from shadowcat.design.design import Design, require_design
from shadowcat.design.packs import (
    EXPOSURE_NAMES,
    FORMAT,
    KINDS,
    NAME,
    PANEL_FILES,
    contents,
    unpacked,
)
from shadowcat.design.panel_tables import PanelTables
from shadowcat.errors import InputError
from shadowcat.formats.writing import publish_file
from shadowcat.parts import is_object
from shadowcat.sequence.panel import PanelSet
from shadowcat.settings import Settings
from shadowcat_solvers.compiled import Floats


def pack(
    design: Design, out: str | Path | None = None, *, text: bool = False, overwrite: bool = False
) -> bytes:
    """Put a design and its tables into one file, which is accepted wherever a design file is.

    Parameters
    ----------
    design
        The design. One that came from a pack of format 1 is written in that format.
    out
        The file to write, if any.
    text
        Whether to encode it in base64, for a platform that takes only text.
    overwrite
        Whether to replace a file at ``out`` that is not a pack.

    Returns
    -------
    bytes
        The content of the file.

    Raises
    ------
    InputError
        If a rule is of your own class, a part is an object and not a name, or ``out`` cannot be
        written.
    """
    bank, stated = require_design(design).contents[:2]
    if any(map(is_object, design.settings.chosen().values())):
        raise InputError("a part that is an object cannot be packed; install it under a name")
    data = packed(bank, stated, design.settings, design.chances, design.panels, text=text)
    if out is not None:
        publish_file(Path(out), data, data[: 10 + len(NAME)], design.inputs(), overwrite=overwrite)
    return data


def packed(
    bank: Bank,
    stated: Sequence[Rule],
    sections: Settings,
    chances: Floats | None = None,
    panels: PanelSet | None = None,
    *,
    text: bool,
) -> bytes:
    """The pack of a design with these parts."""
    settings = sections.stated()
    settings["exposure"].pop("parameters", None)
    for key in PANEL_FILES:
        settings.get("panels", {}).pop(key, None)
    if (method := settings["exposure"]["method"]) != "pricing" or bank.attributes.format_1:
        in_a_pack = {ours: theirs for theirs, ours in EXPOSURE_NAMES.items()}
        settings["exposure"]["method"] = in_a_pack.get(method, method)
    for section, key in (("field_test", "where"), ("forms", "anchors")):
        if key in settings.get(section, {}):
            settings[section][key] = _where(settings[section][key], bank.attributes)
    for segment in settings.get("segments", []):
        segment["where"] = _where(segment.get("where"), bank.attributes)
    content = {
        "format": 1 if bank.attributes.format_1 else FORMAT,
        "settings": settings,
        "items": [
            list(vars(bank.items.item(i)).values()) if known else None
            for i, known in enumerate(bank.calibrated)
        ],
        "attributes": _columns(bank.attributes.columns.values()),
        "parameters": bank.origin.parameters,
        "passages": _columns(bank.passages.columns.values()),
        "rules": [_rule(rule, rule.table(bank)) for rule in stated],
        "chances": chances,
    }
    if panels is not None:
        tables = PanelTables.of(panels.panels, bank)
        content |= {
            "panels": _columns(tables.items.columns),
            "routing": _columns(tables.cuts.columns),
        }
    plain = json.dumps(content, default=lambda value: value.tolist(), separators=(",", ":"))
    with gzip.GzipFile(NAME, "wb", 6, buffer := io.BytesIO(), mtime=0) as file:
        file.write(plain.encode())
    return base64.encodebytes(buffer.getvalue()) if text else buffer.getvalue()


def holds(data: bytes, design: Design) -> bool:
    """Whether a pack holds this design: the same content, with the same meaning in its format."""
    if (own := pack(design)) == data:
        return True
    ours, theirs = (contents(each, "the design") for each in (own, data))
    if ours.model_copy(update={"format": theirs.format}) != theirs:
        return False
    return _meaning(Design.of(unpacked(theirs, Path("the design"), {}))) == _meaning(design)


def _meaning(design: Design) -> object:
    """The fingerprint, and the groups of which it hashes only the cells."""
    names = map(design.settings.chosen().get, ("selection.attribute", "reporting.subscores"))
    return design.fingerprint, [list(design.bank.attributes[n].groups()) for n in names if n]


def _columns(columns: Iterable[Column]) -> list[dict[str, Any]]:
    found = []
    for column in columns:
        finite = np.isfinite(column.numbers)
        numbers = np.where(finite, column.numbers, None).tolist() if finite.any() else None  # type: ignore[call-overload,unused-ignore]
        found.append({"name": column.name, "text": list(column.text), "numbers": numbers})
    return found


def _where(where: Any, table: Attributes) -> Any:
    if where is None or isinstance(where, str):
        return where
    return [table.ids[i] for i in np.flatnonzero(select(where, table, "")).tolist()]


def _rule(rule: Rule, table: Attributes) -> dict[str, Any]:
    if type(rule) not in KINDS.values():
        raise InputError(f"{rule.place}: a rule of your own class cannot be packed")
    found = {field.name: getattr(rule, field.name) for field in dataclasses.fields(rule)}
    found["where"] = _where(found.get("where"), table)
    found["origin"] = Path(rule.origin).name
    absent = (None, np.inf, -np.inf)
    kept = {key: value for key, value in found.items() if value not in absent}
    if {"min", "max"} <= found.keys() and not kept.keys() & {"min", "max", "exactly"}:
        kept["min"] = -1e300 if "column" in kept else 0  # Both bounds were infinite.
    return {"kind": type(rule).__name__, **kept}
