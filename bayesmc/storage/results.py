"""Results as plain nested values, and back. The names used here are the file format."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from bayesmc.comparison.options import Options
from bayesmc.comparison.result import Comparison
from bayesmc.data.counts import Counts
from bayesmc.data.edges import Edges
from bayesmc.data.encoding import factorize
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import StateSpace, label_index
from bayesmc.data.windows import POSITION, SEQUENCE
from bayesmc.files import PathLike
from bayesmc.inference.batch import Batch
from bayesmc.inference.convergence import Diagnostics
from bayesmc.models.names import as_model
from bayesmc.results.base import Result
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior
from bayesmc.storage import archive

type Record = dict[str, Any]

_COUNTS = ("keys", "levels", "condition_on", "count")
_EDGES = ("openings", "opening_counts", "totals", "endings", "length_range")
_SEQUENCES = ("codes", "offsets", "frequency", "ids", "times", "n_gaps")
_BATCH = ("method", "shape", "values", "stats", "seed")


def save(result: Result | Comparison, path: PathLike) -> None:
    """Write `result` to one netCDF file. Of the data's other columns, only groupings are kept."""
    data = None if result.data is None else _sequences_record(result.data, result.counts)
    if isinstance(result, Comparison):
        record = {
            "kind": "Comparison",
            "table": _frame_record(result.table),
            "sensitivity": _frame_record(result.sensitivity),
            "fits": [_result_record(fit) for fit in result.fits.values()],
            "posteriors": [_result_record(post) for post in result.posteriors.values()],
            "counts": _counts_record(result.counts),
            "options": asdict(result.options),
            "notes": result.notes,
            "command": result.command,
        }
    else:
        record = _result_record(result)
    archive.write(record | {"data": data}, path)


def load(path: PathLike) -> Any:
    """Read a `Fit`, `Posterior` or `Comparison` that its `save` wrote.

    Examples
    --------
    >>> import bayesmc as bmc
    >>> path = getfixture("tmp_path") / "fit.nc"
    >>> bmc.MC(1).fit("aabab").save(path)
    >>> load(path).n_obs
    4
    """
    record = archive.read(path)
    data = None if record["data"] is None else _sequences(record["data"])
    if record["kind"] != "Comparison":
        return _result(record, data)
    return Comparison(
        table=_frame(record["table"]).rename_axis("model"),
        fits={fit["model"]: _result(fit, None) for fit in record["fits"]},
        posteriors={post["model"]: _result(post, data) for post in record["posteriors"]},
        sensitivity=_frame(record["sensitivity"]),
        counts=_counts(record["counts"]),
        data=data,
        options=Options(**record["options"]),
        notes=record["notes"],
        command=record["command"],
    )


def _attributes(value: Any, names: tuple[str, ...]) -> Record:
    return {name: getattr(value, name) for name in names}


def _result_record(result: Any) -> Record:
    record = {
        "kind": type(result).__name__,
        "model": result.model.name,
        # A function, such as a learning-rate schedule, has no portable form.
        "settings": {k: "a function" if callable(v) else v for k, v in result.settings.items()},
        "batch": _attributes(result.batch, _BATCH),
        "counts": _counts_record(result.counts),
    }
    if isinstance(result, Posterior):
        record["diagnostics"] = asdict(result.diagnostics)
    return record


def _result(record: Record, data: Sequences | None) -> Any:
    model, batch = as_model(record["model"]), Batch(_counts(record["counts"]), **record["batch"])
    if record["kind"] == "Fit":
        return Fit(model, batch, record["settings"])
    return Posterior(model, batch, record["settings"], Diagnostics(**record["diagnostics"]), data)


def _space_record(space: StateSpace) -> Record:
    return _attributes(space, ("own", "start", "end"))


def _counts_record(counts: Counts) -> Record:
    parts = {"space": _space_record(counts.space), "edges": _attributes(counts.edges, _EDGES)}
    return _attributes(counts, _COUNTS) | parts | {"cells": counts.cells}


def _counts(record: Record) -> Counts:
    parts: Record = {"space": StateSpace(**record["space"]), "edges": Edges(**record["edges"])}
    return Counts.from_cells(**record | parts)


def _sequences_record(data: Sequences, counts: Counts) -> Record:
    record = _attributes(data, _SEQUENCES) | {"space": _space_record(data.space)}
    used = {data.column_name(key) for key in counts.levels if key not in (POSITION, SEQUENCE)}
    for kind in ("per_sequence", "per_position"):
        record[kind] = {n: factorize(v) for n, v in getattr(data, kind).items() if n in used}
    return record


def _sequences(record: Record) -> Sequences:
    for kind in ("per_sequence", "per_position"):
        record[kind] = {
            name: pd.Categorical.from_codes(codes, label_index(labels), ordered=True)
            for name, (codes, labels) in record[kind].items()
        }
    return Sequences.from_codes(space=StateSpace(**record.pop("space")), **record)


def _frame_record(frame: pd.DataFrame) -> Record:
    return {"index": list(frame.index), "columns": {c: frame[c].tolist() for c in frame}}


def _frame(record: Record) -> pd.DataFrame:
    return pd.DataFrame(record["columns"], record["index"])
