"""A file's bytes and text, however it is compressed or encoded."""

import codecs
import io
import lzma
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes
from xopen import xopen

from bayesmc.errors import InputError
from bayesmc.readers.options import option

HEAD = 2**22
# In order of preference. UTF-16 and UTF-32 are known by their byte-order mark.
_ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252"]


def is_file(source: Any) -> bool:
    return isinstance(source, str | PathLike | io.IOBase)


def _unpacked(raw: IO[bytes]) -> Any:
    return xopen(raw, "rb", threads=0)


class File:
    """A path or an open file, and its first bytes."""

    def __init__(self, source: Any, encoding: str | None = None) -> None:
        self.held: bytes | None = None
        if isinstance(source, str | PathLike):
            self.path = Path(source).expanduser()
        else:
            self.path, content = Path(str(getattr(source, "name", "input"))), source.read()
            if isinstance(content, str):
                content, encoding = content.encode(), "utf-8"
            self.held = content
        if self.held is None and self.path.is_dir():
            raise InputError(
                f"{self.path} is a folder. Name a file in it; "
                "bayesmc.count takes a folder of Parquet files."
            )
        self.given_encoding = encoding
        with self.errors():
            if self.held is None and not self.path.is_file():
                self.held = self.path.read_bytes()
            with self._raw() as raw, _unpacked(raw) as stream:
                self.start = stream.read(HEAD)
                self.is_plain = self.held is None and stream is raw

    @property
    def suffix(self) -> str:
        """The extension in lower case, under any for compression."""
        kept = [s for s in map(str.lower, self.path.suffixes) if s not in (".gz", ".bz2", ".xz")]
        return kept[-1] if kept else ""

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Report what goes wrong in opening, unpacking or decoding as an InputError."""
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.path.name} is not text in the encoding {self.encoding} ({error}). "
                f"Name its encoding, as in {option('encoding', 'cp1252')}."
            ) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
            raise InputError(f"Cannot read {str(self.path)[:200]}: {cause}.") from None

    def _raw(self) -> IO[bytes]:
        return self.path.open("rb") if self.held is None else io.BytesIO(self.held)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._raw() as raw, _unpacked(raw) as stream:
            yield stream

    @contextmanager
    def text(self, skip: int = 0) -> Iterator[IO[str]]:
        """The text after `skip` lines, with every line end as a line feed."""
        with self.errors(), self.open() as stream:
            encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
            with io.TextIOWrapper(stream, encoding) as text:
                deque(islice(text, skip), maxlen=0)
                yield text

    @cached_property
    def encoding(self) -> str:
        name = self.given_encoding
        if name is None:
            sample = self.start
            if len(sample) == HEAD and b"\0" not in sample:
                sample = sample[: sample.rfind(b"\n")]  # The head may end inside a character.
            found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
            if not found:
                raise InputError(
                    f"{self.path.name} is not text in a usual encoding, nor another known format. "
                    f"Save it as UTF-8, or name its encoding with {option('encoding')}."
                )
            name = min((match.encoding for match in found), key=_ENCODINGS.index)
            name = "utf-8" if name == "ascii" else name
        try:
            "a".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise InputError(f"There is no encoding {name!r}; try 'utf-8' or 'cp1252'.") from None

    def lines_after(self, skip: int) -> list[str]:
        """The first lines after `skip` others, with their line ends."""
        with self.text(skip) as stream:
            lines = io.StringIO(stream.read(2**16) + stream.readline()).readlines()
            lines += islice(stream, max(0, 20 - len(lines)))
        if not any(map(str.strip, lines)):
            where = " below the skipped lines" if skip else ""
            raise InputError(f"{self.path.name} is empty{where}.")
        if "\0" in lines[0]:
            raise InputError(
                f"{self.path.name} is not text, Excel, Parquet or Stata. Save it as CSV; or if it "
                f"is UTF-16 with no byte-order mark, say {option('encoding', 'utf-16-le')}."
            )
        return lines[:2000]

    def blocks(self, skip: int, size: int | None) -> Iterator[str]:
        """The text after `skip` lines: all at once, or whole lines about `size` at a time."""
        with self.text(skip) as stream:
            while block := stream.read(size or -1) + stream.readline():
                yield block
