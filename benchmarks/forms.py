"""Form assembly under default settings; for the first bank, beside HiGHS on the plain model.

python benchmarks/forms.py
"""

import numpy as np
from measure import default_designs, heading, row, timed
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import shadowcat as sc
from shadowcat.assembly.compiler import compile_blueprint

FORMS = {"bayes": [4], "reading": [2, 7], "severe": [10], "generated": [2]}


def plain(design: sc.Design, count: int, gap: float) -> float:
    """A copy of the blueprint for each form, and one column for the lowest information."""
    compiled = compile_blueprint(design.blueprint)
    round_, each = compiled.round(), sparse.eye_array(count)
    information = np.array([sc.item_information(design.bank, t) for t in (-1, 0, 1)])

    def rows(matrix, lower, upper, last=0):
        return LinearConstraint(
            sparse.hstack([matrix, np.full((matrix.shape[0], 1), last)]), lower, upper
        )

    size = count * len(round_.upper)
    result = milp(
        np.append(np.zeros(size), -1),
        integrality=np.append(np.ones(size), 0),
        bounds=Bounds(0, np.append(np.tile(round_.upper, count), np.inf)),
        constraints=[
            rows(
                sparse.kron(each, compiled.program.matrix),
                np.tile(round_.row_lower, count),
                np.tile(round_.row_upper, count),
            ),
            rows(sparse.kron(np.ones((1, count)), sparse.eye_array(len(round_.upper))), 0, 1),
            rows(sparse.kron(each, information), 0, np.inf, -1),
        ],
        options={"mip_rel_gap": gap},
    )
    return -result.fun


if __name__ == "__main__":
    heading("Bank", "Forms", "Engine", "Lowest information", "Bound", "Gap", "Seconds")
    for path in default_designs():
        for count in FORMS.get(name := path.parent.name, []):
            design = sc.Design.load(path)
            sc.check(design, quick=True)  # Loads the kernels.
            result, seconds = timed(lambda d=design, n=count: sc.assemble(d, n))
            assert not result.tables["form_rules"]["miss"].any()
            runs = [("shadowcat", min(result.facts["worths"]), seconds)]
            bound = result.facts["bound"]
            if name == "bayes":
                runs.append(
                    ("HiGHS, to a gap of 1%", *timed(lambda d=design, n=count: plain(d, n, 0.01)))
                )
            for engine, lowest, seconds in runs:
                row(
                    name,
                    count,
                    engine,
                    f"{lowest:.3f}",
                    f"{bound:.3f}",
                    f"{1 - lowest / bound:.2%}",
                    f"{seconds:.1f}",
                )
