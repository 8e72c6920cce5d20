"""What a design file or a packed design holds, before it is checked as a whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from shadowcat.bank.bank import Bank
from shadowcat.blueprint.base import Rule
from shadowcat.design.panel_tables import PanelTables
from shadowcat_solvers.compiled import Floats


class Contents(NamedTuple):
    """A design's bank, rules and settings, and where they came from.

    Attributes
    ----------
    bank, rules
        The item bank, and the rules as stated.
    sections
        The settings by section, not yet checked.
    path
        The design file or pack, if there is one.
    files
        The sections [bank] and [blueprint] of that design file.
    chances
        The Sympson-Hetter parameters in a pack.
    panels
        The tables of its multistage panels, where no file holds them.
    """

    bank: Bank
    rules: tuple[Rule, ...]
    sections: Mapping[str, Any]
    path: Path | None = None
    files: Mapping[str, Any] = {}
    chances: Floats | None = None
    panels: PanelTables | None = None
