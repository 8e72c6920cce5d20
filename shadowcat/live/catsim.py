"""shadowcat as a selector inside catsim. It needs the extra ``catsim``."""

from typing import Any

import numpy as np
import pandas as pd
from catsim.item_bank import ItemBank
from catsim.selection import BaseSelector

from shadowcat.bank.bank import Bank
from shadowcat.design.design import Design
from shadowcat.errors import InputError
from shadowcat.live.engine import Engine


def bank_from_catsim(items: ItemBank, attributes: pd.DataFrame | None = None) -> Bank:
    """Make a bank of catsim's items.

    Parameters
    ----------
    items
        catsim's bank. Its row numbers become the ids.
    attributes
        A row for each item, in that order.

    Returns
    -------
    Bank
        The same items.
    """
    a, b, c, d = np.asarray(items.items)[:, :4].T
    table = pd.DataFrame({"a1": a, "d": -a * b, "g": c, "u": d})
    if attributes is not None:
        attributes = attributes.reset_index(drop=True)
    return Bank.from_frame(table, attributes=attributes, layout="mirt")


class CatsimSelector(BaseSelector):  # type: ignore[misc,unused-ignore]
    """A design's selection method, as a selector for catsim's simulator.

    Parameters
    ----------
    design
        One whose bank holds catsim's items, in catsim's order.
    """

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.engine, self._checked = Engine(design), None

    def __str__(self) -> str:
        return f"shadowcat {self.engine.design.settings.selection.method}"

    def select(
        self,
        index: int | None = None,
        item_bank: ItemBank | None = None,
        administered_items: list[int] | None = None,
        est_theta: float | None = None,
        **kwargs: Any,
    ) -> int | None:
        """The next item's row number, as catsim asks for it; None at the blueprint's length."""
        scores = kwargs.get("response_vector")
        if index is not None and self.simulator is not None and administered_items is None:
            item_bank, scores = self.simulator.item_bank, self.simulator.response_vectors[index]
            administered_items = self.simulator.administered_items[index]
            est_theta = self.simulator.latest_estimations[index]
        bank = self.engine.design.bank
        if item_bank is not None and item_bank is not self._checked:
            theirs = bank_from_catsim(item_bank).items
            pairs = zip(theirs, bank.items, strict=True)
            if not all(a.shape == b.shape and np.allclose(a, b) for a, b in pairs):
                raise InputError("the design's items are not those of catsim's bank, in its order")
            self._checked = item_bank
        given = [bank.ids[item] for item in administered_items or []]
        chosen = self.engine.select(given, est_theta, scores=scores)
        return None if chosen is None else bank.attributes.index[chosen]
