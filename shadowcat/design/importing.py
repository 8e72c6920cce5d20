"""``import``: any layout, written out in mirt's, with an account of what was understood."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from shadowcat.bank.bank import Bank
from shadowcat.bank.exports import attribute_frame
from shadowcat.blueprint.table import COLUMNS, rules_in, rules_table
from shadowcat.design.files import BankFiles
from shadowcat.formats.tables import without_sheet
from shadowcat.formats.writing import csv_text, publish_files
from shadowcat.settings import checked


def import_bank(
    source: str | Path,
    layout: str | None = None,
    *,
    D: float | None = None,
    model: str | Mapping[str, str] | None = None,
    group: str | None = None,
    columns: Mapping[str, str] | None = None,
    dimensions: Sequence[str] | None = None,
    query: str | None = None,
    attributes: str | Path | None = None,
    passages: str | Path | None = None,
    rules: str | Path | None = None,
    encoding: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Bank:
    """Read a bank from a file; or, with ``query``, from the database at that URL.

    The options are those of a design's [bank]. With ``out``, it is written there as CSV files.
    """
    tables = {"items": query or source, "attributes": attributes, "passages": passages}
    stated: dict[str, Any] = {key: str(value) for key, value in tables.items() if value is not None}
    stated |= {"layout": layout, "D": D, "model": model, "group": group, "columns": columns}
    stated |= {"encoding": encoding, "database": str(source) if query else None}
    files = checked(BankFiles, stated)
    bank, reading = files.read(Path(), None if dimensions is None else list(dimensions))
    if out is None:
        return bank

    # Rules may name the source's own parameter columns.
    described = attribute_frame(bank.attributes, () if rules else bank.origin.parameters)
    written = {"items": bank.to_frame()}
    if len(described.columns) > 1:
        written["attributes"] = described
    if bank.passage_count:
        written["passages"] = attribute_frame(bank.passages)
    design: dict[str, Any] = {
        "bank": {name: f"{name}.csv" for name in written},
        "blueprint": {"rules": "rules.csv"},
    }
    if rules is not None:
        rules_in(table := rules_table(Path(rules), files.encoding))
        written["rules"] = attribute_frame(table.attributes())
    elif reading.rules:
        written["rules"] = pd.DataFrame(reading.rules, columns=COLUMNS[:6]).assign(ONOFF="")
    prior = dict(zip(["mean", "covariance"], bank.origin.population or (), strict=False))
    if prior := prior | ({"dimensions": bank.origin.dimensions} if bank.origin.dimensions else {}):
        design["prior"] = prior
    contents = {f"{name}.csv": csv_text(table, exact=True) for name, table in written.items()}
    inputs = [
        without_sheet(Path(path))[0]
        for path in (source, attributes, passages, rules)
        if path and not query
    ]
    publish_files(
        Path(out), contents | {"design.toml": tomli_w.dumps(design)}, inputs, overwrite=overwrite
    )
    return bank
