"""An item bank: parameters, attributes and passages."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shadowcat.attributes import Attributes
from shadowcat.errors import InputError, listing
from shadowcat.irt.items import Items
from shadowcat_solvers.compiled import Bools, Ints

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    import pandas as pd
    from numpy.typing import NDArray

    from shadowcat.formats.layouts import Layout


@dataclass(frozen=True, eq=False, repr=False)
class Bank:
    """Items with their parameters, attributes and passages."""

    items: Items
    attributes: Attributes
    passages: Attributes
    passage: Ints  # Each item's place in `passages`, or -1 if it stands alone.
    calibrated: Bools  # False where an item has no parameters, and `items` holds a stand-in.

    @classmethod
    def from_frame(
        cls,
        items: pd.DataFrame,
        *,
        attributes: pd.DataFrame | None = None,
        passages: pd.DataFrame | None = None,
        layout: str | Layout | None = None,
        D: float | None = None,
    ) -> Bank:
        """From tables laid out as the files are. Ids are a column, or else the index."""
        from shadowcat.formats.banks import bank_from_frames

        return bank_from_frames(items, attributes, passages, layout, D)

    @property
    def ids(self) -> Sequence[str]:
        """The items' ids, in the bank's order."""
        return self.attributes.ids

    @property
    def dimensions(self) -> int:
        """How many abilities the items measure."""
        return self.items.dimensions

    @cached_property
    def id_array(self) -> NDArray[np.object_]:
        return np.array(self.ids, object)

    @property
    def passage_count(self) -> int:
        return len(self.passages)

    @cached_property
    def passage_items(self) -> list[Ints]:
        order = np.argsort(self.passage, kind="stable")
        starts = np.searchsorted(self.passage[order], np.arange(len(self.passages)))
        return np.split(order, starts)[1:]

    def places(self, ids: Iterable[str | int]) -> Ints:
        """Where these items stand in the bank."""
        names, index = (
            [str(id_) for id_ in ([ids] if isinstance(ids, str) else ids)],
            self.attributes.index,
        )
        if unknown := [name for name in names if name not in index]:
            raise InputError(f"the bank has no item {listing(unknown, 5)}")
        return np.array([index[name] for name in names], np.int64)

    def describe(self) -> str:
        """What was read, so that a misread column shows."""
        kinds = Counter(
            zip(
                *self.items.form.T.tolist(),
                *(self.items.asymptotes != [0, 1]).T.tolist(),
                strict=True,
            )
        )
        models = [
            f"{count} {['', 'graded', 'partial-credit'][model]} with {size} scores"
            if model
            else f"{count} {'4PL' if ceiling else '3PL' if guessing else '1PL or 2PL'}"
            for (model, size, guessing, ceiling), count in sorted(kinds.items())
        ]
        return (
            f"{len(self)} items ({', '.join(models)}), {self.dimensions} dimension(s) and "
            f"{len(self.passages)} passage(s)"
        )

    def __len__(self) -> int:
        return len(self.attributes)

    def __repr__(self) -> str:
        return f"<Bank: {len(self)} items, {len(self.passages)} passages, {self.dimensions}-D>"
