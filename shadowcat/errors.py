"""What goes wrong, in the three kinds that the command line tells apart by exit status."""

import difflib
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

_MOST_LISTED = 20


class ShadowcatError(Exception):
    """The base of every error that shadowcat raises on purpose."""

    exit_status = 2

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class InputError(ShadowcatError, ValueError):
    """A file, a setting or an argument is wrong."""


class InfeasibleError(ShadowcatError, ValueError):
    """No test meets the blueprint.

    ``conflict`` holds the ids of rules that cannot all hold, and ``mend`` changes that end that.
    """

    exit_status = 1

    def __init__(
        self, message: str, conflict: Sequence[str] = (), mend: Sequence[Any] = ()
    ) -> None:
        super().__init__(message)
        self.conflict, self.mend = list(conflict), list(mend)
        self.blueprint: Any = None  # Where the design itself could not be built.


class LimitError(ShadowcatError):
    """A work limit ended a search before it had an answer, so one may still exist."""

    exit_status = 3


class DesignWarning(UserWarning):
    """Part of a design is valid, but may not be what its author meant."""


def without_passwords(message: str) -> str:
    """A URL that was typed in the wrong place is quoted like any other wrong value."""
    return re.sub(r"(:/{1,2})[^\s/:@]*:\S{0,200}(?=@)|(password ?= ?)\S+", r"\1\2***", message)


def warn(message: str) -> None:
    warnings.warn(message, DesignWarning, stacklevel=2)


def whole(name: str, value: int, least: int, most: int) -> int:
    """The argument of this name, which must be a whole number within these bounds."""
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return int(value)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or the choices."""
    names = {name.casefold(): name for name in known}
    if close := difflib.get_close_matches(word.casefold(), names, n=1):
        return f"; did you mean {names[close[0]]!r}?"
    return f"; the choices are {listing(list(names.values()))}" if names else ""


def require_known(kind: str, name: object, known: Collection[str]) -> None:
    """Raise an `InputError`, with a suggestion, unless the name is one of the known ones."""
    if name not in known:
        raise InputError(f"there is no {kind} {name!r}{suggestion(str(name), known)}")


def listing(names: Sequence[str], most: int = 14) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Puts the place before the message of any input error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}{error}") from None


class Faults:
    """Collects input errors, so that one run lists all of a file's bad rows."""

    def __init__(self, known: Iterable[tuple[str, str]] = ()) -> None:
        self._messages: list[str] = []
        for place, cause in known:
            self.add(place, cause)

    def add(self, place: str, cause: str) -> None:
        self._messages.append(f"{place}: {cause}" if place else cause)
        if len(self._messages) == _MOST_LISTED:
            self._messages.append(f"(only the first {_MOST_LISTED} faults are listed)")
            self.raise_any()

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(place, str(error))

    def raise_any(self) -> None:
        if self._messages:
            raise InputError("\n".join(self._messages)) from None
