"""What long runs of designs share: an id that tells one from another, and reports of progress."""

import hashlib
import uuid
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

from shadowcat.design.design import Design
from shadowcat.formats.folders import FORMAT
from shadowcat.parts import is_object

# Called with the name of a piece of work, the number of its steps just done, and their total.
OnProgress = Callable[[str, int, int], None]


def advancing(progress: OnProgress | None, name: str, total: int) -> Callable[[int], None]:
    """A function that reports steps of one piece of work. That it has begun is reported now."""

    def advance(done: int) -> None:
        if progress is not None:
            progress(name, done, total)

    advance(0)
    return advance


def heading(run: str) -> dict[str, Any]:
    """The first entries of every summary.json: its format, and what wrote it."""
    return {"format": FORMAT, "version": version("shadowcat"), "run": run}


def run_id(designs: Iterable[Design], *others: object) -> str:
    """The same for two runs that give the same results."""
    digest = hashlib.sha256(repr((version("shadowcat"), others)).encode())
    for design in designs:
        stated = design.settings
        # What an object does cannot be hashed, so no other run counts as the same.
        objects = any(map(is_object, stated.chosen().values()))
        digest.update(uuid.uuid4().bytes if objects else design.fingerprint.encode())
        # The fingerprint leaves out what only changes who is drawn, or how tests are scored.
        digest.update(repr((stated.population, stated.estimation, stated.reporting)).encode())
    return digest.hexdigest()[:16]
