"""Orders for item writers beside their bounds, and a plan's time beside a simulation's.

python benchmarks/planning.py [BANK ...]
"""

import sys
import warnings

from measure import default_designs, heading, row, timed

import shadowcat as sc

AIMS = {
    "ela5": [{"exposure.max_rate": 0.25}],
    "math8": [{"exposure.max_rate": 0.1}],
    "ela3": [{"exposure.max_rate": 0.1}, {"exposure.max_overlap": 0.075}],
    "ela11": [{"exposure.max_rate": 0.07}],
    "math4": [{"exposure.max_rate": 0.07}, {"plan.max_se": 0.28, "plan.at": [-3, 0, 1.5]}],
    "bayes": [{"exposure.max_rate": 0.08}],
    "fatigue": [{"exposure.max_rate": 0.1}],
    "mars": [{"exposure.max_rate": 0.04}],
    "naep": [{"exposure.max_rate": 0.25}, {"plan.max_se": 0.4}],
    "reading": [{"exposure.max_rate": 0.1}],
    "science": [{"exposure.max_rate": 0.25}],
    "generated": [{"exposure.max_rate": 0.1}],
}
EXAMINEES = {"ela11": 200}  # Under a tight limit, its simulations take minutes.

if __name__ == "__main__":
    warnings.simplefilter("ignore", sc.DesignWarning)
    heading("Bank", "Aim", "Bound", "Order", "Proven", "Seconds", "In simulations")
    paths = {path.parent.name: path for path in default_designs()}
    for name in sys.argv[1:] or [name for name in AIMS if name in paths]:
        design, n = sc.Design.load(paths[name]), EXAMINEES.get(name, 1000)
        sc.simulate(design.varied({"exposure.max_rate": 1}), 2)  # Loads the kernels.
        _, unit = timed(lambda d=design, n=n: sc.simulate(d, n))
        for aims in AIMS[name]:
            plan, seconds = timed(lambda d=design, a=aims, n=n: sc.plan(d, a, n=n))
            aim = ", ".join(f"`{key.partition('.')[2]}` {value}" for key, value in aims.items())
            proven = "yes" if plan.proven else "no"
            row(
                name, aim, plan.bound, plan.count, proven, f"{seconds:.0f}", f"{seconds / unit:.1f}"
            )
