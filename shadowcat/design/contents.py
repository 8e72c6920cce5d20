"""What a design file or a packed design holds, before it is checked as a whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from shadowcat.bank.bank import Bank
from shadowcat.blueprint.base import Rule
from shadowcat_solvers.compiled import Floats


class Contents(NamedTuple):
    """A design's bank, rules and settings, and where they came from."""

    bank: Bank
    rules: tuple[Rule, ...]
    sections: Mapping[str, Any]
    path: Path | None = None
    files: Mapping[str, Any] = {}  # The [bank] and [blueprint] of the design file at that path.
    chances: Floats | None = None  # Sympson-Hetter parameters that were packed.
