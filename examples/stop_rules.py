"""Repeats the study of Gilavert and Freire (2021) for one class of generated banks.

python examples/stop_rules.py --out DIR [--difficulty peak] [--shift 1] [--banks 500] [--workers 2]
"""

import argparse
from pathlib import Path

import pandas as pd

import shadowcat as sc
from shadowcat.report.canvas import lines

CRITERIA = ["d", "kl", "kl-likelihood", "kl-posterior", "mlwi", "mpwi"]
RULES = ["fixed", "se", "variance", "variance_of_variances", "information", "change"]
ESTIMATORS = {"eap": "eap", "ml": "mle-step"}


def designs(banks: list[sc.Bank], estimator: str, criterion: str) -> list[sc.Design]:
    settings = {
        "selection": {"method": "unconstrained", "criterion": criterion},
        "estimation": {
            "interim": ESTIMATORS[estimator],
            "final": "eap" if estimator == "eap" else "mle",
        },
        "stop": {"change_steps": 1},
    }
    return [sc.Design(bank, [sc.Length(min=10, max=50)], **settings) for bank in banks]


def study(out: Path, difficulty: str, shift: float, banks: int, workers: int) -> None:
    drawn = [
        sc.generate_bank(100, difficulty=difficulty, shift=shift, seed=k) for k in range(banks)
    ]
    for estimator in ESTIMATORS:
        results = {
            criterion: sc.tradeoff(
                designs(drawn, estimator, criterion),
                50,
                rules=[*RULES, "reduction"] if criterion == "d" else ["fixed"],
                workers=workers,
                out=out / estimator if criterion == "d" else None,
            )
            for criterion in CRITERIA
        }
        fixed = pd.DataFrame(
            {
                name: r.table.query("rule == 'fixed'").set_index("threshold")["rmse"]
                for name, r in results.items()
            }
        )
        gaps = {name: (fixed.index, fixed[name] - fixed["d"]) for name in fixed}
        lines(gaps, "Length", f"RMSE less that of d ({estimator})").savefig(
            out / f"{estimator}-criteria.png", dpi=110
        )
        results["d"].plot("rmse_less_fixed").savefig(out / f"{estimator}-rules.png", dpi=110)

        table = results["d"].table
        nearest = (table["mean_length"] - 30).abs().groupby(table["rule"], sort=False).idxmin()
        print(f"\n{estimator}: RMSE at fixed lengths\n{fixed.loc[[10, 20, 30, 50]].round(4)}")
        print(table.loc[nearest].drop(columns="key").round(4).to_string(index=False), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--difficulty", choices=["uniform", "normal", "peak"], default="peak")
    parser.add_argument("--shift", type=float, default=1)
    parser.add_argument("--banks", type=int, default=500)
    parser.add_argument("--workers", type=int, default=1)
    study(**vars(parser.parse_args()))
