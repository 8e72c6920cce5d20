"""The design file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shadowcat.delivery.design import Design
from shadowcat.delivery.settings import Name, Positive, Section, Settings, checked, overridden
from shadowcat.errors import InputError, prefixed
from shadowcat.formats.banks import bank_from_files
from shadowcat.formats.rules import read_rules
from shadowcat.formats.tables import read_text


class BankFiles(Section):
    items: str
    attributes: str | None = None
    passages: str | None = None
    layout: Name | None = None
    D: Positive | None = None


class BlueprintFiles(Section):
    rules: str


class DesignFile(Settings):
    bank: BankFiles
    blueprint: BlueprintFiles


def load_design(path: Path, overrides: Mapping[str, Any]) -> Design:
    try:
        data = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: this is not a design file in TOML: {error}") from None
    return design_from(overridden({"bank": {}, "blueprint": {}} | data, overrides), path)


def design_from(data: Mapping[str, Any], path: Path) -> Design:
    """``path`` is the design file, to which the paths in ``data`` are relative."""
    with prefixed(f"{path}: "):
        stated = checked(DesignFile, data)
    files, folder = stated.bank, path.parent
    optional = (folder / name if name else None for name in (files.attributes, files.passages))
    bank = bank_from_files(
        folder / files.items, next(optional), next(optional), files.layout, files.D
    )
    rules, names = read_rules(folder / stated.blueprint.rules), ("bank", "blueprint")
    paths = {name: getattr(stated, name).stated() for name in names}
    return Design.from_parts(bank, rules, stated.stated(*names), path, paths)
