"""The design file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shadowcat.delivery.design import Design
from shadowcat.delivery.settings import Name, Positive, Section, Settings, checked, overridden
from shadowcat.errors import InputError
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
    try:
        stated = checked(DesignFile, data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    files, folder = stated.bank, path.parent
    optional = (folder / name if name else None for name in (files.attributes, files.passages))
    bank = bank_from_files(
        folder / files.items, next(optional), next(optional), files.layout, files.D
    )
    design = Design(bank, read_rules(folder / stated.blueprint.rules))
    design.path, design.files = (
        path,
        {"bank": files.stated(), "blueprint": stated.blueprint.stated()},
    )
    try:
        design.configure(stated.stated("bank", "blueprint"))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return design
