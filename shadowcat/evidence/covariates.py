"""What, besides their answers, may decide both the items that people get and their ability."""

from collections import Counter

import numpy as np

from shadowcat.design.design import Design
from shadowcat.simulation.people import People
from shadowcat.simulation.recorded import Recorded
from shadowcat_solvers.compiled import Floats, Ints

PERIODS = 12
_MOST_KINDS = 20


def periods_of(answers: Recorded) -> tuple[Ints, Floats]:
    """Each answer's period; and the time at which each period begins, and the last ends.

    Periods have about the same number of answers. Those with no time are in one more.
    """
    times = answers.columns.get("time", np.empty(0))
    if not (known := ~np.isnan(times)).any():
        return np.zeros(len(answers.items), np.int8), np.empty(0)
    shares = np.linspace(0, 1, PERIODS + 1)
    edges = np.quantile(times[known], shares, method="higher", overwrite_input=True)
    begins = np.unique(edges[:-1])
    periods = np.where(known, np.searchsorted(begins, times, "right") - 1, len(begins))
    return periods.astype(np.int8), np.append(begins, edges[-1])


def covariates_of(
    design: Design, answers: Recorded, periods: Ints, people: People | None
) -> Floats:
    """A row for each examinee: 1, their period, their own prior and start, and their rules."""
    began = np.append(periods, 0)[answers.starts[:-1]]
    columns = [began == period for period in np.unique(began)]
    if people is not None:
        for own in (people.prior_means, people.starts):
            if own is not None:
                columns += [*np.nan_to_num(own - design.prior.mean).T, *np.isnan(own).T]
        kinds = people.unmatched(design)
        for kind, _ in Counter(kinds).most_common(_MOST_KINDS):
            columns.append(np.array([own == kind for own in kinds]))
    varying = [(own - own.mean()) / own.std() for own in columns if own.min() != own.max()]
    return np.column_stack([np.ones(len(answers)), *varying])
