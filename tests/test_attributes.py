"""An id finds its item whatever spaces it is spelt with."""

import base64
import json

import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.attributes import IdIndex
from tests.support import ROOT, small_bank

SPELLINGS = ["Q {}", "Q\u00a0{}", "Q\u202f{}", "\u200bQ {}\u00a0"]


@pytest.fixture(params=["table", "pack of format 1"])
def design(request, tmp_path):
    if request.param == "table":
        return sc.Design(small_bank(id=[f"Q\u00a0{k}" for k in range(12)]), [sc.Length(4)])
    stored = json.loads((ROOT / "tests" / "design" / "packs_format_1.json").read_text())
    (tmp_path / "p").write_bytes(base64.b64decode(stored["odd ids"]["pack"]))
    return sc.Design.load(tmp_path / "p")


def given(session, spelling):
    while not session.done:
        session.answer(spelling.format(session.next_item()[2:]), 1)
    return {int(id_[2:]) for id_ in session.result.responses}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_live_tests_and_rules(design, spelling):
    ids, engine = list(map(spelling.format, range(12))), sc.Engine(design)
    assert given(engine.start(avoid=ids[4:]), spelling) == {0, 1, 2, 3}
    assert given(engine.start(pool=";".join(ids[8:])), spelling) == {8, 9, 10, 11}
    listed = sc.Design(design.bank, [sc.Length(4), sc.Include(ids[2:6])])
    assert given(sc.Engine(listed).start(), spelling) == {2, 3, 4, 5}
    assert design.bank.places(ids).tolist() == list(range(12))
    session = engine.start()
    first = int(session.next_item()[2:])
    engine.withdraw(ids[first])
    session.answer(ids[first], 1)
    assert first not in given(session, spelling)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_tables_of_responses(design, spelling):
    exact = pd.DataFrame({"examinee": "a", "item": design.bank.ids[:3], "score": [1, 0, 1]})
    spelt = exact.assign(item=list(map(spelling.format, range(3))))
    with pytest.raises(sc.InputError, match="no item"):
        sc.score(design, exact.assign(item=["Q0", "Q1", "Q2"]))
    assert sc.score(design, spelt).equals(sc.score(design, exact))


def test_ids_that_differ_only_in_their_spaces_must_be_exact():
    index = IdIndex(["a b", "a\u00a0b"])
    assert [index.get(id_) for id_ in ("a b", "a\u00a0b", "a\u202fb")] == [0, 1, None]
