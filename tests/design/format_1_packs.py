"""Designs whose cells a pack of format 1 reads otherwise than today's files are read.

``packs_format_1.json`` is the output of this file under release 0.1.0. It is never written again.
"""

import base64
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import shadowcat as sc

SIZE = 12
# The cells of each further column, which repeat; a row of the rules table; and settings.
CASES = {
    "plain": ({"W": ["a", "b", "c"]}, "Number,Item,W,1,2", ""),
    "local dates": (
        {"W": ["29.07.2023", "05.08.2024", "12.01.2025"]},
        'Number,Item,"W >= ""2024-06-01""",1,2',
        "",
    ),
    "midnight": (
        {"W": ["2024-06-01 00:00:00", "2023-06-01 00:00:00", "2025-06-01 00:00:00"]},
        'Number,Item,"W <= ""2024-06-01""",1,2',
        "",
    ),
    "equal dates": (
        {"W": ["2024-06-01", "2024-06-01 00:00:00", "2025-01-01"]},
        'Number,Item,"W == ""2024-06-01""",1,2',
        "",
    ),
    "impossible date": (
        {"W": ["2024-01-15", "2024-03-15"]},
        'Number,Item,"W < ""2024-02-31""",1,2',
        "",
    ),
    "groups": ({"W": ["a", "#NV", "#N/A", "a."]}, "Number,Item,W,1,2", ""),
    "missing": ({"W": ["a", "#NV", ""]}, "Number,Item,is.na(W),1,2", ""),
    "unequal": ({"W": ["a", "#N/D", "c"]}, 'Number,Item,"W != ""a""",1,2', ""),
    "passages": ({"STID": ["P", "#NV", "#REF!", "", "", ""]}, "", ""),
    "subscores": ({"W": ["a", "#NV", "c"]}, "", '[reporting]\nsubscores = "W"'),
    "spaces": ({"W": ["1 2", "c"]}, 'Exclude,Item,"W == ""1\u00a02""",,', ""),
    "enemies": (
        {"ID": ["#NV", *"abcdefghijk"], "W": ["", "#NV", *[""] * 10]},
        "",
        'enemies = "W"',
    ),
    "two orders": (
        {"K": range(SIZE, 0, -1), "L": range(SIZE)},
        "Order,Item,K,,\nOrder,Item,L,,",
        "",
    ),
    "odd ids": ({"ID": [f"Q\u00a0{k}" for k in range(SIZE)]}, "", ""),
}


def write_design(name, folder):
    columns, rule, settings = CASES[name]
    items = {"ID": [f"Q{k}" for k in range(SIZE)], "a1": 1.5, "d": np.arange(SIZE) / 4 - 1.5}
    items |= {key: np.resize(cells, SIZE) for key, cells in columns.items()}
    pd.DataFrame(items).to_csv(folder / "items.csv", index=False)
    rules = f"TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,,4,4\n{rule}\n"
    (folder / "rules.csv").write_text(rules, encoding="utf-8")
    text = f'[blueprint]\nrules = "rules.csv"\n[bank]\nitems = "items.csv"\n{settings}\n'
    (folder / "design.toml").write_text(text)
    return folder / "design.toml"


def meaning(design):
    subscores = design.settings.chosen().get("reporting.subscores")
    return {
        "fingerprint": design.fingerprint,
        "members": {c.name: c.members.tolist() for c in design.blueprint.constraints},
        "passages": design.bank.passage.tolist(),
        "subscores": list(design.bank.attributes[subscores].groups()) if subscores else [],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = {}
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            design = sc.Design.load(write_design(name, Path(folder)))
        session = sc.Engine(design, seed=1).start()
        session.answer(session.next_item(), 1)
        stored[name] = {
            "pack": base64.b64encode(sc.pack(design)).decode(),
            "meaning": meaning(design),
            "session": session.to_json(),
        }
    print(json.dumps(stored))
