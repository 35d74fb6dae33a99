"""The `Source` of data that `read` has read."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.source import Source
from bayesmc.data.states import plain
from bayesmc.readers.binning import Compass
from bayesmc.readers.options import Options, as_list


def source_of(given: Any, options: Options, data: Sequences | Counts) -> Source:
    name = Path(given).name if isinstance(given, str | os.PathLike) else ""
    chosen = {
        field.name: value
        for field in fields(options)
        if (value := getattr(options, field.name)) is not field.default
    }
    words = [repr(name) if name else "source", *(f"{n}={_as_code(v)}" for n, v in chosen.items())]
    step = _step(data) if options.step is None else str(options.step)
    return Source(name, f"bayesmc.read({', '.join(words)})", step)


def _as_code(value: Any) -> str:
    if isinstance(value, Compass):
        return f"bayesmc.compass({value.sectors}, calm={value.calm}, keep_calm={value.keep_calm})"
    if isinstance(value, list | tuple | range | set | np.ndarray):
        return f"[{', '.join(map(_as_code, as_list(value)))}]"
    if isinstance(value := plain(value), float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value if isinstance(value, int | float | None) else str(value))


def _step(data: Sequences | Counts) -> str:
    """The grid that the times showed. Another file of the same kind may not show it."""
    if (calendar := data.calendar).step:
        return f"{calendar.step}{'month' if calendar.in_months else 'us'}"
    if isinstance(data, Counts) or data.lacks_grid or data.times is None:
        return ""
    first = data.times[data.offsets[(longest := data.lengths.argmax())] + data.space.start :][:2]
    has_step = data.lengths[longest] - data.space.start - data.space.end > 1
    return str(first[1] - first[0]) if has_step and first.dtype.kind in "iuf" else ""
