"""Where a table begins under its titles, and whether its first row is a header."""

import re
from collections import Counter
from statistics import median_high
from typing import NamedTuple

from bayesmc.errors import InputError
from bayesmc.readers.cells import MISSING_WORDS, is_number, name_key, squeezed, value_of
from bayesmc.readers.options import Options, as_list, option

type Rows = list[list[str]]

# Words that name a column of states, and are not states themselves.
COLUMN_WORD = re.compile(
    r"(?!(unknown|no|other|missing|invalid|undefined)[ _.])"
    r"(.*[ _.])?(state|status|activity|event|action|weather|direction|symbol|label|category|class"
    r"|value|sequence|phrase|behaviou?r|observation|outcome|condition|regime|rating|type|code"
    r"|name|word|token|level|stage)s?"
)
# A first cell that never recurs is a header, where under one cell in this many is seen only once.
_ROWS_PER_NOVELTY = 200


class Header(NamedTuple):
    """The first row of data, and the names above it, if any."""

    first: int
    names: list[str] | None


def filled(row: list[str]) -> int:
    return sum(map(bool, row))


def find_header(rows: Rows, options: Options) -> Header:
    """Read the header from the first `rows` of a table, whose cells are trimmed."""
    held = [place for place, row in enumerate(rows) if any(row)]
    if not held:
        where = " below the skipped rows" if options.skip else ""
        raise InputError(f"The table is empty{where}.")
    wanted = {squeezed(name) for name in options.names if not name.isdigit()}
    if wanted and options.header is not False:
        hits = [len(wanted.intersection(map(squeezed, rows[place]))) for place in held[:50]]
        if max(hits):
            place = held[hits.index(max(hits))]
            return Header(place + 1, rows[place])
    while options.skip is None and len(held) > 1 and rows[held[0]][0].startswith("# "):
        if filled(rows[held[0]]) > 1 and filled(rows[held[0]]) == filled(rows[held[-1]]):
            break
        held = held[1:]
    widths = [filled(rows[place]) for place in held]
    if median_high(widths) == 1 and max(widths[len(widths) // 2 :]) == 1 and widths[0] < 3:
        return _one_column(rows, held, options)
    if options.skip is None:
        held = held[_titles(rows, held, widths) :]
    top = held[0]
    has_header = options.header
    if has_header is None:
        has_header = options.layout == "matrix" or _names_columns(rows[top], rows[top + 1 :])
    return Header(top + 1, rows[top]) if has_header else Header(top, None)


def _titles(rows: Rows, held: list[int], widths: list[int]) -> int:
    """How many rows are titles: narrow or set apart, with text that the table never holds."""
    usual = median_high(widths)
    for count, place in enumerate(held[:-1]):
        if has_corner(rows[place], rows[place + 1 :]):
            return count
        first = next(filter(None, rows[place]))
        apart = any(not any(row) for row in rows[place + 1 : place + 6]) and widths[count] <= 2
        narrow = widths[count] < max(2, (usual + 1) // 2) or (apart and widths[count] < usual)
        if not (narrow or first.startswith("#") or (apart and first.endswith(":"))):
            return count
        if is_number(first) or any(first in row for row in rows[place + 1 :]):
            return count
    return 0


def has_corner(top: list[str], below: Rows) -> bool:
    """Whether `top` heads a table whose first column names the rows, as in a matrix."""
    rows = [row for row in below if any(row)]
    if not rows:
        return False
    left = next(place for place, cell in enumerate(rows[0]) if cell)
    heads = top[left + 1 : len(rows[0])]
    while heads and not heads[-1]:
        heads.pop()
    names = [row[left] for row in rows if len(row) > left]
    if not (heads and all(heads) and all(names)) or len(set(heads)) < len(heads):
        return False
    if len(set(names)) < len(names):
        return False
    body = {cell for row in rows for cell in row[left + 1 :] if cell}
    square = len(set(heads).intersection(names)) >= max(2, len(names) - 1)
    if square and all(map(is_number, body)) and not is_number(top[left]) and top[left] not in names:
        return True
    return not top[left] and (body.isdisjoint(heads) or _count_up(names))


def _count_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not cells[0].isdecimal():
        return False
    return cells == [str(int(cells[0]) + step) for step in range(len(cells))]


def _names_columns(top: list[str], below: Rows) -> bool:
    if has_corner(top, below):
        return True
    if not any(map(any, below)) and len(set(filter(None, top))) < filled(top):
        return False
    below = [row for row in below if row != top] or below
    columns = [{row[at] for row in below if at < len(row)} - {""} for at in range(len(top))]
    cells = [(cell, column) for cell, column in zip(top, columns, strict=True) if cell]
    seen = set().union(*below)
    numbers = [cell for cell, _ in cells if is_number(cell)]
    words = [(cell, column) for cell, column in cells if not is_number(cell)]
    if any(cell in seen for cell, _ in words):
        return False
    odd = (_unlike(x, [*column - MISSING_WORDS]) for x, column in words if x not in MISSING_WORDS)
    if not numbers or any(odd):
        return True
    if _count_up(numbers):
        if not seen.issuperset(numbers):
            return True
    elif seen.intersection(numbers):
        return False
    elif len(set(numbers)) == len(numbers) > 2:
        return True
    raise _undecided(", ".join(top[:5]))


def _one_column(rows: Rows, held: list[int], options: Options) -> Header:
    cells = [next(filter(None, rows[place])) for place in held]
    missing = MISSING_WORDS.union(map(str, as_list(options.missing)))
    declared = set(map(value_of, options.states or ()))

    def observed(count: int) -> bool:
        cell = cells[count]
        if cell in missing or declared:
            return cell in missing or value_of(cell) in declared
        return is_number(cell) or cell in cells[count + 1 :]

    leading = next((count for count in range(len(cells)) if observed(count)), len(cells))
    top = 0
    if options.skip is None:
        # Titles stand above an empty row, and read as phrases.
        for count in range(1, min(leading + 1, len(cells), 10)):
            if held[count] > held[count - 1] + 1 and " " in " ".join(rows[held[0]]).strip():
                top = count if count < leading or options.header is False else top
        titled = top + 1 < leading and " " in cells[top] and options.header is not False
        if (
            titled
            and " " not in cells[top + 1]
            and _is_column_word(cells[top + 1], cells[top + 2 :])
        ):
            top += 1
    rest = [cell for cell in cells[top + 1 :] if cell not in missing]
    has_header = options.header
    if has_header is None:
        cell = cells[top]
        if top >= leading:
            has_header = not declared and cell not in missing and _heads_anyway(cell, rest)
        elif declared or _unlike(cell, rest) or _is_column_word(cell, rest):
            has_header = True
        elif options.split_on is not None and (not options.split_on or options.split_on in cell):
            has_header = False
        elif len(rest) >= _ROWS_PER_NOVELTY * (1 + list(Counter(rest).values()).count(1)):
            has_header = True
        else:
            raise _undecided(cell)
    return Header(held[top] + 1, rows[held[top]]) if has_header else Header(held[top], None)


def _is_column_word(cell: str, rest: list[str]) -> bool:
    """Whether `cell` is a usual name for a column, and could hardly be a state like the `rest`."""
    found = COLUMN_WORD.fullmatch(name_key(cell))
    if not found or found[0] == "action":  # It is a genre, too.
        return False
    return not (found[2] and all(name_key(other).endswith(found[3]) for other in rest))


def _heads_anyway(cell: str, rest: list[str]) -> bool:
    """Whether a first cell that is a number, or occurs again, is a header all the same."""
    others = Counter(rest)
    again = others.pop(cell, 0)
    if not others or cell.lower() in ("none", "true", "false"):
        return False
    if is_number(cell):
        # pandas calls a column with no name 0.
        unnamed = cell == "0" and not again and len(rest) >= 4 * len(others)
        if unnamed or not (again or any(map(is_number, others))):
            raise _undecided(cell)
        return False
    if len(cell) < 2 or rest[0] == cell or not is_rare(again, len(rest)):
        return False
    if _is_column_word(cell, rest) or (len(rest) >= 20 and _unlike(cell, [*others])):
        return True
    if 20 * again <= min(others.values()):
        raise _undecided(cell)
    return False


def is_rare(count: int, n: int) -> bool:
    """Whether `count` cells among `n` are as few as the headers of files that were joined."""
    return n > 3 and 0 < count <= max(1, n // 50)


def _unlike(cell: str, rest: list[str]) -> bool:
    """Whether `cell` is a word above numbers, single letters or truth values."""
    rest = [other for other in rest if other[0] != "#"]  # A spreadsheet's errors.
    if all(map(is_number, rest)) or {other.lower() for other in rest} <= {"true", "false"}:
        return True
    return len(cell) > 2 and " " not in cell and all(len(other) == 1 for other in rest)


def _undecided(text: str) -> InputError:
    spelt = text.isalpha() and len(set(text)) < 0.7 * len(text)
    return InputError(
        f"The first row, {text[:60]!r}, could be a header or an observation. Say which with "
        f"{option('header', True)} or {option('header', False)}; "
        f"{option('skip')} leaves out title rows."
        + f" If each letter is an observation, say {option('split_on', '')}."
        * spelt
    )
