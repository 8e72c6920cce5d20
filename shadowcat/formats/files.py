"""Bytes, text and archives, within stated limits."""

import codecs
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import charset_normalizer.utils
import numpy as np

from shadowcat.errors import InputError, warn

MOST_BYTES = 500_000_000
MOST_UNPACKED = 2_000_000_000
MOST_MEMBERS = 1_000_000
TOO_LARGE = f"the file is over the limit of {MOST_BYTES // 10**6} MB"


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """A file to read, of which any failure is an `InputError`."""
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a possible file name")
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from None


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:  # A pipe or a device has no size until it is read.
        size = path.stat().st_size
        data = b"" if size > MOST_BYTES else file.read(size or MOST_BYTES + 1)
    if max(size, len(data)) > MOST_BYTES:
        raise InputError(f"{path}: {TOO_LARGE}")
    return data


def encoding_named(name: object) -> str:
    """The standard name of a text encoding, such as ``cp1251`` for ``Windows-1251``."""
    try:
        return charset_normalizer.utils.iana_name(
            codecs.lookup(str(name)).name.removesuffix("-sig")
        )
    except (LookupError, ValueError):
        raise InputError(
            f"there is no encoding {name!r}; examples are utf-8, cp1250, cp1251, cp932 and gbk"
        ) from None


def decoded(data: bytes, name: object, encoding: str | None = None) -> str:
    """Decode UTF-8 or UTF-16, or else the stated code page, which is 1252 by default."""
    page = encoding or "cp1252"
    allowed = [page] if page.startswith("utf") else ["utf_8", "utf_16", page]
    readings = charset_normalizer.from_bytes(data, cp_isolation=allowed, threshold=np.inf)
    # In a short file, valid UTF-8 can look less likely than its misreading.
    text = min(readings, key=lambda r: "utf_8" not in r.could_be_from_charset, default=None)
    hint = "name its encoding with bank.encoding or --encoding"
    if text is None or data.startswith(b"\xd0\xcf\x11\xe0"):  # The latter is an old workbook.
        raise InputError(
            f"{name}: this is not text in {', '.join(allowed).replace('_', '-')}; save it as CSV "
            f"in UTF-8 or as xlsx, or {hint}"
        )
    if encoding is None and text.could_be_from_charset == [page] and not data.isascii():
        warn(
            f"{name} is not UTF-8, so it was read in code page 1252 (Western European). If that "
            f"is not the one it was saved in, {hint}, or save it as UTF-8"
        )
    return unicodedata.normalize("NFC", str(text))


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def leaves_archive(path: str) -> bool:
    return bool(re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", path))


class Archive:
    """A zip file, which is never unpacked to disk."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name, self._bytes_left = name, 2 * MOST_UNPACKED
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise InputError(f"{name}: the archive is damaged: {error}") from None
        members = self._zip.infolist()
        self._members = {member.filename.replace("\\", "/"): member for member in members}
        # zipfile reads no more of a member than the size that it declares.
        sizes = [member.file_size for member in members]
        largest = max(sizes, default=0)
        if len(members) > MOST_MEMBERS or sum(sizes) > MOST_UNPACKED or largest > MOST_BYTES:
            raise InputError(
                f"{name}: it unpacks to more than the limits of {MOST_MEMBERS:,} files, "
                f"{MOST_BYTES // 10**6} MB for each and {MOST_UNPACKED // 10**6:,} MB in all"
            )
        for path in filter(leaves_archive, self._members):
            raise InputError(f"{name}: the path {path!r} leaves the archive")

    def __contains__(self, path: str) -> bool:
        return path in self._members

    def read(self, path: str) -> bytes:
        if path not in self:
            raise InputError(f"{self.name}: the archive has no {path}")
        self._bytes_left -= self._members[path].file_size  # Links can lead to one file many times.
        if self._bytes_left < 0:
            raise InputError(f"{self.name}: its links lead to more than can be unpacked")
        try:
            return self._zip.read(self._members[path])
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
            raise InputError(f"{self.name}: cannot unpack {path}: {error}") from None
