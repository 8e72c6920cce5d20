"""The examples and the docs' Python run as written."""

import re
import runpy

import pytest

from tests.support import EXAMPLE, ROOT

PAGES = [
    page
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    if "```python" in page.read_text()
]


def test_the_generated_example_is_what_its_script_writes(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "generate.py"))["generate"](tmp_path)
    for name in ("items.csv", "attributes.csv", "passages.csv"):
        assert (tmp_path / name).read_text() == EXAMPLE.with_name(name).read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_in_the_docs_runs(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page.read_text())), {})
    assert capsys.readouterr().out


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize(
    ("script", "arguments", "made"),
    [
        ("severe.py", ["-n", "2"], "wpm/summary.json"),
        ("stop_rules.py", ["--banks", "1"], "ml-rules.png"),
    ],
)
def test_the_example_studies_run(script, arguments, made, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [script, "--out", str(tmp_path), *arguments])
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert (tmp_path / made).exists()
