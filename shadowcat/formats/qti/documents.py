"""XML from a package. Names are compared without namespace, case or the prefix of QTI 3."""

import posixpath
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from shadowcat.errors import InputError
from shadowcat.formats.files import leaves_archive


def parse(data: bytes, name: str) -> Element:
    try:
        return fromstring(data)
    except DefusedXmlException:
        raise InputError(f"{name}: XML entities are not allowed") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{name}: this is not well-formed XML: {error}") from None


@lru_cache(1024)
def local(tag: str) -> str:
    """A tag's name without namespace, case, hyphens or the prefix of QTI 3."""
    return tag.rpartition("}")[2].removeprefix("qti-").replace("-", "").lower()


def children(element: Element, name: str) -> list[Element]:
    return [child for child in element if local(child.tag) == name]


def within(element: Element, name: str) -> Iterator[Element]:
    return (inner for inner in element.iter() if local(inner.tag) == name)


def wording(element: Element) -> str:
    """An element's text; for a field of LOM metadata, its value or its first translation."""
    inner = [e for name in ("value", "string", "langstring") for e in children(element, name)]
    return " ".join("".join((inner[0] if inner else element).itertext()).split())


def member(referrer: str, href: str, place: str) -> str:
    """The name in the archive that a link from this member leads to."""
    path = posixpath.normpath(
        posixpath.join(posixpath.dirname(referrer), unquote(href).replace("\\", "/"))
    )
    if leaves_archive(path) or ":" in href.partition("/")[0]:
        raise InputError(f"{place}: the path {href!r} leaves the package")
    return path
