"""Compares the selection methods on a generated bank under crossed, tight rules.

python examples/tight_blueprint.py --out DIR [-n 500]
"""

import argparse

import shadowcat as sc


def design() -> sc.Design:
    bank = sc.generate_bank(900, dimensions=3, graded=0.12, passages=40, enemies=0.5, seed=1)
    rules = [
        sc.Length(36),
        sc.Count(of="passages", min=3, max=3),
        sc.PerPassage(min=4, max=6),
        sc.Count(by="AREA", min=12, max=12),
        sc.Count(by="DEPTH", min=11, max=13),
        sc.Sum("SECONDS", min=2350, max=2450),
        sc.Enemies(by="FAMILY"),
    ]
    for area in (1, 2, 3):
        rules += [
            sc.Count(f"AREA == {area}", by="TOPIC", min=3, max=3),
            sc.Count(f"AREA == {area}", by="DEPTH", min=3, max=5),
            sc.Count(f'AREA == {area} & FORMAT != "essay"', by="FORMAT", min=3, max=4),
            sc.Count(f'AREA == {area} & FORMAT == "essay"', min=1, max=1),
        ]
    rules += [sc.Count(f"TOPIC == {topic}", by="DEPTH", min=2, max=4) for topic in (1, 2, 3, 4)]
    return sc.Design(
        bank, rules, prior={"covariance": [[1, 0.6, 0.6], [0.6, 1, 0.6], [0.6, 0.6, 1]]}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("-n", type=int, default=500)
    args = parser.parse_args()
    study = sc.compare(
        design(), args.n, methods=["shadow", "wdm", "mpi", "wpm", "unconstrained"], out=args.out
    )
    shown = ["valid_tests", "violations", "rmse", "overlap", "pool_use", "ms_per_item", "ms_99th"]
    print(study.summary()[shown].round(3).to_string())
    print(study.differences().query("figure == 'rmse'").round(3).to_string(index=False))
