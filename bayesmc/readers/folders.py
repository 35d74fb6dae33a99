"""A folder of Parquet files, as row groups that can be read on any worker."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
from natsort import natsorted

from bayesmc.errors import InputError
from bayesmc.readers.chunks import needed_names
from bayesmc.readers.partial_counts import Plan

# A row group, the schema to read it with, and the columns to read.
type RowGroup = tuple[Any, pa.Schema, list[str]]


def row_groups(folder: Path, plan: Plan) -> list[RowGroup]:
    """In the natural order of the files' names. Each keeps its file's own columns and types."""
    from pyarrow.dataset import dataset, get_partition_keys, partitioning

    found = dataset(folder.absolute(), partitioning="hive")
    if not found.files:
        raise InputError(f"The folder {folder} holds no Parquet files.")
    # As numbers, the ids in the folder names id=007 and id=7 would be one.
    keys = pa.schema(
        key.with_type(pa.string()) if plan.options.is_id(key.name) else key
        for key in found.partitioning.schema
    )
    files = dataset(folder.absolute(), schema=keys, partitioning=partitioning(keys, flavor="hive"))
    groups: list[RowGroup] = []
    for file in natsorted(files.get_fragments(), key=lambda file: file.path):
        if not file.metadata.num_rows:
            continue
        schema = file.physical_schema
        for name in get_partition_keys(file.partition_expression).keys() - set(schema.names):
            schema = schema.append(keys.field(name))
        try:
            names = needed_names(
                schema.empty_table(), schema.names, plan.options, tuple(plan.columns)
            )
        except InputError as error:
            raise InputError(f"In {file.path}: {error}") from None
        groups += [(group, schema, names) for group in file.split_by_row_group()]
    return groups


def batches(size: int, group: RowGroup) -> Iterable[Any]:
    fragment, schema, columns = group
    rows = max(1, size // len(columns))
    return fragment.to_batches(schema, columns=columns, batch_size=rows, batch_readahead=1)
