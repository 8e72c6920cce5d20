"""Bytes, text and archives, within stated limits."""

import io
import re
import unicodedata
import zipfile
import zlib
from pathlib import Path

import charset_normalizer

from shadowcat.errors import InputError

MOST_BYTES = 500_000_000
MOST_UNPACKED = 2_000_000_000
MOST_MEMBERS = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path) -> bytes:
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a possible file name")
    try:
        with path.open("rb") as file:  # A pipe or a device has no size until it is read.
            size = path.stat().st_size
            data = b"" if size > MOST_BYTES else file.read(size or MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}") from None
    if max(size, len(data)) > MOST_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MOST_BYTES // 10**6} MB")
    return data


def decoded(data: bytes, name: object) -> str:
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)
    # In a short file, valid UTF-8 can look less likely than its misreading.
    text = min(readings, key=lambda r: "utf_8" not in r.could_be_from_charset, default=None)
    if text is None or data.startswith(b"\xd0\xcf\x11\xe0"):  # The latter is an old workbook.
        raise InputError(
            f"{name}: this is not UTF-8, UTF-16 or Windows text; save it as CSV or xlsx"
        )
    return unicodedata.normalize("NFC", str(text))


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def leaves_archive(path: str) -> bool:
    return bool(re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.([/\\]|$)", path))


class Archive:
    """A zip file, which is never unpacked to disk."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name, self._allowance = name, 2 * MOST_UNPACKED
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise InputError(f"{name}: the archive is damaged: {error}") from None
        members = self._zip.infolist()
        self._members = {member.filename.replace("\\", "/"): member for member in members}
        # zipfile reads no more of a member than the size that it declares.
        sizes = [member.file_size for member in members]
        if (
            len(members) > MOST_MEMBERS
            or sum(sizes) > MOST_UNPACKED
            or max(sizes, default=0) > MOST_BYTES
        ):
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
        self._allowance -= self._members[path].file_size  # Links can lead to one file many times.
        if self._allowance < 0:
            raise InputError(f"{self.name}: its links lead to more than can be unpacked")
        try:
            return self._zip.read(self._members[path])
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, OSError) as error:
            raise InputError(f"{self.name}: cannot unpack {path}: {error}") from None
