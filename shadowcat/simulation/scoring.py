"""Final estimates for recorded responses, whether or not the tests meet the blueprint."""

from pathlib import Path

import numpy as np
import pandas as pd

from shadowcat.design.design import Design
from shadowcat.design.kinds import kinds_of
from shadowcat.errors import warn
from shadowcat.formats.tables import without_sheet
from shadowcat.formats.writing import csv_text, publish_file
from shadowcat.simulation.people import People, Tabular, read_examinees
from shadowcat.simulation.recorded import read_recorded
from shadowcat_solvers.interrupts import interruptible


@interruptible()
def score(
    design: Design,
    responses: Tabular,
    *,
    examinees: Tabular | None = None,
    blank: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Score recorded responses, whether or not the tests meet the blueprint.

    Parameters
    ----------
    design
        The bank, and the settings for the final estimate and the reported scores.
    responses
        A file or DataFrame with the columns ``examinee``, ``item`` and ``score``.
    examinees
        A file or DataFrame of personal priors and attributes, with a row for each examinee.
    blank
        What a blank score means: ``"wrong"`` or ``"skipped"``. By default it is refused.
    out
        A CSV file to write the table to.
    overwrite
        Whether to replace a file at ``out`` that is not a table of scores.

    Returns
    -------
    DataFrame
        A row for each examinee: the final estimates, their errors and the reported scores.

    Raises
    ------
    InputError
        If a row names an unknown item, repeats one, or has a score out of range.
    """
    recorded = read_recorded(responses, design.bank, blank=blank)
    people = People(recorded.labels)
    if examinees is not None:
        listed = read_examinees(examinees, design, priors_only=True)
        people = listed.in_order_of(people.labels, examinees)
        given = any(table is not None for table in people.personal[:3])
        if given and design.settings.estimation.final_prior == "design":
            warn('personal priors enter a score only under estimation.final_prior = "personal"')
    ends = [
        design.estimation.opening(*people.examinee(row, design.prior)[:2])._replace(responses=test)
        for row, test in enumerate(recorded.tests())
    ]
    finals = [design.estimation.final_estimate(end) for end in ends]
    # Without their attributes, examinees need the items of the kind that needs fewest.
    needed = [min(design.min_items(kind.unmatched) for kind in kinds_of(design))] * len(ends)
    if examinees is not None:
        needed = list(map(design.min_items, people.unmatched(design)))
    report = design.reporter.columns(ends, finals, np.array(needed))
    table = pd.DataFrame({"examinee": people.labels, **report})
    if out is not None:
        files = [Path(s) for s in (responses, examinees) if isinstance(s, str | Path)]
        inputs = [*(without_sheet(file)[0] for file in files), *design.inputs()]
        publish_file(
            Path(out), csv_text(table).encode(), b"examinee,estimate_", inputs, overwrite=overwrite
        )
    return table
