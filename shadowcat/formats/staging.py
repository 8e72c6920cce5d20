"""Puts new files in the place of old ones: all of them, or none."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from shadowcat.errors import InputError, listing, warn

_STAGING, _REPLACED = ".writing-", ".replaced-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal into an ``InputError`` that names ``path``."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror or error}") from None


@contextmanager
def staged(folder: Path, mode: int = 0o777) -> Iterator[Path]:
    """A temporary folder inside ``folder``, whose files inherit the access rights of ``folder``.

    Files from a ``TemporaryDirectory`` would keep its owner-only access list on Windows.
    """
    staging = folder / f"{_STAGING}{secrets.token_hex(4)}"
    try:
        staging.mkdir(mode)
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def clear_staging(folder: Path) -> None:
    """Remove the temporary folders that a killed run left in ``folder``."""
    for left in folder.glob(f"{_STAGING}*/"):
        shutil.rmtree(left, ignore_errors=True)


def replace_files(new: Mapping[Path, Path], obsolete: Iterable[Path] = ()) -> None:
    """Move finished files into place, and remove obsolete ones, as one step.

    Every old file is first renamed, which fails where removing it would and can be undone.
    After an error or an interrupt, the old files are as they were.

    Parameters
    ----------
    new
        Maps each destination to the finished file that goes there, in the order of moving.
    obsolete
        Further files to remove.
    """
    prefix = f"{_REPLACED}{secrets.token_hex(4)}-"
    set_aside = {old: old.with_name(prefix + old.name) for old in (*obsolete, *new)}
    try:
        for old, aside in set_aside.items():
            if os.path.lexists(old):
                _move(old, aside, old)
        for destination, file in new.items():
            _move(file, destination, destination)
    except BaseException as error:
        if stranded := _restore(new, set_aside):
            raise InputError(
                f"{error}\nThese earlier files could not get their names back; remove "
                f"{prefix!r} from each name: {listing(stranded)}"
            ) from None
        raise
    for old, aside in set_aside.items():
        try:
            aside.unlink(missing_ok=True)
        except OSError as error:
            warn(f"{old} was replaced, but its earlier content stays in {aside}: {error.strerror}")


def _move(source: Path, target: Path, named: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        raise InputError(
            f"{named}: cannot replace the file: {error.strerror or error}. "
            "If another program has it open, close it there and repeat the command."
        ) from None


def _restore(new: Mapping[Path, Path], set_aside: Mapping[Path, Path]) -> list[str]:
    """Undo the moves that were made, and return the old files that stay under another name."""
    for destination, file in reversed(list(new.items())):
        if not file.exists():
            with suppress(OSError):
                destination.unlink()
    for old, aside in reversed(list(set_aside.items())):
        with suppress(OSError):
            aside.replace(old)
    return [str(aside) for aside in set_aside.values() if os.path.lexists(aside)]
