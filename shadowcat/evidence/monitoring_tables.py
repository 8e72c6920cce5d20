"""The tables that ``monitor`` writes."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from shadowcat.bank.bank import Bank
from shadowcat.evidence.discoveries import combined, discoveries, two_sided
from shadowcat.evidence.item_drift import Drift, best_shifts
from shadowcat.evidence.person_fit import PersonFit, centred
from shadowcat.evidence.response_speed import speed_fit
from shadowcat.evidence.window import Totals, Window
from shadowcat.simulation.answer_times import stamps
from shadowcat.simulation.recorded import Recorded
from shadowcat_solvers.compiled import Floats, Ints

# What a flag means, where its statistic is negative and where it is positive.
_REASONS = {
    "fit_z": ("unlikely scores", ""),
    "change_z": ("did worse later", "did better later"),
    "speed_z": ("slow", "quick"),
    "spread_z": ("even times", "uneven times"),
}


def items_table(
    bank: Bank, items: Ints, totals: Totals, drift: Drift, edges: Floats
) -> pd.DataFrame:
    counts, shift, change = totals.counts.sum(1), drift.overall, drift.change
    columns = {
        "item": bank.id_array[items],
        "count": counts,
        "observed": totals.observed.sum(1) / counts,
        "expected": totals.expected.sum(1) / counts,
        "z": shift.z,
        "flagged": drift.flagged,
        "p": drift.p,
        "shift": shift.value,
        "shift_se": shift.se,
        "difficulty_change": -shift.value / np.linalg.norm(bank.items.slopes[items], axis=1),
    }
    if len(edges):
        when = np.where(np.isnan(change.z), "", stamps(edges)[change.period])
        columns |= {"change_z": change.z, "changed": drift.changed, "change_time": when}
        columns |= {"shift_before": change.before, "shift_after": change.after}
    return pd.DataFrame(columns)


def periods_table(bank: Bank, items: Ints, totals: Totals, edges: Floats) -> pd.DataFrame:
    rows, periods = cells = np.nonzero(totals.counts[:, :-1])
    counts, shift = totals.counts[cells], best_shifts(totals.profiles[cells])
    columns = {
        "item": bank.id_array[items[rows]],
        "period": periods + 1,
        "start": stamps(edges)[periods],
        "count": counts,
        "observed": totals.observed[cells] / counts,
        "expected": totals.expected[cells] / counts,
        "z": shift.z,
        "shift": shift.value,
        "shift_se": shift.se,
    }
    return pd.DataFrame(columns)


def examinees_table(
    bank: Bank, answers: Recorded, window: Window, totals: Totals, drift: Drift, rate: float
) -> pd.DataFrame:
    """Examinees are judged on the items as they now are, so that an item's drift flags nobody."""
    fit, change, after = np.full((3, len(answers)), np.nan)
    for people in window.groups():
        own = PersonFit(bank.items, window.tests(people, drift.shifts)[0], totals.abilities[people])
        fit[people] = own.likelihood()
        if "position" in answers.columns:
            change[people], after[people] = own.change()
    fit = centred(fit, totals.abilities)
    found = {"fit_z": fit, "change_z": change}
    if "seconds" in answers.columns:
        found["speed_z"], found["spread_z"] = speed_fit(answers)
    z = np.array([*found.values()])
    each = np.vstack([ndtr(fit), two_sided(z[1:])])
    flagged = discoveries(p_values := combined(*each), rate)
    strongest = np.nan_to_num(each, nan=1).argmin(0)
    side = (z[strongest, np.arange(len(answers))] > 0).astype(int)
    reasons = np.array([_REASONS[name] for name in found], object)[strongest, side]
    columns = {"examinee": answers.labels, "count": answers.lengths, **found, "change_after": after}
    verdict = {"p": p_values, "flagged": flagged, "reason": np.where(flagged, reasons, "")}
    return pd.DataFrame(columns | verdict)
