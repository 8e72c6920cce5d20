import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shadowcat as sc
from shadowcat.formats import long_tables
from shadowcat.formats.regular import regular_rows
from shadowcat.formats.tables import continued, read_table
from shadowcat.simulation.recorded import read_recorded
from tests.support import small_bank

BANK = small_bank(12)
EXTRA = ["position", "seconds", "time", "segment", "absent"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(long_tables, "PART_BYTES", 700)
    monkeypatch.setattr(long_tables, "PART_ROWS", 17)


def responses(count=30):
    rng = np.random.default_rng(0)
    rows = [
        (f"p\u00e9{person}", position, f"I{item}", rng.integers(2), round(rng.uniform(1, 90), 2))
        for person in range(count)
        for position, item in enumerate(rng.permutation(12)[: rng.integers(1, 9)], 1)
    ]
    table = pd.DataFrame(rows, columns=["examinee", "position", "item", "score", "seconds"])
    times = pd.Timestamp("2026-03-01") + pd.to_timedelta(table.index * 3, unit="h")
    return table.assign(time=times, segment=np.where(table.position < 3, "a", "b"), note="x")


def as_frame(recorded):
    chunks = [
        {
            "examinee": np.array(chunk.labels)[chunk.people],
            "item": np.array(chunk.ids)[chunk.items],
            "score": chunk.scores,
            **chunk.columns,
        }
        for chunk in recorded.chunks(7)
    ]
    table = pd.concat(map(pd.DataFrame, chunks))
    return table.sort_values("examinee", kind="stable", ignore_index=True)


def with_empty_rows(table):
    lines = table.to_csv(index=False).splitlines()
    lines[60:60] = ["", ",,,,,,,", lines[0]]
    return "\r\n".join(["Spring window", *lines, ""]).encode()


SAVED = {
    "plain": lambda t: t.to_csv(index=False).encode(),
    "shuffled": lambda t: t.sample(frac=1, random_state=1).to_csv(index=False).encode(),
    "semicolons": lambda t: t.to_csv(sep=";", decimal=",").encode("utf-8-sig"),
    "quoted": lambda t: t.to_csv(quoting=csv.QUOTE_NONNUMERIC).encode(),
    "notes": lambda t: t.assign(note='one,\n"two"').to_csv().encode(),
    "utf-16": lambda t: t.rename(columns=str.upper).to_csv(sep="\t").encode("utf-16"),
    "day first": lambda t: t.to_csv(date_format="%d/%m/%Y %H:%M").encode(),
    "unix": lambda t: t.assign(time=t.time.map(pd.Timestamp.timestamp)).to_csv().encode(),
    "empty rows": with_empty_rows,
}


@pytest.mark.parametrize("bank", [BANK, None])
@pytest.mark.parametrize("form", [*SAVED, "workbook", "frame"])
def test_every_form_of_a_table_gives_its_rows(tmp_path, form, bank):
    source = table = responses()
    if form == "workbook":
        table.to_excel(source := tmp_path / "r.xlsx", index=False)
    elif form != "frame":
        (source := tmp_path / "r.csv").write_bytes(SAVED[form](table))
    found = as_frame(read_recorded(source, bank, columns=EXTRA))
    wanted = table.assign(time=table.time.map(pd.Timestamp.timestamp)).drop(columns="note")
    wanted = wanted.sort_values("examinee", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(found, wanted, check_dtype=False, check_like=True, rtol=0)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("z,1,I99,1,5,,a,x", "row 101: the bank has no item 'I99'"),
        ("z,1,I1,3,5,,a,x", "row 101: the score is '3'"),
        ("z,1,I1,1,5,,a,x,y", "row 101: it has more cells"),
        ('z,1,I1,1,5,,a,"x', "row 101: a quote is not closed"),
        ("z,1,I1,1,soon,,a,x", r"seconds is 'soon', not a number \(.*row 101"),
        ("z,1,I1,1,5,12.5,a,x", r"time is '12.5' \(.*row 101\), which is not a date"),
        ("z,1,I1,1,5,,a,x\nz,2,I1,1,5,,a,x", "row 102: examinee 'z' has answered 'I1' already"),
    ],
)
def test_a_fault_in_a_later_part_names_its_row(tmp_path, row, message):
    lines = responses().to_csv(index=False).splitlines()
    lines[50], lines[100] = "", row
    (path := tmp_path / "r.csv").write_text("\n".join(lines), "utf-8")
    with pytest.raises(sc.InputError, match=message):
        read_recorded(path, BANK, columns=EXTRA)


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-15 10:00:00 UTC", "2026-03-15 11:00:00,0 +01:00", "03/15/2026 4:30 AM-05:30"),
        *("15 Mar 2026 10:00", "March 15, 2026, 10:00 AM", "15MAR2026:10:00:00"),
        *("1773568800", "1773568800000", "46096.4166666666", "20260315T100000"),
    ],
)
def test_each_spelling_of_a_time_is_the_same_moment(cell):
    table = responses(1).assign(time=cell)
    times = read_recorded(table, BANK, columns=["time"]).columns["time"]
    assert set(times) == {pd.Timestamp("2026-03-15 10:00Z").timestamp()}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        *(([cell] * 2, "not a date") for cell in ("now", "9999-12-31", "1 Mai 2026", "5-Mar-26")),
        ([46096, 8250], "'8250'.* is named seconds"),
    ],
)
def test_what_is_not_certainly_a_time_is_refused(cells, message):
    with pytest.raises(sc.InputError, match=message):
        read_recorded(responses()[:2].assign(time=cells), BANK, columns=["time"])


def test_a_fault_in_a_frame_names_its_row():
    table = responses()
    table.loc[100, "score"] = 7
    with pytest.raises(sc.InputError, match="responses, row 100: the score is '7'"):
        read_recorded(table, BANK)


def test_skipped_field_test_and_unreached_rows_are_told_apart():
    table = pd.DataFrame(
        {
            "examinee": list("aaaaaabb"),
            "item": [f"I{k}" for k in range(8)],
            "score": [0, None, 1, 1, 0, 0, 0, 0],
            "scored": [True, True, False, *[True] * 5],
            "seconds": [None, 3, 4, 5, None, None, 6, None],
        }
    )
    found = read_recorded(table, None, columns=["seconds"], blank="skipped")
    assert np.flatnonzero(~found.scored).tolist() == [1, 2]
    assert np.flatnonzero(found.unreached).tolist() == [4, 5, 7]
    assert [test.items.tolist() for test in found.tests()] == [[0, 3, 4, 5], [6, 7]]
    assert found.where(found.scores == 1).lengths.tolist() == [2, 0]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(*[st.text("a\" ,'=1.e-", max_size=4)] * 2), min_size=1, max_size=2),
    st.sampled_from(",;\t"),
)
def test_regular_text_is_read_as_any_other_is(rows, delimiter):
    first = read_table(Path("t.csv"), ["x"], data="x,y,z\n1,2,3".replace(",", delimiter).encode())
    text = "".join(delimiter.join(["k", *row]) + "\n" for row in rows)
    if found := regular_rows(first, text):
        wanted = continued(first, text)
        assert (list(found.rows), found.heading) == (wanted.rows, wanted.heading)
        for one, other in zip(found.columns, wanted.columns, strict=True):
            assert one.text == other.text
            np.testing.assert_array_equal(one.numbers, other.numbers)
