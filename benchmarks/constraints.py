"""The heuristics' settings, refresh policies, variable length, and check.

python benchmarks/constraints.py [heuristics] [refresh] [passages] [explanations]
"""

import numpy as np
from measure import default_designs, heading, row, run_parts, timed

import shadowcat as sc


def designs(*names: str) -> dict[str, sc.Design]:
    paths = [path for path in default_designs() if not names or path.parent.name in names]
    return {path.parent.name: sc.Design.load(path) for path in paths}


def heuristics() -> None:
    names = "bayes", "fatigue", "mars", "naep", "reading", "science", "severe", "generated"
    chosen = designs(*names)
    heading("Violations per test / RMS SE", *chosen)
    for selection in [
        {"method": "shadow"},
        *({"method": "wdm", "information_weight": weight} for weight in (0.25, 1, 4)),
        *(
            {"method": "mpi", "form": form}
            for form in ("one-phase", "two-phase", "multidimensional")
        ),
        *({"method": "wpm", "information_weight": weight} for weight in (0.25, 1, 4)),
        {"method": "proportional"},
        {"method": "unconstrained"},
    ]:
        cells = []
        for name, design in chosen.items():
            n = 20 if (name, selection["method"]) == ("severe", "shadow") else 300
            figures = sc.simulate(design.varied({"selection": selection}), n).figures
            cells.append(f"{figures['violations']:.2f} / {figures['rms_se']:.3f}")
        row(" ".join(map(str, selection.values())), *cells)


def refresh() -> None:
    chosen = designs("science", "reading")
    heading("Solves per test / RMS SE / ms per item", *chosen)
    for selection in [
        *({"refresh": when} for when in ("always", "change", "passages", 5, "never")),
        {"refresh": 10, "stages": True},
    ]:
        results = [sc.simulate(d.varied({"selection": selection}), 500) for d in chosen.values()]
        cells = [
            f"{sum(r.solves.values()) / 500:.1f} / {r.figures['rms_se']:.3f} / "
            f"{r.figures['ms_per_item']:.3f}"
            for r in results
        ]
        row(f"{selection['refresh']}{', in stages' * ('stages' in selection)}", *cells)


def passages() -> None:
    """How often a test of variable length has no item left to give, short of its target."""
    heading("Items", "Rules", "Target SE", "Exhausted", "Mean length", "RMS SE", "Valid")
    six, five = sc.Count(of="passages", min=6, max=6), sc.Count(of="passages", max=5)
    quotas = [sc.Count(by="CONTENT", min=12, max=18), sc.Count(by="SUBCONTENT", min=1, max=4)]
    order = [sc.Count(by="CONTENT", min=8, max=18), sc.Order("CONTENT", of="passages")]
    for reading in designs("reading").values():
        for name, least, most, error, rules in [
            ("6 passages", 24, 36, 0.3, [six]),
            ("6 passages", 24, 36, 0.26, [six]),
            ("6 passages, and quotas", 24, 36, 0.28, [six, *quotas]),
            ("Up to 5 passages", 15, 30, 0.3, [five]),
            ("Quotas, and passages in order", 16, 36, 0.32, order),
        ]:
            blueprint = [sc.Length(min=least, max=most), sc.PerPassage(min=4, max=6), *rules]
            design = sc.Design(reading.bank, blueprint, stop={"max_se": error})
            figures = sc.simulate(design, 300, seed=11).figures
            row(
                f"{least} to {most}",
                name,
                error,
                f"{figures['exhausted']:.1%}",
                f"{figures['mean_length']:.1f}",
                f"{figures['rms_se']:.3f}",
                f"{figures['valid_tests']:.0%}",
            )


def tightened(design: sc.Design, rng: np.random.Generator) -> sc.Design:
    """With quotas on random crossings of two others added, until no test is left."""
    rules = list(design.blueprint.rules)
    quotas = [r for r in rules if isinstance(r, sc.Count) and r.where and r.of == "items"]
    while sc.check(design, quick=True).feasible:
        first, second = rng.choice(len(quotas), 2, replace=False)
        one, other = quotas[first], quotas[second]
        crossed = sc.Count(f"({one.where}) & ({other.where})", min=min(one.max, other.max))
        try:
            design = sc.Design(design.bank, [*design.blueprint.rules, crossed])
        except (sc.InputError, sc.InfeasibleError):  # Too plain a fault to need a search.
            continue
    return design


def explanations() -> None:
    heading("Bank", "Full check, s", "Lowest exposure", "Explanations", "Their rules", "Slowest, s")
    for name, design in designs().items():
        found, seconds = timed(lambda d=design: sc.check(d))
        broken = (
            [tightened(design, np.random.default_rng(seed)) for seed in range(5)]
            if name in ("science", "severe")
            else []
        )
        runs = [timed(lambda d=d: sc.check(d)) for d in broken]
        sizes = " ".join(str(len(result.conflict)) for result, _ in runs) or "-"
        slowest = f"{max(s for _, s in runs):.1f}" if runs else "-"
        lowest = f"{found.lowest_exposure:g} to {found.reached_exposure:g}"
        row(name, f"{seconds:.1f}", lowest, len(runs), sizes, slowest)


if __name__ == "__main__":
    run_parts(heuristics, refresh, passages, explanations)
