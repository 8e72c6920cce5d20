"""How long tests were, in items and in time, and why they ended."""

from collections.abc import Iterator

import numpy as np

from shadowcat.evidence.administration import Administration
from shadowcat.evidence.precision import spread
from shadowcat.evidence.sampling import Row, means, quantiles
from shadowcat.evidence.subgroups import Groups


def length_rows(given: Administration, groups: Groups) -> Iterator[Row]:
    """The distribution of the length, that of each segment, and those of time if it was taken."""
    columns = {"items": "length"}
    columns |= {f"items in {n}": f"length_{n}" for n in given.design.bank.attributes.segments}
    if given.is_timed:
        columns |= {"seconds": "seconds", "unreached items": "unreached"}
    measures = {measure: given.numbers(column) for measure, column in columns.items()}
    for measure, values in (measures | {"elapsed seconds": given.elapsed()}).items():
        for group, rows in groups.members(given.finished & ~np.isnan(values)):
            own = values[rows]
            found = {"group": group, "measure": measure, "count": len(rows)}
            found |= means(mean=own) | spread(own) | {"lowest": own.min()}
            found |= quantiles(own, percentile_5=0.05, median=0.5, percentile_95=0.95)
            yield found | {"highest": own.max()}


def stop_rows(given: Administration, groups: Groups) -> Iterator[Row]:
    """The share of tests that ended for each reason."""
    reasons = given.examinees["stop_reason"].to_numpy()
    found = sorted(set(reasons[given.finished]))
    for group, rows in groups.members(given.finished):
        for reason in found:
            own = np.asarray(reasons[rows] == reason)
            yield {"group": group, "stop_reason": reason, "count": own.sum()} | means(share=own)
