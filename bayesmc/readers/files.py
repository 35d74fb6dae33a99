"""A file's bytes and text, however it is compressed or encoded."""

import bz2
import codecs
import gzip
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

from bayesmc.errors import InputError
from bayesmc.readers.options import option

HEAD = 2**22
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def is_file(source: Any) -> bool:
    return isinstance(source, str | PathLike | io.IOBase)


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
            with self.open() as stream:
                self.start = stream.read(HEAD)
                self.is_plain = isinstance(stream, io.BufferedReader)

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

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") if self.held is None else io.BytesIO(self.held) as raw:
            magic = raw.read(8)
            raw.seek(0)
            opener = next((o for key, o in _OPENERS.items() if magic.startswith(key)), None)
            yield raw if opener is None else opener(raw)

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        with self.errors(), self.open() as stream:
            encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
            yield io.TextIOWrapper(stream, encoding)

    @cached_property
    def encoding(self) -> str:
        name = self.given_encoding
        if name is None:
            sample = self.start
            if len(sample) == HEAD and b"\0" not in sample:
                sample = sample[: sample.rfind(b"\n")]  # The head may end inside a character.
            found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10).best()
            if found is None:
                raise InputError(
                    f"{self.path.name} is not text in a usual encoding, nor Excel or Parquet. "
                    f"Save it as UTF-8, or name its encoding with {option('encoding')}."
                )
            name = "utf-8" if found.encoding == "ascii" else found.encoding
        try:
            "a".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise InputError(f"There is no encoding {name!r}; try 'utf-8' or 'cp1252'.") from None

    def lines_after(self, skip: int) -> list[str]:
        """The first lines after `skip` others, with their line ends."""
        with self.text() as stream:
            deque(islice(stream, skip), maxlen=0)
            lines = io.StringIO(stream.read(2**16) + stream.readline()).readlines()
            lines += islice(stream, max(0, 20 - len(lines)))
        if not any(map(str.strip, lines)):
            where = " below the skipped lines" if skip else ""
            raise InputError(f"{self.path.name} is empty{where}.")
        if "\0" in lines[0]:
            raise InputError(f"{self.path.name} is not text, Excel or Parquet. Save it as CSV.")
        return lines[:2000]

    def blocks(self, skip: int, size: int | None) -> Iterator[str]:
        """The text after `skip` lines: all at once, or whole lines about `size` at a time."""
        with self.text() as stream:
            deque(islice(stream, skip), maxlen=0)
            while block := stream.read(size or -1) + stream.readline():
                yield block
