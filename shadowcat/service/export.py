"""Exports live sessions as the files of a simulation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Row, select

from shadowcat.delivery.state import State
from shadowcat.errors import InputError
from shadowcat.formats.folders import SIMULATION, claimed
from shadowcat.live.engine import Engine
from shadowcat.live.saved import Header
from shadowcat.service.database import Database
from shadowcat.service.designs import stored_design
from shadowcat.service.replies import Reply
from shadowcat.service.schema import sections, sessions
from shadowcat.simulation.attributes import attributes_of
from shadowcat.simulation.batch import Batch, Record, record_of
from shadowcat.simulation.builder import SimulationBuilder
from shadowcat.simulation.people import People
from shadowcat.simulation.results import Simulation
from shadowcat.simulation.tally import Tally

_BATCH = 500
_OF_FINISHED_TESTS = (
    "violations",
    "by_ability",
    "by_position",
    "exposure_by_ability",
    "segments",
    "conditions",
)
_REPORTED = ("decision", "level", "scale_score", "subscore_")


def exported(
    database: Database, id_: int, section: str | None, out: Path, *, overwrite: bool
) -> Simulation:
    """Write the sessions that have an answer: those of one ``section``, or else of the design."""
    name = f"design {id_}" if section is None else f"section {section}"
    own = select(sessions, sections.c.client).join(sections)
    own = own.where(sections.c.design == id_ if section is None else sections.c.id == section)
    own = own.order_by(sessions.c.began, sessions.c.id)
    with database.reading() as connection:
        listed = connection.execute(own.with_only_columns(sessions.c.id, sessions.c.answers))
        ids = [row.id for row in listed if row.answers]
    if not ids:
        raise InputError(f"no session of {name} has an answer yet")
    batches = (
        database.rows(own.where(sessions.c.id.in_(ids[first : first + _BATCH])))
        for first in range(0, len(ids), _BATCH)
    )
    design = stored_design(database, id_)
    # A later export of the same sessions only adds to an earlier one, so it may replace it.
    run = f"{section or design.fingerprint}-{ids[0]}"
    export = _Export(name, run, Engine(design), ids)
    with claimed(out, run, SIMULATION, overwrite=overwrite, private=True) as folder:
        return export.into(folder, export.records(batches), alone=True)


class _Test(NamedTuple):
    """A session's row, and its saved header and state."""

    row: Row[Any]
    header: Header
    end: State


class _Export(SimulationBuilder):
    """The tables and figures of an export.

    Rows and exposure counts cover every session, and the summary figures only finished tests.
    """

    def __init__(self, name: str, run: str, engine: Engine, ids: list[str]) -> None:
        super().__init__(name, {"run": run}, prepared := engine.prepared, People(ids))
        self._engine, self._prepared = engine, prepared
        self._finished_ids: list[str] = []
        self._finished = Tally(prepared, People(self._finished_ids))
        self._others = Counter(under_way=0, ended_early=0)

    def records(self, batches: Iterator[Sequence[Row[Any]]]) -> Iterator[Record]:
        about: list[tuple[Any, ...]] = []
        received: list[tuple[Any, ...]] = []
        attributes: list[dict[str, str]] = []
        ids = self._prepared.design.bank.id_array
        for rows in batches:
            first, tests = len(about), []
            for row in rows:
                header, state, _ = self._engine.load(row.state)
                reason = "under way" if row.status == "open" else state.stop_reason or row.status
                tests.append(_Test(row, header, state._replace(stop_reason=reason)))
                about.append(
                    (row.id, header.label, row.client, row.section, row.status, _stamp(row.began))
                )
                attributes.append(header.attributes or {})
                scored = set(ids[state.seen()])
                received.extend(
                    (row.id, item, score, item in scored, _stamp(time))
                    for item, score, time in row.answers
                )
            record = self._record(tests, first)
            self._count(tests, record)
            yield record
        self._tally.attributes = attributes_of(attributes)
        self.tables["sessions"] = pd.DataFrame(
            about, columns=["examinee", "label", "client", "section", "status", "began"]
        )
        self.tables["received"] = pd.DataFrame(
            received, columns=["examinee", "item", "score", "scored", "time"]
        )

    def figures(self) -> dict[str, Any]:
        if not self._finished_ids:
            names = self.tables.keys() & _OF_FINISHED_TESTS
            self.tables |= {name: self.tables[name].iloc[:0] for name in names}
            return {"examinees": 0, **self._others}
        tables = self._finished.tables()
        self.tables |= {name: tables[name] for name in _OF_FINISHED_TESTS if name in tables}
        return self._finished.figures(tables["examinees"]) | self._others

    def _record(self, tests: list[_Test], first: int) -> Record:
        prepared, ends = self._prepared, [test.end for test in tests]
        batch = Batch(People([test.row.id for test in tests]), first, 0, as_text=True)
        record = record_of(
            prepared, batch, ends, list(map(prepared.stepper.final, ends)), recorded=True
        )
        cells = {name: column.tolist() for name, column in record.report.items()}
        for k, test in enumerate(tests):
            if (violations := self._violations(test)) is not None:
                record.misses[k] = [violations.get(name, 0) for name in prepared.auditor.names]
            if (status := test.row.status) == "complete":
                changes = Reply(*test.row.turn).figures(cells)
            elif status == "open" or (record.misses[k].any() and not self._scores_short_tests):
                changes = {name: None for name in cells if _is_reported(name)}
                changes |= {name: False for name in ("complete", "decided") if name in cells}
            else:
                continue
            for name, value in changes.items():
                cells[name][k] = value
        return replace(
            record, report={name: _column(cells[name], own) for name, own in record.report.items()}
        )

    def _violations(self, test: _Test) -> dict[str, float] | None:
        """Return the violations stored with a test's last reply, or else by its original rules.

        None means that the design's present rules apply.
        """
        if test.row.status == "complete":
            if (reply := Reply(*test.row.turn)).violations is not None:
                return reply.violations
            if reply.figures(["valid"]).get("valid"):
                return {}
        if (own := self._engine.claims_of(test.header).prepared) is self._prepared:
            return None
        misses = own.judge([test.end])[0][0]
        return dict(zip(own.auditor.names, misses.tolist(), strict=True))

    @property
    def _scores_short_tests(self) -> bool:
        """Whether the design says how many items a result needs, whatever else a test misses."""
        return "reporting.min_items" in self._prepared.design.settings.chosen()

    def _count(self, tests: list[_Test], record: Record) -> None:
        """Tally the finished tests, which include those closed early but within every rule."""
        status = np.array([test.row.status for test in tests])
        finished = (status == "complete") | ((status != "open") & ~record.misses.any(1))
        self._others["under_way"] += int((status == "open").sum())
        self._others["ended_early"] += int((~finished & (status != "open")).sum())
        if finished.any():
            tests = list(compress(tests, finished))
            self._finished_ids += [test.row.id for test in tests]
            self._finished.add(record if finished.all() else self._record(tests, 0))


def _is_reported(name: str) -> bool:
    return name.startswith(_REPORTED) and not name.endswith(("_items", "_flagged"))


def _column(cells: list[Any], computed: Any) -> Any:
    """Make an array of the computed column's type, or of floats if that cannot hold a blank."""
    if computed.dtype.kind == "O":
        return np.array([np.nan if cell is None else cell for cell in cells], object)
    return np.array(cells, float if None in cells else computed.dtype)


def _stamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
