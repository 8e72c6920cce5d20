"""Reads a pack: a design as gzipped JSON that holds values only, and names no file or database."""

import base64
import codecs
import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictFloat, StrictInt, StrictStr

from shadowcat.attributes import Column
from shadowcat.bank.bank import Bank
from shadowcat.bank.joining import join
from shadowcat.blueprint import rules
from shadowcat.blueprint.base import Rule
from shadowcat.blueprint.table import MOST_RULES
from shadowcat.design.contents import Contents
from shadowcat.design.panel_tables import PanelTables
from shadowcat.errors import InputError, prefixed
from shadowcat.formats.files import MOST_BYTES
from shadowcat.formats.layouts.base import MOST_ITEMS, Options, Reading
from shadowcat.formats.tables import Table
from shadowcat.irt.items import Item
from shadowcat.settings import Section, checked, overridden

FORMAT = 2  # It has the keys of format 1, whose cells are read otherwise: see `Column`.
_MAGIC = b"\x1f\x8b"
_TEXT_MAGIC = b"H4sI"  # The base64 of a gzip file's first three bytes.
_TRIMMED = b" \t\n\r\0\v"  # What PHP's trim strips, as TAO does to a settings file.
NAME = "shadowcat-design.json"  # In gzip's header, where it marks the file as ours.
# In a pack the exposure method "ineligibility" has always been pricing, so the published method has
# another name there. From the name in a pack to that in a design:
EXPOSURE_NAMES = {"ineligibility": "pricing", "ineligibility-2007": "ineligibility"}
PANEL_FILES = "items", "cuts"
_KINDS = "AllOrNone Count Enemies Exclude Exposure Include Length Mean Order PerPassage Sum"
KINDS: dict[str, type[Rule]] = {name: getattr(rules, name) for name in _KINDS.split()}
# The fields of an `Item`.
_Item = tuple[Literal[0, 1, 2], list[float], list[float], float, float, list[float] | None]


class _Column(Section):
    name: str
    text: list[str]
    numbers: list[float | None] | None = None


class _Rule(Section):
    kind: str
    id: str = ""
    origin: str = ""
    of: str | None = None
    where: str | list[str] | None = None
    by: str | None = None
    column: str | None = None
    listed: str | None = None
    exactly: int | None = None
    min: StrictInt | StrictFloat | StrictStr | None = None
    max: StrictInt | StrictFloat | StrictStr | None = None
    max_rate: float | None = None
    weight: float | None = None
    soft: bool | None = None
    segment: str | None = None
    examinees: str | None = None
    until: str | None = None


class _Pack(Section):
    """The schema of a pack's JSON."""

    format: int
    settings: dict[str, dict[str, Any] | list[dict[str, Any]]]
    items: Annotated[list[_Item | None], Field(min_length=1, max_length=MOST_ITEMS)]
    attributes: list[_Column]
    parameters: list[str] = Field([])  # The attributes that were the source's parameters.
    passages: list[_Column]
    rules: Annotated[list[_Rule], Field(max_length=MOST_RULES)]
    chances: list[Annotated[float, Field(ge=0, le=1)]] | None = None
    panels: list[_Column] = Field([])
    routing: list[_Column] = Field([])

    def table(self, name: Literal["attributes", "passages", "panels", "routing"]) -> Table:
        stated = getattr(self, name)
        size = len(self.items) if name == "attributes" else len(stated[0].text) if stated else 0
        columns, rows = [], range(1, size + 1)
        for own in stated:
            numbers = np.full(size, np.nan) if own.numbers is None else np.array(own.numbers, float)
            if not len(own.text) == len(numbers) == size:
                raise InputError(f"its {name} have columns of different lengths")
            columns.append(Column(own.name, own.text, numbers, name, rows, False, self.format == 1))
        return Table(name, columns, rows)


def is_pack(data: bytes) -> bool:
    """Whether these bytes begin as a pack does, in its binary or its text form."""
    return data.removeprefix(codecs.BOM_UTF8).lstrip().startswith((_MAGIC, _TEXT_MAGIC))


def binary(data: bytes, name: object, most: int = MOST_BYTES) -> bytes:
    """A pack in any form that is accepted, as the binary file that ``pack`` wrote."""
    with prefixed(f"{name}: "), _decoding():
        return _opened(data, most)[0]


def _opened(data: bytes, most: int) -> tuple[bytes, bytes]:
    """The binary form, and the JSON in it."""
    if not data.startswith(_MAGIC):
        data = base64.b64decode(b"".join(data.removeprefix(codecs.BOM_UTF8).split()), validate=True)
    stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
    if len(plain := stream.decompress(data, most + 1)) > most:
        raise InputError(f"it unpacks to more than the limit of {most // 10**6} MB")
    if stream.eof:
        return data[: len(data) - len(stream.unused_data)], plain
    # A gzip file ends with its content's checksum and size, whose high bytes are usually NUL.
    # If trimming took no more than those, the rest still proves that the content is whole.
    trailer = struct.pack("<II", zlib.crc32(plain), len(plain))
    lost = trailer[len(trailer.rstrip(_TRIMMED)) :]
    stream.decompress(lost, 1)
    if not stream.eof:
        raise ValueError("its end is missing")
    return data + lost, plain


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zlib.error, ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"this is no packed design, or it is damaged: {error}") from None


def contents(data: bytes, name: object, most: int = MOST_BYTES) -> _Pack:
    """Decode a pack of at most ``most`` bytes when unpacked, and check it against the schema."""
    with prefixed(f"{name}: "):
        with _decoding():
            content = json.loads(_opened(data, most)[1])
            if (number := content["format"]) not in (1, FORMAT):
                raise InputError(f"it has format {number!r}, and this version reads 1 to {FORMAT}")
        found = checked(_Pack, content)
        if "parameters" in (exposure := found.settings.get("exposure", {})):
            raise InputError("a packed design cannot name a file, as exposure.parameters does")
        if isinstance(panels := found.settings.get("panels"), dict) and {*panels} & {*PANEL_FILES}:
            raise InputError("a packed design cannot name a file, as panels.items does")
        if isinstance(exposure, dict) and isinstance(method := exposure.get("method"), str):
            exposure["method"] = EXPOSURE_NAMES.get(method.strip().lower(), method)
        return found


def unpacked(data: bytes | _Pack, path: Path, overrides: Mapping[str, Any]) -> Contents:
    """The bank, rules and settings in a pack, with overrides under dotted keys."""
    content = contents(data, path) if isinstance(data, bytes) else data
    for key in overrides:
        if key.partition(".")[0] in ("bank", "blueprint"):
            raise InputError(
                f"{path}: a packed design holds its own tables, so {key} cannot be set"
            )
    with prefixed(f"{path}: "):
        items = [None if item is None else Item(*item) for item in content.items]
        table = content.table("attributes")
        passages = content.passages and content.table("passages")
        reading = Reading(table, items, content.parameters)
        bank = Bank(*join(reading, None, passages or None, 1.0, Options()))
        try:
            stated = [KINDS[rule.kind](**rule.stated("kind")) for rule in content.rules]
        except (KeyError, TypeError) as error:
            raise InputError(f"a rule is malformed: {error}") from None
        chances = None if content.chances is None else np.array(content.chances)
        if chances is not None and len(chances) != len(bank) + bank.passage_count:
            raise InputError("its Sympson-Hetter parameters do not fit its bank")
        panels = content.panels and PanelTables(content.table("panels"), content.table("routing"))
    sections = overridden(content.settings, overrides)
    return Contents(bank, tuple(stated), sections, path, {}, chances, panels or None)
