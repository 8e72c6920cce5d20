"""What differs on Windows and macOS, as far as it can be set up here."""

import subprocess
import sys
import tempfile

import numpy as np
import pulp
import pytest
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from shadowcat.formats.folders import variant_folder
from shadowcat_solvers import Limits, ProgramBuilder, Solution, SolverError, Stop, open_solver
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound
from shadowcat_solvers.or_tools import Scip


def best_pair(engine):
    builder = ProgramBuilder()
    builder.add_row("pair", builder.add_columns(4), 1, 2, 2)
    program = builder.build()
    answer = open_solver(engine, program).solve(program.round([4, 1, 3, 2]), Limits())
    return answer.engine, answer.point.columns.tolist()


def test_any_id_can_be_printed_in_a_windows_code_page(tmp_path):
    design = sc.new(tmp_path / "θ")
    with design.with_name("rules.csv").open("a", encoding="utf-8") as rules:
        rules.write("数学é,Number,Item,DEPTH == 3,1,,,\n")
    result = CliRunner(charset="cp1252").invoke(app, ["check", "--quick", str(design)])
    assert result.exit_code == 0
    assert "\\u6570\\u5b66é" in result.stdout


def test_cbc_works_in_a_temporary_folder_with_a_space_and_an_accent(tmp_path, monkeypatch):
    (folder := tmp_path / "José María").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert best_pair("cbc") == ("cbc", [0, 2])
    assert not list(folder.iterdir())


def test_auto_needs_no_cbc(tmp_path, monkeypatch):
    def fail(*_):
        raise SolverError("scip failed")

    monkeypatch.setattr(pulp.PULP_CBC_CMD, "pulp_cbc_path", str(tmp_path / "absent"))
    monkeypatch.setattr(
        BranchAndBound, "solve", lambda *_: Solution(Stop.LIMIT, None, np.inf, "warm")
    )
    assert best_pair("auto") == ("scip", [0, 2])
    monkeypatch.setattr(Scip, "run", fail)
    assert best_pair("auto") == ("cp-sat", [0, 2])
    with pytest.raises(SolverError, match="cbc cannot run here"):
        best_pair("cbc")


def test_the_clash_with_highspy_is_named():
    script = (
        "import sys, shadowcat_solvers as s;"
        "sys.modules.update({'highspy': sys, 'ortools.linear_solver': None});"
        "s.open_solver('scip', s.ProgramBuilder().build())"
    )
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "SolverError" in errors.splitlines()[-1]
    assert "Uninstall highspy" in errors.splitlines()[-1]


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("wdm", "wdm"),
        ("console", "console"),
        ("CON", "_CON"),
        ("aux.csv", "_aux.csv"),
        ("com1", "_com1"),
        ("Summary.json", "Summary.json_"),
        ("x" * 199 + ".5", "x" * 199),
        ("数" * 100, "数" * 66),
    ],
)
def test_a_variants_folder_has_a_name_that_every_system_allows(label, name):
    assert variant_folder(label) == name
