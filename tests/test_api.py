"""The API reference is current and whole, and the docstrings behind it explain everything."""

import re
from collections.abc import Mapping

import pytest

import shadowcat as sc
from docs import make_api

ENTRIES = [entry for job in make_api.JOBS for entry in make_api.entries(job)]


def unexplained(entry):
    """What its docstring should explain and does not."""
    explained = {
        name
        for title in ("Parameters", "Attributes")
        for names, words in entry.sections.get(title, {}).items()
        for name in re.findall(r"\w+", names.partition(":")[0])
        if words
    }
    missing = [name for name in entry.arguments if name not in explained]
    returned = entry.sections.get("Returns") or entry.sections.get("Yields") or {}
    if entry.returns and not any(returned.values()):
        missing.append("what it returns")
    return missing if entry.text else ["what it is", *missing]


def scaled(values, *, low=0, high=1, clip=False) -> Mapping[str, float]:
    """Rescale ``values``.

    Parameters
    ----------
    low, high
        The ends of
        the scale.

        Both count.
    clip

    References
    ----------
    None.
    """


def test_the_reference_is_current():
    page = make_api.PAGE.read_text(encoding="utf-8")
    assert page == make_api.reference(), "to renew it: python docs/make_api.py"
    assert not re.search(r" at 0x|np\.float|numpy\.ndarray\[", page), "these differ between runs"


def test_the_reference_has_every_public_name():
    assert sorted(entry.name for entry in ENTRIES if entry.module == "shadowcat") == sc.__all__


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_the_docstring_explains_each_argument_and_the_result(entry):
    assert unexplained(entry) == []


def test_a_docstring_becomes_markdown_and_its_gaps_are_found(monkeypatch):
    monkeypatch.setattr(sc, "scaled", scaled, raising=False)
    monkeypatch.setitem(make_api.JOBS, "Example", "scaled")
    (entry,) = make_api.entries("Example")
    assert unexplained(entry) == ["values", "clip", "what it returns"]
    assert make_api.markdown(entry).split("\n\n") == [
        "### `scaled`",
        "```text\nscaled(values, *, low=0, high=1, clip=False) -> Mapping[str, float]\n```",
        "Rescale `values`.",
        "**Parameters**",
        "- `low, high`: The ends of the scale. Both count.\n- `clip`: ",
        "**References**",
        "None.",
    ]
