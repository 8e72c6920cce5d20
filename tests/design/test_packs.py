import base64
import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import shadowcat as sc
from shadowcat.design.format_1 import format_1_design
from shadowcat.design.packing import holds
from tests.design.format_1_packs import CASES, meaning, write_design
from tests.support import EXAMPLE, ROOT, small_bank

STORED = json.loads(Path(__file__).with_name("packs_format_1.json").read_text())


def opened(data, tmp_path):
    (tmp_path / "p").write_bytes(data)
    return sc.Design.load(tmp_path / "p")


def old_design(name, tmp_path):
    return opened(base64.b64decode(STORED[name]["pack"]), tmp_path)


def test_a_design_stated_in_python_packs_whole(tmp_path):
    bank = small_bank(K=range(30), E=["I5"] + [""] * 29)
    rules = [
        sc.Length(min=3, max=6),
        sc.Count(pd.Series([k < 9 for k in range(30)], bank.ids), min="30%", soft=True, weight=2),
        sc.Mean("K", max=20),
        sc.Enemies(listed="E"),
    ]
    (tmp_path / "sh.csv").write_text(
        "of,id,chance\n" + "".join(f"item,I{k},0.5\n" for k in range(30))
    )
    exposure = {"method": "sympson-hetter", "parameters": str(tmp_path / "sh.csv")}
    design = sc.Design(bank, rules, exposure=exposure, field_test={"where": ["I29"]})
    sc.pack(design, tmp_path / "p")
    (tmp_path / "sh.csv").unlink()
    again = sc.Design.load(tmp_path / "p").varied({"solver.gap": 1e-4})
    assert again.fingerprint == design.fingerprint


def test_a_pack_of_format_1_still_opens():
    design = sc.Design.load(ROOT / "tests" / "formats" / "design_format_1.pack")
    assert design.fingerprint == sc.Design.load(EXAMPLE).fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format 3"),
        ({"settings": {"exposure": {"parameters": "other.csv"}}}, "cannot name a file"),
        ({"settings": {"bank": {"items": "other.csv"}}}, "no key bank"),
        ({"items": [[2, [1], [0, 0], 0, 1, [0]]]}, "scoring values"),
        ({"rules": [{"kind": "Order"}]}, "malformed"),
        ({"attributes": [{"name": "ID", "text": []}]}, "different lengths"),
    ],
)
def test_a_pack_holds_only_itself(change, message, tmp_path):
    content = json.loads(gzip.decompress(sc.pack(sc.Design(small_bank(1), [sc.Length(1)]))))
    (tmp_path / "p").write_bytes(gzip.compress(json.dumps(content | change).encode()))
    with pytest.raises(sc.InputError, match=message):
        sc.Design.load(tmp_path / "p")


@pytest.mark.filterwarnings("ignore::shadowcat.DesignWarning")
@pytest.mark.parametrize("name", CASES)
def test_a_pack_of_format_1_keeps_its_meaning_however_often_it_is_packed(name, tmp_path):
    design = old_design(name, tmp_path)
    for own in (design, opened(sc.pack(design.varied({})), tmp_path)):
        # New tests keep to all of several orders, and stored ones to the last.
        earlier = format_1_design(own) if name == "two orders" else own
        assert meaning(earlier) == STORED[name]["meaning"]
    session = sc.Engine(own, seed=1).resume(STORED[name]["session"])
    while not session.done:
        session.answer(session.next_item(), 0)
    assert session.result.valid


@pytest.mark.filterwarnings("ignore::shadowcat.DesignWarning")
@pytest.mark.parametrize("name", ["plain", "local dates", "missing", "subscores"])
def test_a_new_pack_is_read_as_its_files_are(name, tmp_path):
    design = sc.Design.load(write_design(name, tmp_path))
    assert json.loads(gzip.decompress(data := sc.pack(design)))["format"] == 2
    assert meaning(opened(data, tmp_path)) == meaning(design)
    assert (meaning(design) == STORED[name]["meaning"]) == (name == "plain")
    assert holds(data, old_design(name, tmp_path)) == (name == "plain")


def test_the_work_of_a_stored_rule_is_not_limited(tmp_path, monkeypatch):
    design = sc.Design(small_bank(K=range(9)), [sc.Length(2), sc.Count("K %in% 0:3", max=1)])
    content = json.loads(gzip.decompress(sc.pack(design))) | {"format": 1}
    monkeypatch.setattr("shadowcat.blueprint.conditions._MOST_WORK", 1)
    old = opened(gzip.compress(json.dumps(content).encode()), tmp_path)
    assert old.fingerprint == design.fingerprint
    with pytest.raises(sc.InputError, match="too long"):
        sc.Engine(old).start(pool="K %in% 0:3")


@pytest.mark.parametrize("number", [1, 2])
def test_a_pack_keeps_its_exposure_method(number, tmp_path):
    content = json.loads(gzip.decompress(base64.b64decode(STORED["plain"]["pack"])))
    assert content["settings"]["exposure"]["method"] == "ineligibility"
    content["settings"]["exposure"]["max_rate"] = 0.9
    data = gzip.compress(json.dumps(content | {"format": number}).encode())
    old = opened(data, tmp_path)
    assert old.settings.exposure.method == "pricing"
    files = sc.Design.load(write_design("plain", tmp_path), {"exposure.max_rate": 0.9})
    published = old.varied({"exposure.method": "ineligibility"})
    assert files.fingerprint == old.fingerprint != published.fingerprint
    assert (holds(sc.pack(files), old), holds(sc.pack(files), published)) == (True, False)
    for design in (old, published):
        again = opened(sc.pack(design), tmp_path)
        assert again.settings.exposure == design.settings.exposure
        assert again.fingerprint == design.fingerprint
