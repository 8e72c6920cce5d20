"""The command's files: the enlarged design can be simulated, and never given live."""

import re
import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

import shadowcat as sc
from shadowcat.cli.main import app
from shadowcat.service.operator import Operator
from shadowcat.service.upload_check import checked
from tests.support import ROOT, small_bank


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A design that asks for more items of <z> than its bank has, and its plan in out/."""
    folder = tmp_path_factory.mktemp("plan")
    rows = [f"{i},2PL,1.{i},0.{i}5,{'<z>' if i > 7 else 'x'},note" for i in range(10)]
    (folder / "items.csv").write_text("\n".join(["ID,MODEL,PAR1,PAR2,AREA,KEY", *rows]))
    (folder / "rules.csv").write_text(
        'TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,5,5\nNumber,Item,"AREA == ""<z>""",3,3\n'
    )
    (folder / "design.toml").write_text(
        '[bank]\nitems = "items.csv"\n[blueprint]\nrules = "rules.csv"\n[prior]\nmean = [0.5]\n'
    )
    result = run("plan", folder / "design.toml", "--out", folder / "out", "-n", 20)
    assert result.exit_code == 0, result.output
    assert "Write 1 item. The lower bound, by linear relaxation, is 1 item." in result.stdout
    assert "rule costs" in result.stderr
    return folder


def test_the_written_design_is_the_one_that_was_simulated(folder):
    table = pd.read_csv(folder / "out" / "to_write.csv")
    assert list(table.columns) == ["count", "AREA", "difficulty", "slope", "passage", "rules"]
    written = sc.Design.load(folder / "out" / "design.toml")
    assert written.fingerprint == sc.plan(folder / "design.toml", n=2).design.fingerprint
    assert sc.mdiff(written.bank).loc["NEW-1", 1] == pytest.approx(table["difficulty"][0])
    assert sc.simulate(written, 5).figures["valid_tests"] == 1
    report = (folder / "out" / "report.html").read_text()
    assert "&lt;z&gt;" in report
    assert "<z>" not in report


def test_placeholders_are_never_given_live(folder, tmp_path):
    design = sc.Design.load(folder / "out" / "design.toml")
    data = sc.pack(design, tmp_path / "pack")
    operator = Operator(f"sqlite:///{tmp_path}/service.db")
    for attempt in (
        lambda: sc.Engine(design),
        lambda: sc.Engine(sc.Design.load(tmp_path / "pack")),
        lambda: operator.publish(design, "test"),
        lambda: checked(data, []),
    ):
        with pytest.raises(sc.InputError, match="NEW-1 are placeholders"):
            attempt()


def test_an_item_that_has_been_written_can_be_given():
    design = sc.Design(small_bank(SHADOWCAT_PLACEHOLDER=[0, None, "no"]), [sc.Length(3)])
    assert sc.Engine(design).start().next_item() in design.bank.ids


def test_the_plan_never_replaces_the_design_or_anothers_files(folder, tmp_path):
    before = (folder / "items.csv").read_bytes()
    result = run("plan", folder / "design.toml", "--out", folder, "--overwrite")
    assert (result.exit_code, (folder / "items.csv").read_bytes()) == (2, before)
    (tmp_path / "design.toml").write_text("mine")
    assert run("plan", folder / "design.toml", "--out", tmp_path).exit_code == 2
    assert (tmp_path / "design.toml").read_text() == "mine"


def test_rules_from_python_are_saved_in_a_pack_that_can_be_planned_again(tmp_path):
    sc.plan((small_bank(3), [sc.Length(4)]), n=2).save(tmp_path)
    again = sc.plan(tmp_path / "design.pack", {"exposure.max_rate": 0.9}, n=20)
    assert list(again.design.bank.ids[3:]) == ["NEW-1", "NEW-2"]
    with pytest.raises(sc.InputError, match="NEW-1, NEW-2 are placeholders"):
        sc.Engine(again.design)


def test_the_aims_of_a_plan_leave_the_fingerprint_alone():
    design = sc.Design(small_bank(5), [sc.Length(2)])
    assert design.varied({"plan.max_se": 0.5, "plan.at": [0]}).fingerprint == design.fingerprint
    with pytest.raises(sc.InputError, match="at needs max_se"):
        sc.plan(design, {"plan.at": [0]})


def test_the_page_shows_what_its_commands_print(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "planning.md").read_text()
    new, check, plan = re.findall(r"(?m)^shadowcat (.*)", page)[:3]
    assert run(*shlex.split(new)).exit_code == 0
    refusal = run(*shlex.split(check)).stderr.splitlines()
    assert len(refusal) > 5
    assert all(line in page for line in refusal)
    bound = re.search(r"The lower bound.*", run(*shlex.split(plan), "-n", 40).stdout)
    assert bound[0] in page


def test_a_plan_is_proven_by_valid_tests_and_enough_of_them():
    bank = small_bank(AREA=[*"xxxxxxxxxxxxxxxxxxyy"])
    rules = [sc.Length(2), sc.Count('AREA == "y"', min=1, id="some y")]
    changes = {"exposure.max_rate": 0.25, "selection.method": "unconstrained"}
    plan = sc.plan((bank, rules), n=2, overrides=changes)
    assert (plan.facts["examinees"], plan.facts["valid_tests"]) == (40, 1)
    assert set(plan.to_write["rules"]) == {"some y"}
    with pytest.raises(sc.InputError, match="is it a scale score"):
        sc.plan((bank, rules), overrides={"plan": {"max_se": 0.5, "at": [200]}})
