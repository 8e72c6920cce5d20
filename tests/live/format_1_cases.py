"""Designs whose sessions in sessions_format_1.json were saved by release 0.1.0."""

import numpy as np

import shadowcat as sc
from tests.support import small_bank

BANK = small_bank(
    a1=np.linspace(2.5, 0.5, 60),
    AREA=[*"w" * 15, *"xyz" * 15],
    PART=[2, 1] * 30,
    KEY=np.arange(60) % 7,
)
STEEP = [sc.Length(12), sc.Count('AREA == "w"', min="20%", max="30%")]
# For each: the rules, the settings, the arguments of `start`, and the items answered.
CASES = {
    "past its share": (STEEP, {}, {}, 9),
    "within its share": (STEEP, {}, {}, 2),
    "share under wdm": (STEEP, {"selection": {"method": "wdm"}}, {}, 9),
    "no test by inward shares": ([sc.Length(10), sc.Count(by="AREA", max="25%")], {}, {}, 3),
    "two orders": ([sc.Length(8), sc.Order("PART"), sc.Order("KEY")], {}, {}, 4),
    "personal": (
        [sc.Length(6), sc.Include(["I0"])],
        {"exposure": {"max_rate": 0.4}},
        {"prior_mean": 1.0, "avoid": ["I0", "I1"]},
        2,
    ),
}


def design_of(name):
    rules, settings, *_ = CASES[name]
    return sc.Design(BANK, rules, **settings)
