import numpy as np
import pytest

import shadowcat as sc
from tests.blueprints import numbers
from tests.support import delivered, small_bank

BANK = small_bank(a1=np.repeat([2, 0.5], 40), AREA=["steep"] * 40 + ["flat"] * 40)


@pytest.mark.parametrize(
    ("length", "low", "high", "counts"),
    [
        (12, "20%", "30%", [3]),
        (10, None, "25%", [0, 1, 2]),
        (10, "25%", None, [3, 4, 5, 6, 7, 8, 9, 10]),
        (30, "25%", "25%", [7, 8]),
        (10, "21%", "29%", [2, 3]),
        (8, "25%", "25%", [2]),
        (10, 1, "25%", [1, 2]),
        (6, "33.3333333333333%", "33.3333333333333%", [2]),
    ],
)
def test_shares_round_inward_unless_no_whole_number_lies_between(length, low, high, counts):
    design = sc.Design(BANK, [sc.Length(length), sc.Count('AREA == "steep"', min=low, max=high)])
    tests = {n: BANK.ids[:n] + BANK.ids[40 : 40 + length - n] for n in range(length + 1)}
    assert [n for n, test in tests.items() if not sc.audit(design, test)] == counts
    for method in ("shadow", "wdm", "mpi"):
        for test in delivered(sc.simulate(design.varied({"selection.method": method}), 3)):
            assert sum(i < 40 for i in numbers(test)) in counts


def test_the_mend_of_a_share_is_feasible():
    bank = small_bank(AREA=[*"wxyz"] * 20)

    def checked(low, high):
        rules = [sc.Length(30), sc.Count(by="AREA", min=low, max=high), sc.Include(bank.ids[:36:4])]
        return sc.check(sc.Design(bank, rules), quick=True)

    (change,) = checked("25%", "25%").mend
    assert checked(change.lower or "25%", change.upper or "25%").feasible
