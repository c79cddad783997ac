"""A file's bytes and its text. xopen decompresses, and Beautiful Soup names the encoding."""

import io
import logging
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

from xopen import xopen

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.tables.limits import MAX_LINE_CHARACTERS, check_unpacked

logger = logging.getLogger(__name__)

# C and Fortran programs fill a cell of text to its width with zero bytes.
_NUL_PADDING = re.compile(r'(?<!\0)\0+(?=[,;|"\s])')
_CHUNK_BYTES = 1 << 20
BLOCK_CHARACTERS = 4 << 20
_SAMPLE_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class File:
    """A file, which may be compressed or be a member of a zip."""

    path: Path
    name: str  # in messages, with any [N] that chose a table in it
    member: str | None = None  # its name in the zip at `path`
    content: bytes | None = None  # to read in its place, such as a worksheet as text

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream: IO[bytes]
            if self.content is not None:
                stream = io.BytesIO(self.content)
            elif self.member:
                stream = stack.enter_context(zipfile.ZipFile(self.path)).open(self.member)
            else:
                # Given no name, xopen goes by content: browsers unpack downloads and keep names.
                file = stack.enter_context(self.path.open("rb"))
                unnamed = stack.enter_context(open(file.fileno(), "rb", closefd=False))
                stream = xopen(unnamed, "rb", threads=0)
            yield stack.enter_context(stream)

    def require_small(self) -> None:
        """Refuse a file that is too large to read whole, without holding any of it."""
        size = 0
        with self.open() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                check_unpacked(size := size + len(chunk), self.name)


@dataclass(frozen=True)
class Text:
    """The lines of a file from number `start` up to `stop`, counted from 0."""

    file: File
    encoding: str
    start: int = 0
    stop: int | None = None

    @classmethod
    def of(cls, file: File, encoding: str | None = None) -> "Text":
        """Take a whole file, in the encoding that is named or else in the one that fits."""
        return cls(file, encoding or _encoding_of(file))

    def blocks(self, characters: int | None = None) -> Iterator[list[str]]:
        """Yield lists of lines. Each line ends with a newline, whatever the file has."""
        name, number = self.file.name, 0
        with self.file.open() as binary:
            stream = io.TextIOWrapper(binary, self.encoding)
            while self.stop is None or number < self.stop:
                try:
                    text = stream.read(characters or BLOCK_CHARACTERS)
                    text += stream.readline(MAX_LINE_CHARACTERS + 1)
                except UnicodeError:
                    raise CatalogError(
                        f"{name} is not all {self.encoding} text; name its encoding with --encoding"
                    ) from None
                if not text:
                    return
                # An accent can be typed in two ways, which would make two classes of one.
                text = unicodedata.normalize("NFC", text.removesuffix("\n") + "\n")
                text = _NUL_PADDING.sub("", text) if "\0" in text else text
                lines = io.StringIO(text if number else text.lstrip("\ufeff")).readlines()
                if len(longest := max(lines, key=len)) > MAX_LINE_CHARACTERS + 1:
                    raise CatalogError(
                        f"{name}, line {number + lines.index(longest) + 1}: longer than the limit "
                        f"of {MAX_LINE_CHARACTERS:,} characters"
                    )
                end = None if self.stop is None else self.stop - number
                if wanted := lines[max(0, self.start - number) : end]:
                    yield wanted
                number += len(lines)

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self.blocks())

    def sample(self) -> list[str]:
        """Give the first lines: enough to hold any header and some rows."""
        return list(chain(*islice(self.blocks(_SAMPLE_CHARACTERS), 2)))


def _encoding_of(file: File) -> str:
    if not (sample := _beyond_ascii(file)):
        return "utf-8"
    from bs4.dammit import UnicodeDammit

    # After any byte-order mark, in this order: a few words cannot tell 8-bit encodings apart.
    found = UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"])
    encoding, text = found.original_encoding or "utf-8", found.unicode_markup or ""
    if "\0" in _NUL_PADDING.sub("", text) or not encoding.startswith(("utf", "windows-1252")):
        raise CatalogError(
            f"{file.name} is not Parquet, FITS, VOTable or any other table that lupi reads; "
            "if it is text, name its encoding with --encoding"
        )
    if encoding == "windows-1252" and (word := re.search(r"\w{,20}[^\0-~]+\w{,20}", text)):
        logger.warning(
            f"{file.name} is not UTF-8, and is read as Windows-1252, which gives {word[0][:60]!r}. "
            "If that is wrong, name its encoding with --encoding, such as cp1250 or cp1251."
        )
    return encoding


def _beyond_ascii(file: File) -> bytes:
    """Give the first part of a file that shows its encoding, ending on a whole character."""
    with file.open() as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            if not chunk.isascii() or b"\0" in chunk:
                while chunk[-1] > 127 and len(chunk) < _CHUNK_BYTES + 4096:
                    if not (more := stream.read(2)):
                        break
                    chunk += more
                return chunk
            if b"\n" not in chunk and b"\r" not in chunk:
                break  # The limit on a line's length will refuse the file, however large it is.
    return b""
