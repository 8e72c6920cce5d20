"""The service's own clock, by which idle time is measured.

It counts the seconds for which some process has been serving and able to write. So it stands
still in an outage, and takes no notice of the time of day.
"""

import time

from sqlalchemy import select

from shadowcat.service.database import Database
from shadowcat.service.schema import service

NOW = select(service.c.clock).scalar_subquery()


class Clock:
    """This process's part in advancing the clock, which all share through the database.

    Several processes together do not make it run faster.
    """

    def __init__(self, database: Database, idle_seconds: float) -> None:
        self._database = database
        # The most that one tick adds. A longer gap between two ticks was an outage.
        self.step = min(60, idle_seconds / 20)
        self._last: tuple[float, float] | None = None  # Its reading, and the monotonic time then.

    def tick(self) -> float:
        """Add the time since this process's last tick, and return the reading."""
        with self._database.writing() as connection:
            if self._last is not None:
                reading, then = self._last
                due = reading + min(time.monotonic() - then, self.step)
                connection.execute(service.update().where(service.c.clock < due).values(clock=due))
            reading = float(connection.execute(select(service.c.clock)).scalar_one())
        self._last = reading, time.monotonic()
        return reading
