"""Time to load and compile a large design from its files, and the memory of ``check --quick``.

python benchmarks/loading.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import heading, peak_megabytes, row, timed

import shadowcat as sc
from shadowcat.assembly.compiler import compile_blueprint
from shadowcat.bank.exports import attribute_frame


def write(folder: Path, n: int, rules: int) -> Path:
    """A tenth of the rules are crossed quotas on narrow skills, and the rest enemy sets."""
    rng = np.random.default_rng(0)
    bank = sc.generate_bank(n, graded=0.1, passages=n // 40)
    table = attribute_frame(bank.attributes).assign(SKILL=rng.integers(n // 40, size=n))
    table.to_csv(folder / "items.csv", index=False)
    rows = [("Number", "Item", "", 40, 40), ("Number", "Item", "TOPIC", 8, 12)]
    for k in range(rules - len(rows)):
        ids = ", ".join(f'"{id_}"' for id_ in rng.choice(bank.id_array, 3, replace=False))
        quota = "Number", "Item", f'SKILL == {k // 10} & FORMAT != "essay" & DEPTH >= 2', 0, 2
        rows.append(("Enemy", "Item", f"ID %in% c({ids})", "", "") if k % 10 else quota)
    pd.DataFrame(rows, columns=["TYPE", "WHAT", "CONDITION", "LB", "UB"]).to_csv(
        folder / "rules.csv", index=False
    )
    (folder / "design.toml").write_text('bank.items = "items.csv"\nblueprint.rules = "rules.csv"\n')
    return folder / "design.toml"


if __name__ == "__main__":
    heading("Items", "Rules", "Load and compile, s", "Peak MB")
    for n in (2_000, 20_000, 100_000):
        with tempfile.TemporaryDirectory() as name:
            path = write(Path(name), n, n // 4)
            seconds = timed(lambda p=path: compile_blueprint(sc.Design.load(p).blueprint))[1]
            row(
                f"{n:,}",
                f"{n // 4:,}",
                f"{seconds:.2f}",
                f"{peak_megabytes('check', '--quick', path):.0f}",
            )
