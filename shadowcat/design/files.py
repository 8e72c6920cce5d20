"""Reads a design file in TOML, and the tables that it names."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from shadowcat.bank.bank import Bank
from shadowcat.bank.reading import read_tables
from shadowcat.blueprint.rules import Enemies
from shadowcat.blueprint.table import read_rules
from shadowcat.design.contents import Contents
from shadowcat.design.packs import is_pack, unpacked
from shadowcat.errors import InputError, prefixed
from shadowcat.formats.databases import query_table
from shadowcat.formats.files import decoded, encoding_named, read_bytes
from shadowcat.formats.layouts.base import Options, Reading
from shadowcat.formats.tables import Table
from shadowcat.settings import Part, Positive, Section, Settings, checked, overridden


class BankFiles(Section):
    """The section [bank]: where its tables are, as files or as queries, and how to read them."""

    items: str
    attributes: str | None = None
    passages: str | None = None
    database: str | None = None
    layout: Part = None
    D: Positive | None = None
    model: str | dict[str, str] | None = None
    group: Annotated[str, BeforeValidator(str)] | None = None
    columns: dict[str, str] | None = None
    enemies: str | None = None
    encoding: Annotated[str, BeforeValidator(encoding_named)] | None = None

    def read(self, folder: Path, dimensions: list[str] | None = None) -> tuple[Bank, Reading]:
        def origin(key: str) -> Path | Table:
            text: str = getattr(self, key)
            if self.database is not None:
                return query_table(self.database, text, f"the query for {key}", folder)
            if "://" in text:
                raise InputError(f"bank.{key} is a file, or a query if bank.database holds the URL")
            return folder / text

        attributes, passages = (
            origin(key) if getattr(self, key) else None for key in ("attributes", "passages")
        )
        options = Options(self.D, self.model, self.group, self.columns, dimensions, self.encoding)
        fields, reading = read_tables(origin("items"), attributes, passages, self.layout, options)
        return Bank(*fields), reading


class BlueprintFiles(Section):
    """The section [blueprint]: where the rules table is."""

    rules: str


class DesignFile(Settings):
    """All the sections of a design file."""

    bank: BankFiles
    blueprint: BlueprintFiles


def read_design(path: Path, overrides: Mapping[str, Any]) -> Contents:
    """Read a design file or a pack, and apply overrides under dotted keys."""
    if is_pack(data := read_bytes(path)):
        return unpacked(data, path, overrides)
    try:
        stated = tomllib.loads(decoded(data, path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: this is not a design file in TOML: {error}") from None
    return contents_of(overridden({"bank": {}, "blueprint": {}} | stated, overrides), path)


def contents_of(data: Mapping[str, Any], path: Path) -> Contents:
    """Read the tables that a design file's sections name, relative to its ``path``."""
    with prefixed(f"{path}: "):
        stated = checked(DesignFile, data)
    bank, _ = stated.bank.read(path.parent, stated.prior.dimensions)
    rules = read_rules(path.parent / stated.blueprint.rules, stated.bank.encoding)
    names = ("bank", "blueprint")
    if stated.bank.enemies is not None:
        rules.append(Enemies(listed=stated.bank.enemies, id="bank.enemies", origin=str(path)))
    paths = {name: getattr(stated, name).stated() for name in names}
    return Contents(bank, tuple(rules), stated.stated(*names), path, paths)
