"""What each selection method costs on the operational pools, with and without an exposure limit.

python benchmarks/methods.py [unlimited] [limited]
"""

from measure import SHARED, heading, row, run_parts

import shadowcat as sc

EXAMINEES = 300
METHODS = ["shadow", "wdm", "mpi", "wpm"]
POOLS = ["ela3", "ela5", "ela11", "math4", "math8"]
FIGURES = {
    "valid_tests": ("Valid", ".1%"),
    "violations": ("Rules broken", ".2f"),
    "rms_se": ("RMS SE", ".3f"),
    "top_exposure": ("Top rate", ".2f"),
    "overlap": ("Overlap", ".2f"),
    "pool_use": ("Pool use", ".0%"),
    "ms_per_item": ("ms per item", ".2f"),
}


def table(pools: list[str], changes: dict[str, float]) -> None:
    heading("Pool", "Method", *(title for title, _ in FIGURES.values()))
    for pool in pools:
        path = SHARED / "banks" / pool / "design.toml"
        design = sc.Design.load(path, changes)
        for method in METHODS:
            found = sc.simulate(design.varied({"selection.method": method}), EXAMINEES).figures
            cells = (format(found[figure], spec) for figure, (_, spec) in FIGURES.items())
            row(pool, f"`{method}`", *cells)


def unlimited() -> None:
    table(POOLS, {})


def limited() -> None:
    # No mix of ela5's valid tests keeps every item under 2/3.
    table([pool for pool in POOLS if pool != "ela5"], {"exposure.max_rate": 0.25})


if __name__ == "__main__":
    run_parts(unlimited, limited)
