"""CPU time per item beside R's TestDesign, where that is installed, and beside catsim.

python benchmarks/peers.py [testdesign] [catsim]
"""

import shutil
import subprocess
from pathlib import Path

import numpy as np
from measure import default_designs, heading, row, run_parts, timed

import shadowcat as sc

PATIENCE = 120  # Seconds, for three tests at the least.


def ours(design: sc.Design) -> float:
    sc.simulate(design, 3)
    responses, seconds = timed(lambda: sc.simulate(design, 1000, seed=1).responses)
    return 1000 * seconds / len(responses)


def testdesign() -> None:
    probe = ["Rscript", "-e", "library(TestDesign)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        print("R's TestDesign is not installed.")
        return
    heading("Bank", "shadowcat, ms per item", "TestDesign", "Its solver", "Factor")
    for path in default_designs():
        design = sc.Design.load(path)
        if "MODEL" in design.bank.origin.parameters:  # It reads only its own layout.
            bank = design.files["bank"]
            names = (
                bank["items"],
                bank["attributes"],
                design.files["blueprint"]["rules"],
                bank.get("passages"),
            )
            script = Path(__file__).with_name("testdesign.R")
            command = ["Rscript", script, *(path.parent / name for name in names if name)]
            try:
                done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
                failure = "fails" if done.returncode else None
            except subprocess.TimeoutExpired:
                failure = f"not done in {PATIENCE} s"
            own = ours(design)
            if failure:
                row(path.parent.name, f"{own:.3f}", failure, "-", "-")
                continue
            solver, theirs = done.stdout.split()[-2:]
            factor = float(theirs) / own
            row(path.parent.name, f"{own:.3f}", f"{float(theirs):.1f}", solver, f"{factor:.0f}")


def catsim() -> None:
    """Maximum information, maximum likelihood and 30 items in both."""
    from catsim import ItemBank
    from catsim.estimation import NumericalSearchEstimator
    from catsim.initialization import FixedPointInitializer
    from catsim.selection import MaxInfoSelector
    from catsim.simulation import Simulator
    from catsim.stopping import TestLengthStopper

    heading("Items", "shadowcat, ms per item", "catsim", "Factor")
    for n in (100, 1000, 20_000):
        bank = sc.generate_bank(n, seed=n)
        items = ItemBank(np.c_[sc.mdisc(bank), sc.mdiff(bank), bank.items.asymptotes])
        parts = (
            FixedPointInitializer(0),
            MaxInfoSelector(),
            NumericalSearchEstimator(),
            TestLengthStopper(max_items=30),
        )
        Simulator(items, 2).simulate(*parts)
        theirs = 1000 * timed(lambda i=items, p=parts: Simulator(i, 100).simulate(*p))[1] / 3000
        settings = {
            "selection": {"method": "unconstrained"},
            "estimation": {"interim": "mle", "final": "mle"},
        }
        own = ours(sc.Design(bank, [sc.Length(30)], **settings))
        row(f"{n:,}", f"{own:.3f}", f"{theirs:.2f}", f"{theirs / own:.1f}")


if __name__ == "__main__":
    run_parts(testdesign, catsim)
