"""The table of what each variant or form attained on each rule."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shadowcat.report.figures import percentage, span
from shadowcat.report.pages import Missed, Table


def rules_table(tables: Mapping[str, pd.DataFrame]) -> Table:
    """One table from each variant's violations.csv. Rules that were missed come first.

    Where designs give one id to different rules, each has its own row.
    """
    cells, missed = {}, dict[tuple[str, str], float]()
    for name, table in tables.items():
        columns = (table[key].tolist() for key in ("rule", "meaning", "rate", "lowest", "highest"))
        for rule, meaning, rate, lowest, highest in zip(*columns, strict=True):
            text = "" if np.isnan(lowest) else span(lowest, highest, ".5g")
            cells[rule, meaning, name] = (
                Missed(f"{text} ({percentage(rate)} miss)") if rate else text or "met"
            )
            missed[rule, meaning] = missed.get((rule, meaning), 0) + rate
    rows = [
        [*rule, *(cells.get((*rule, name), "") for name in tables)]
        for rule in sorted(missed, key=lambda rule: -missed[rule])
    ]
    folded = f"What was attained on each of the {len(rows)} checks"
    return Table(["Rule", "Meaning", *tables], rows, 2, folded)
