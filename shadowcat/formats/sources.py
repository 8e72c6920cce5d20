"""Where a bank's table comes from: a file, a DataFrame or a query."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from shadowcat.attributes import column_key, plain_spaces
from shadowcat.errors import InputError, suggestion
from shadowcat.formats.files import Archive, decoded, is_zip, read_bytes
from shadowcat.formats.qti.packages import MANIFEST, Package
from shadowcat.formats.tables import Table, read_table, without_sheet


def renaming_hint(header: str) -> str:
    """What to tell a user whose table lacks a column that it needs."""
    if "item_model" in header.lower():
        return (
            "For PROsetta's table, give --layout testdesign --column ID=item_id --column "
            "MODEL=item_model, or the same as bank.layout and bank.columns"
        )
    return "If a column has another name, give that in bank.columns or --column"


class Renaming:
    """From the user's ``{ours: theirs}``, for all the tables of one bank."""

    def __init__(self, columns: Mapping[str, str] | None) -> None:
        self._stated = dict(columns or {})
        self._seen: dict[str, str] = {}
        self.names = {column_key(theirs): ours for ours, theirs in self._stated.items()}

    def __call__(self, table: Table) -> Table:
        self._seen |= {column_key(column.name): column.name for column in table.columns}
        columns = [
            replace(c, name=self.names.get(column_key(c.name), c.name)) for c in table.columns
        ]
        return replace(table, columns=columns)

    def require_used(self) -> None:
        for ours, theirs in self._stated.items():
            if column_key(theirs) not in self._seen:
                hint = suggestion(theirs, self._seen.values())
                raise InputError(f"no table has a column {theirs!r} to rename to {ours!r}{hint}")


class Source:
    def __init__(
        self, origin: Path | Table, renaming: Renaming, encoding: str | None = None
    ) -> None:
        self._origin, self._renaming, self._encoding = origin, renaming, encoding
        self.name = origin.source if isinstance(origin, Table) else str(origin)
        self.data = cache(self._data)

    def table(self, *headers: Collection[str], bare: bool = False, patient: bool = False) -> Table:
        """With ``bare``, rows of numbers need no header, and their columns are V1, V2, ..."""
        if isinstance(self._origin, Table):
            return self._renaming(self._origin)
        if is_zip(self.data()) and MANIFEST in (archive := Archive(self.data(), self.name)):
            return self._renaming(Package(archive).table())
        try:
            table = read_table(
                self._origin,
                *headers,
                renamed=self._renaming.names,
                bare=bare,
                data=self.data(),
                patient=patient,
                encoding=self._encoding,
            )
        except InputError as error:
            if "; it begins" in str(error):
                raise InputError(f"{error}. {renaming_hint(str(error))}") from None
            raise
        return self._renaming(table)

    @property
    def is_text(self) -> bool:
        return isinstance(self._origin, Path) and not is_zip(self.data())

    def lines(self) -> list[str]:
        return plain_spaces(decoded(self.data(), self.name, self._encoding)).splitlines()

    def _data(self) -> bytes:
        if isinstance(self._origin, Table):
            raise InputError(
                f"{self.name}: this layout is read from its own file, not from a table"
            )
        return read_bytes(without_sheet(self._origin)[0])
