"""The regular expressions of ``grepl``, matched in time proportional to the text.

Python's ``re`` backtracks, so a pattern such as ``(a+)+$`` could run for ever. Pydantic brings
Rust's engine, which does not.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic_core import SchemaError, SchemaValidator, core_schema

from shadowcat.errors import InputError

MOST_ELEMENTS = 10_000
# The work of compiling an element and of calling the engine, against an element on a character.
_WORK_OF_COMPILING, _WORK_OF_CELL = 30_000, 50
_WORK_OF_CLASS = 1_000_000  # To ignore case, the engine goes through each of a class's characters.
# An escape, a class in brackets, a counted repeat, or any other character.
_ELEMENT = re.compile(
    r"\\[pPx]\{\w*\}|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\{([\d,\s]*)\}|.", re.DOTALL
)
# R's classes take in every alphabet, and Rust's only ASCII.
_CLASSES = {
    "[:alpha:]": r"\p{Alphabetic}",
    "[:alnum:]": r"\p{Alphabetic}\d",
    "[:upper:]": r"\p{Uppercase}",
    "[:lower:]": r"\p{Lowercase}",
}


@dataclass(frozen=True)
class Pattern:
    """A pattern, with the arguments ``fixed`` and ``ignore.case`` of R's ``grepl``."""

    text: str
    fixed: bool
    ignore_case: bool

    def __post_init__(self) -> None:
        if self.fixed and self.ignore_case:
            raise InputError("in grepl(), R overlooks ignore.case if fixed is TRUE; give only one")
        if len(self.text) > MOST_ELEMENTS or self._size > MOST_ELEMENTS:
            raise InputError(
                f"a pattern can have at most {MOST_ELEMENTS:,} characters, with its repeats "
                "written out"
            )

    def work(self, cells: Sequence[str]) -> int:
        """A bound on the work of ``matching``."""
        searching = self._size * sum(map(len, cells)) + _WORK_OF_CELL * len(cells)
        classes = 0 if self.fixed else len(re.findall(r"\[|\\[pP]", self.text))
        return self._size * _WORK_OF_COMPILING + classes * _WORK_OF_CLASS + searching

    def matching(self, cells: Sequence[str]) -> list[str]:
        """The cells in which the pattern occurs."""
        if self.fixed:
            return [cell for cell in cells if self.text in cell]
        expression = "(?i)" * self.ignore_case + _ELEMENT.sub(_for_rust, self.text)
        try:
            engine = SchemaValidator(
                core_schema.str_schema(pattern=expression, regex_engine="rust-regex")
            )
        except (SchemaError, UnicodeError) as error:
            cause = str(error).splitlines()[-1].removeprefix("error: ").strip()
            raise InputError(
                f"cannot use the pattern {self.text[:80]!r}: {cause}. For plain text, add "
                "fixed = TRUE"
            ) from None
        return list(filter(engine.isinstance_python, cells))

    @cached_property
    def _size(self) -> int:
        """The number of elements, with counted repeats written out."""
        if self.fixed:
            return 1
        groups, last = [1], 0  # The sizes of the open groups, and of what a repeat applies to.
        for element in _ELEMENT.finditer(self.text):
            if element[0] == "(":
                groups.append(1)
            elif element[0] == ")" and len(groups) > 1:
                last = groups.pop()
                groups[-1] += last
            elif element[1] is not None:
                times = max([1, *(int(n[:9]) for n in re.findall(r"[1-9]\d*", element[1]))])
                groups[-1] += last * (times - 1)
                last = min(last * times, MOST_ELEMENTS + 1)
            else:
                groups[-1] += 1
                last = last + 1 if element[0] in "*+?" else 1
        return sum(groups)


def _for_rust(element: re.Match[str]) -> str:
    """Within brackets, Rust gives a meaning to ``[``, ``&&`` and ``~~``, which R does not."""
    text = element[0]
    if text == "[":
        raise InputError("in a pattern, a [ is not closed. For plain text, add fixed = TRUE")
    if text.startswith("(") and re.match(r"\(\?[a-zA-Z-]*x", element.string[element.start() :]):
        # Spaces and comments would hide from the count what a repeat applies to.
        raise InputError("a pattern cannot have the flag x")
    if not text.startswith("["):
        return text
    return "[" + re.sub(
        r"\[:\w+:\]|\\.|([\[&~])",
        lambda part: rf"\{part[1]}" if part[1] else _CLASSES.get(part[0], part[0]),
        text[1:],
    )
