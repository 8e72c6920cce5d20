"""The examples and the docs' Python run as written."""

import re
import runpy
import shlex

import pytest
from typer.testing import CliRunner

from shadowcat.cli.main import app
from tests.support import ROOT, run_examples

PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_in_the_docs_runs(page, tmp_path, capsys):
    run_examples(page.read_text(), tmp_path)
    assert capsys.readouterr().out


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize(
    ("script", "arguments", "made"),
    [
        ("tight_blueprint.py", ["-n", "2"], "wpm/summary.json"),
        ("stop_rules.py", ["--banks", "1"], "ml-rules.png"),
    ],
)
def test_the_example_studies_run(script, arguments, made, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [script, "--out", str(tmp_path), *arguments])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert (tmp_path / made).exists()


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_anchors_lead_to_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (name or page.name)).read_text())
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_commands_in_the_docs_run(tmp_path, monkeypatch):
    """On few examinees. Those that need a server, a cluster or a plugin have their own tests."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = [
        line
        for line in re.findall(r"(?<!`)\.venv/bin/shadowcat (.*)", text)
        if not re.search("serve|cluster|plugin", line)
    ]
    assert len(lines) >= 8
    for line in lines:
        arguments = shlex.split(re.sub(r"-n \d+", "-n 10", line), comments=True)
        quick = ["--set", "forms.rounds=0"] * (arguments[0] == "assemble")
        assert CliRunner().invoke(app, arguments + quick).exit_code == 0, line
