"""`count`: data of any size as Counts, a chunk at a time, on a Dask cluster if there is one."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmc.arrays import blocks
from bayesmc.data.counts import Counts
from bayesmc.data.sequences import Sequences
from bayesmc.data.windows import lags_from, ordered_keys, period_length
from bayesmc.errors import InputError, whole_number
from bayesmc.progress import progress
from bayesmc.readers.chunks import Raw, file_chunks, needed_names, whole_sequences
from bayesmc.readers.files import is_file
from bayesmc.readers.folders import batches, row_groups
from bayesmc.readers.merge_counts import CountMerger
from bayesmc.readers.options import Options, as_list
from bayesmc.readers.partial_counts import PartialCounts, Plan, count_chunk


def count(
    source: Any,
    order: int | None = None,
    *,
    lags: Iterable[int] | None = None,
    by: str | Iterable[str] = (),
    condition_on: int | None = None,
    chunk_size: int = 2**21,
    progressbar: bool = True,
    **options: Any,
) -> Counts:
    """Count data that need not fit in memory. The result is that of `Counts(read(source), ...)`.

    Parameters
    ----------
    source
        A file; a folder of Parquet files, taken in natural order; a Dask DataFrame; or an iterable
        of chunks. Chunks that are frames are consecutive rows of one table, and flat arrays or
        lists are consecutive parts of one sequence. Folders and Dask DataFrames are counted on
        the current Dask cluster, if there is one.
    order, lags, by, condition_on
        As for `Counts`.
    chunk_size
        About how many cells of a file to hold at a time.
    progressbar
        Show progress on a terminal.
    **options
        Those of `read`, such as `state`, `id` and `time`. Each sequence's rows must lie together
        and in time order; data in which they cannot be joined are refused. Unless `end` is
        given, the first chunk decides whether the sequences finish.

    Returns
    -------
    Counts
        What `fit`, `sample` and `compare` take in place of sequences.

    Examples
    --------
    >>> count(iter([[1, 1, 2], [2, 1]]), 1).to_frame()
       lag_1  state  count
    0      1      1      1
    1      1      2      1
    2      2      1      1
    3      2      2      1
    """
    keys = ordered_keys([*as_list(by), *lags_from(order, lags)])
    if any(map(period_length, keys)):
        raise InputError("Periods are not counted in chunks. Use bayesmc.read, or a time column.")
    if condition_on is not None:
        condition_on = whole_number("condition_on", condition_on)
    plan = Plan(keys, condition_on, Options.of(options))
    counts_by_chunk = _partial_counts(source, plan, whole_number("chunk_size", chunk_size, 1))
    merger = CountMerger(plan)
    with progress("Counting", show=progressbar):
        for counts in counts_by_chunk:
            merger.add(counts)
    return merger.total()


def _partial_counts(source: Any, plan: Plan, size: int) -> Iterator[PartialCounts]:
    if hasattr(source, "to_delayed"):
        return _from_dask(source, plan)
    if isinstance(source, str | PathLike) and Path(source).expanduser().is_dir():
        return _from_folder(Path(source).expanduser(), plan, size)
    if is_file(source):
        return _in_turn(file_chunks(source, plan.options, 8 * size), plan)
    if isinstance(source, np.ndarray) and source.ndim:
        parts = blocks(len(source), source[:1].size, size)
        return _in_turn((source[part] for part in parts), plan)
    if isinstance(source, Sequences) or hasattr(source, "columns") or hasattr(source, "to_frame"):
        return _in_turn([source], plan)
    if isinstance(source, Mapping | Set) or not isinstance(source, Iterable):
        raise InputError(
            f"Cannot count a {type(source).__name__}. Give a file, a folder of Parquet files, "
            "a Dask DataFrame or an iterable of chunks."
        )
    return _in_turn(map(_not_a_label, source), plan)


def _not_a_label(chunk: Any) -> Any:
    if np.isscalar(chunk) or isinstance(chunk, PathLike):
        raise InputError(
            f"A chunk is an array, a list or a frame, not {chunk!r:.60}. A list of labels goes to "
            "bayesmc.Counts; for several files, count each and add the counts with +."
        )
    return chunk


def _next_plan(counts: PartialCounts) -> Plan:
    """The markers and the time grid that the first chunk shows, to which the rest are held."""
    plan = counts.plan
    if counts.timeline is None or counts.timeline.grid is None:
        return plan
    return replace(plan, options=replace(plan.options, step=counts.timeline.grid))


def _in_turn(chunks: Iterable[Raw], plan: Plan) -> Iterator[PartialCounts]:
    if plan.options.needs_whole_sequences:
        chunks = whole_sequences(chunks, plan.options)
    for chunk in chunks:
        if (counts := count_chunk(chunk, plan)) is not None:
            plan = _next_plan(counts)
            yield counts


def _count_part(load: Callable[[Any], Iterable[Raw]], part: Any, plan: Plan) -> list[PartialCounts]:
    return list(_in_turn(load(part), plan))


def _spread(
    load: Callable[[Any], Iterable[Raw]], parts: list[Any], plan: Plan
) -> Iterator[PartialCounts]:
    """The partial counts of each of `parts`, in order, counted by Dask."""
    import dask

    task, client = dask.delayed(_count_part), _client()
    while parts:
        first = task(load, parts.pop(0), dask.delayed(plan, traverse=False)).compute()
        yield from first
        if first:
            plan = _next_plan(first[0])
            break
    tasks = [task(load, part, dask.delayed(plan, traverse=False)) for part in parts]
    if client is None:
        for counts_by_chunk in dask.compute(*tasks):
            yield from counts_by_chunk
        return
    futures = client.compute(tasks)[::-1]
    try:
        while futures:
            yield from futures.pop().result()
    finally:
        client.cancel(futures)


def _client() -> Any:
    """The current Dask client, if any. There can be none unless its package is imported."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None


def _alone(part: Any) -> list[Any]:
    return [part]


def _from_dask(source: Any, plan: Plan) -> Iterator[PartialCounts]:
    if isinstance(getattr(source, "_meta", None), pd.DataFrame):
        source = source[
            needed_names(source._meta, source.columns, plan.options, tuple(plan.columns))
        ]
    elif getattr(source, "ndim", 1) != 1:
        source = source.rechunk({1: -1})
    parts = source.to_delayed()
    parts = parts if isinstance(parts, list) else list(parts.flat)
    if plan.options.needs_whole_sequences:
        return _in_turn((part.compute() for part in parts), plan)
    return _spread(_alone, parts, plan)


def _from_folder(folder: Path, plan: Plan, size: int) -> Iterator[PartialCounts]:
    try:
        groups, load = row_groups(folder, plan), partial(batches, size)
        if _client() is None or plan.options.needs_whole_sequences:
            yield from _in_turn((batch for group in groups for batch in load(group)), plan)
        else:
            yield from _spread(load, groups, plan)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {folder} as one table of Parquet files: {error}") from None
