"""Live sessions, in the files of a simulation."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import select

from shadowcat.errors import InputError
from shadowcat.formats.folders import SIMULATION, claimed
from shadowcat.formats.people import People
from shadowcat.live.engine import Engine
from shadowcat.service.catalogue import stored_design
from shadowcat.service.database import Database
from shadowcat.service.schema import sections, sessions
from shadowcat.simulation.batch import Batch, Record, record_of
from shadowcat.simulation.results import Simulation
from shadowcat.simulation.summing import Summing

_BATCH = 500


def exported(database: Database, id_: int, out: Path, *, overwrite: bool) -> Simulation:
    design = stored_design(database, id_)
    stepper = (engine := Engine(design)).stepper
    own = select(sessions, sections.c.client).join(sections).where(sections.c.design == id_)
    own = own.order_by(sessions.c.began, sessions.c.id)
    with database.reading() as connection:
        listed = connection.execute(own.with_only_columns(sessions.c.id, sessions.c.answers))
        ids = [row.id for row in listed if row.answers]
    if not ids:
        raise InputError(f"no session of design {id_} has an answer yet")
    about: list[dict[str, Any]] = []
    received: list[tuple[Any, ...]] = []

    def records() -> Iterator[Record]:
        for first in range(0, len(ids), _BATCH):
            with database.reading() as connection:
                rows = connection.execute(
                    own.where(sessions.c.id.in_(ids[first : first + _BATCH]))
                ).all()
            ends = []
            for row in rows:
                header, state, *_ = engine.load(row.state)
                ends.append(replace(state, stop_reason=state.stop_reason or "under way"))
                about.append(
                    {
                        "examinee": row.id,
                        "label": header.label,
                        "client": row.client,
                        "section": row.section,
                        "status": row.status,
                        "began": _stamp(row.began),
                    }
                )
                scored = set(design.bank.id_array[state.standing.responses.items])
                received.extend(
                    (row.id, item, score, item in scored, _stamp(time))
                    for item, score, time in row.answers
                )
            batch = Batch(People([row.id for row in rows]), first, 0, as_text=True)
            record = record_of(stepper, batch, ends, list(map(stepper.final, ends)), recorded=True)
            running = np.array([row.status == "open" for row in rows])
            for name, column in record.report.items():
                if name.startswith(("decision", "level")):  # Too early to pass or fail anyone.
                    record.report[name] = np.where(running, "", column.astype(object))
            yield record
        summing.tables["sessions"] = pd.DataFrame(about)
        summing.tables["received"] = pd.DataFrame(
            received, columns=["examinee", "item", "score", "scored", "time"]
        )

    # A later export of the same design only adds to an earlier one, so it may replace it.
    run = f"{design.fingerprint}-{ids[0]}"
    summing = Summing(f"design {id_}", {"run": run}, stepper, People(ids))
    with claimed(out, run, SIMULATION, overwrite=overwrite) as folder:
        return summing.into(folder, records(), alone=True)


def _stamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
