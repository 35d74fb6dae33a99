"""FASTA: a sequence of bases or amino acids per record."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmc.data.sequences import Sequences
from bayesmc.errors import InputError
from bayesmc.readers.files import File
from bayesmc.readers.labels import Labeller
from bayesmc.readers.options import Options, as_list, option

# IUPAC ambiguity codes, then alignment gaps and stops.
_UNSURE_BASES, _UNSURE_ACIDS, _NO_LETTER = "NRYSWKMBDHVX", "BJZX", "-.*?~"

_BASES = "ACGTU"

type Records = list[tuple[str, str]]


def is_fasta(head: list[str]) -> bool:
    lines = [line.strip() for line in head if line.strip() and not line.startswith(";")]
    letters = [line for line in lines if not line.startswith(">")]
    return bool(letters) and lines[0].startswith(">") and letters[0][0] not in "<0123456789"


def is_fastq(head: list[str]) -> bool:
    """Whether the lines begin with a title, bases, a plus and as many quality letters."""
    title, bases, plus, quality = [*filter(None, map(str.strip, head[:8])), *[""] * 4][:4]
    return title[:1] + plus[:1] == "@+" and len(bases) == len(quality)


def fasta_options(head: list[str], options: Options) -> Options:
    """`options` with ambiguity codes missing: those of bases or of proteins, as `head` suggests."""
    if options.missing is not None:
        return replace(options, missing=[str(x).upper() for x in as_list(options.missing)])
    letters = "".join(line.strip() for line in head if line[0] not in ">;").upper()
    share = sum(map(letters.count, "ACGTUN " + _NO_LETTER)) / max(1, len(letters))
    strays = set(filter(str.isalpha, letters)) - set(_BASES + _UNSURE_BASES)
    are_bases = share >= (0.9 if strays else 0.5)
    unsure = set((_UNSURE_BASES if are_bases else _UNSURE_ACIDS) + _NO_LETTER)
    return replace(options, missing=unsure - set(options.states or ()))


def records(file: File, skip: int, chunk_bytes: int | None = None) -> Iterator[Records]:
    """Each record's title and text. A chunk's first title is "" if it goes on with a record."""
    for block in file.blocks(skip, chunk_bytes):
        before, *rest = re.sub(r"\n;.*", "", "\n" + block).split("\n>")
        found = [(">" + title, text) for title, _, text in (r.partition("\n") for r in rest)]
        yield [("", before), *found] if before.strip() or not found else found


def read_fasta(found: Records, labeller: Labeller) -> Sequences:
    fold = labeller.options.case != "keep"
    try:
        letters = [text.encode("ascii").translate(None, b" \t\n") for _, text in found]
    except UnicodeError:
        raise InputError("A FASTA sequence holds a character that is not ASCII.") from None
    joined = b"".join(letters)
    points = np.frombuffer(joined.upper() if fold else joined, dtype=np.int8)
    offsets = np.append(0, np.cumsum([len(text) for text in letters]))
    names = np.array([[*title[1:].split(), ""][0] for title, _ in found], dtype=object)
    column = pd.Series(pd.Categorical.from_codes(points, [*map(chr, range(127))], validate=False))

    def record(place: int) -> str:
        return str(names[np.searchsorted(offsets, place, "right") - 1])

    codes, space = labeller.encode(column, locate=lambda place: (record(place), None))
    if labeller.declared is None and {"N", "R"} <= {str(x).upper() for x in labeller.missing}:
        for stray in [label for label in space.own if str(label).upper() not in _BASES][:1]:
            place = np.argmax(codes == space.code_of[stray])
            raise InputError(
                f"Record {record(int(place))!r} holds {str(stray)!r}, which is not a base. Correct "
                f"it, or list it in {option('missing')} or {option('states')}."
            )
    ids = names if len(set(names)) == len(names) else None
    return Sequences.from_codes(codes, offsets, space, ids=ids)
