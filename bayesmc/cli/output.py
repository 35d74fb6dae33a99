"""Results to stdout, notes to stderr, and output paths checked before the work starts."""

import json
import math
import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesmc.errors import InputError
from bayesmc.files import writable

if TYPE_CHECKING:
    import pandas as pd


def add_format(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=["table", "json", "csv"], default="table")


def note(text: object) -> None:
    print(text, file=sys.stderr)


def check_outputs(outputs: list[str | None], inputs: list[str]) -> None:
    """Refuse outputs that cannot be written, or that would overwrite an input or each other."""
    taken = [Path(name).expanduser().resolve() for name in inputs]
    for name in filter(None, outputs):
        path = writable(name)
        if any(path == p or (path.exists() and p.exists() and path.samefile(p)) for p in taken):
            raise InputError(f"Writing {name} would overwrite a file that this command uses.")
        if "-" in inputs and path.exists() and os.path.samestat(path.stat(), os.fstat(0)):
            raise InputError(f"Writing {name} would overwrite the file that is being piped in.")
        taken.append(path)


def print_frame(frame: "pd.DataFrame", form: str, number: str = "{:.4f}") -> None:
    """Print the columns of `frame`, without its index, as a table, JSON rows or CSV."""
    if form == "json":
        rows = [
            {str(k): _json_value(v) for k, v in row.items()} for row in frame.to_dict("records")
        ]
        print(json.dumps(rows, indent=1, default=str))
    elif form == "csv":
        safe = frame.astype(object).map(_spreadsheet_text).rename(columns=_spreadsheet_text)
        safe.to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        print(frame.to_string(index=False, float_format=number.format, na_rep="-"))


def _json_value(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _spreadsheet_text(value: Any) -> Any:
    """A leading apostrophe makes a spreadsheet show text that it would run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if risky else value
