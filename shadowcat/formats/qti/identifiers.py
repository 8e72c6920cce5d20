"""QTI's identifiers cannot start with a digit or hold a space, so other ids are escaped."""

import re
from functools import lru_cache

# As in ISO 9075, an underscore is escaped only where it could be taken for an escape.
_INVALID = re.compile(r"^[^A-Za-z_]|[^A-Za-z0-9_.-]|_(?=x[0-9A-F]{4})")
_ESCAPE = re.compile(r"_x([0-9A-F]{4,5}|10[0-9A-F]{4})_")


@lru_cache(20_000)  # The service spells out all of a session's items with each answer.
def to_wire(id_: str) -> str:
    """An id as a QTI identifier, with other characters escaped as ``_x0020_``."""
    return _INVALID.sub(lambda found: f"_x{ord(found[0]):04X}_", id_)


def from_wire(identifier: str) -> str:
    """The id that a QTI identifier stands for."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), identifier)
