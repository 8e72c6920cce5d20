"""One test as a QTI results report."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shadowcat.errors import InputError
from shadowcat.formats.qti.identifiers import to_wire

_VERSIONS = {"2.1": "v2p1", "2.2": "v2p2", "3.0": "v3p0"}
_PREFIXES = {"estimate_": "THETA_", "se_": "SE_"}


def outcomes(report: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each reported value's identifier, base type and text. One that is missing is left out."""
    found = []
    for name, value in report.items():
        start, mark, rest = name.partition("_")
        identifier = _PREFIXES[start + mark] + rest if start + mark in _PREFIXES else name.upper()
        kind = {bool: "boolean", int: "integer", float: "float"}.get(type(value), "string")
        if value == value:
            text = str(value).lower() if kind == "boolean" else str(value)
            found.append((to_wire(identifier), kind, text))
    return found


def results_xml(
    candidate: str,
    test: str,
    report: Mapping[str, Any],
    scores: Iterable[tuple[str, int | None]],
    version: str,
    when: datetime | None,
) -> str:
    """One test as an ``assessmentResult``. A score of None is an item that was skipped."""
    if str(version) not in _VERSIONS:
        raise InputError(f"the version is one of {', '.join(_VERSIONS)}, not {version!r}")
    stamp = (when or datetime.now(UTC)).isoformat(timespec="seconds")
    namespace = f"http://www.imsglobal.org/xsd/imsqti_result_{_VERSIONS[str(version)]}"
    root = Element("assessmentResult", xmlns=namespace)
    SubElement(root, "context", {"sourcedId": to_wire(candidate)} if candidate else {})
    whole = SubElement(root, "testResult", identifier=to_wire(test), datestamp=stamp)
    for outcome in outcomes(report):
        _variable(whole, *outcome)
    for position, (item, score) in enumerate(scores, 1):
        own = SubElement(
            root,
            "itemResult",
            identifier=to_wire(item),
            sequenceIndex=str(position),
            datestamp=stamp,
            sessionStatus="initial" if score is None else "final",
        )
        if score is not None:
            _variable(own, "SCORE", "float", str(score))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _variable(parent: Element, identifier: str, kind: str, text: str) -> None:
    variable = SubElement(
        parent, "outcomeVariable", identifier=identifier, cardinality="single", baseType=kind
    )
    SubElement(variable, "value").text = "".join(c if c.isprintable() else " " for c in text)
