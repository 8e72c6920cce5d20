"""Exposure methods under a limit on rates, and the precision that a limit on overlap costs.

python benchmarks/exposure.py [methods] [overlap] [live]
"""

from collections import Counter

import numpy as np
from constraints import designs
from measure import heading, row, run_parts

import shadowcat as sc
from shadowcat.delivery.streams import drawn_abilities, drawn_scores
from shadowcat.exposure.overlap import overlap_of
from shadowcat.simulation.overlap_curves import USUAL_METHODS

EXAMINEES = 2000
BAYES = {"max_rate": 0.25, "max_rate_by_ability": 1, "max_overlap": 0.15}


def top_by_ability(result) -> list[float]:
    """Among people within 0.5 of -2, -1, 0, 1 and 2, by true ability."""
    people = result.examinees
    groups = np.repeat(
        people.filter(like="true_").mean(axis=1).round().to_numpy(), people["length"]
    )
    own = (result.responses[groups == centre] for centre in range(-2, 3))
    return [rows["item"].value_counts().max() / rows["examinee"].nunique() for rows in own]


def methods() -> None:
    heading(
        "Bank", "Control", "Top rate", "By ability", "Overlap", "RMS SE", "Valid", "ms per item"
    )
    pricing = {
        f"pricing, by ability {rate}": {"max_rate": 0.25, "max_rate_by_ability": rate}
        for rate in (0.4, 1)
    }
    for name, design in designs("bayes", "reading").items():
        usual = USUAL_METHODS[: None if name == "bayes" else 2]
        controls = {"none": {}} | {m: {"max_rate": 0.25, "method": m} for m in usual}
        for control, exposure in (controls | (pricing if name == "bayes" else {})).items():
            result = sc.simulate(design.varied({"exposure": exposure}), EXAMINEES, seed=11)
            figures = result.figures
            row(
                name,
                control,
                f"{figures['top_exposure']:.3f}",
                " ".join(f"{rate:.2f}" for rate in top_by_ability(result)),
                f"{figures['overlap']:.3f}",
                f"{figures['rms_se']:.3f}",
                f"{figures['valid_tests']:.0%}",
                f"{figures['ms_per_item']:.3f}",
            )


def overlap() -> None:
    """Each cell is the range over the seeds."""
    styles = {
        "overlap": ".4f",
        "rms_se": ".3f",
        "rmse": ".3f",
        "top_exposure": ".2f",
        "pool_use": ".0%",
        "valid_tests": ".0%",
    }
    heading("Bank", "Settings", "Overlap", "RMS SE", "RMSE", "Top rate", "Pool use", "Valid")
    for name, changes, seeds in [
        ("bayes", {"exposure": BAYES}, (0, 1, 2)),
        ("bayes", {"exposure": {"max_rate": 0.25, "max_overlap": 0.15}}, (0,)),
        ("bayes", {"exposure": BAYES | {"method": "randomesque"}}, (0,)),
        ("ela3", {"exposure": {"max_overlap": 0.127}}, (0, 1, 2)),
        ("ela3", {"exposure": {"max_overlap": 0.127}, "estimation": {"final": "mle"}}, (0, 1, 2)),
        ("reading", {"exposure": {"max_overlap": 0.149}}, (0,)),
        ("math8", {"exposure": {"max_overlap": 0.1}}, (0,)),
        ("naep", {"exposure": {"max_overlap": 0.2}}, (0,)),
    ]:
        for design in designs(name).values():
            runs = [sc.simulate(design.varied(changes), EXAMINEES, seed=s).figures for s in seeds]
            stated = ", ".join(f"{k} {v}" for own in changes.values() for k, v in own.items())
            ends = {key: [end(run[key] for run in runs) for end in (min, max)] for key in styles}
            cells = (dict.fromkeys(format(v, styles[key]) for v in ends[key]) for key in styles)
            row(name, stated, *map(" to ".join, cells))


def live() -> None:
    """Sessions on bayes, in waves whose examinees all start before any of them answers."""
    heading("At once", "Overlap", "RMS SE", "Top rate", "Valid")
    for design in designs("bayes").values():
        design = design.varied({"exposure": BAYES})
        places = {id_: place for place, id_ in enumerate(design.bank.ids)}
        abilities = drawn_abilities(design.population, EXAMINEES, 0)
        scores = list(drawn_scores(design.bank.items, abilities, 0, 0))
        for size in (1, 20, 200, EXAMINEES):
            engine, results = sc.Engine(design, seed=0), []
            for first in range(0, EXAMINEES, size):
                wave = [(engine.start(), own) for own in scores[first : first + size]]
                while not all(session.done for session, _ in wave):
                    for session, own in wave:
                        session.answer(item := session.next_item(), int(own[places[item]]))
                results += [session.result for session, _ in wave]
            uses = np.array([*Counter(item for r in results for item in r.responses).values()])
            row(
                size,
                f"{overlap_of(uses, EXAMINEES):.4f}",
                f"{np.sqrt(np.mean([np.square(r.se) for r in results])):.3f}",
                f"{uses.max() / EXAMINEES:.2f}",
                f"{np.mean([r.valid for r in results]):.0%}",
            )


if __name__ == "__main__":
    run_parts(methods, overlap, live)
