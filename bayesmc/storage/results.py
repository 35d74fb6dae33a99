"""Results as plain nested values, and back. The names used here are the file format."""

from dataclasses import asdict
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from bayesmc.comparison.labels import LabelTest
from bayesmc.comparison.options import Options
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.search import Search
from bayesmc.data.boundaries import BoundaryCounts
from bayesmc.data.calendar import Calendar
from bayesmc.data.counts import Counts
from bayesmc.data.encoding import factorize_column
from bayesmc.data.sequences import Sequences
from bayesmc.data.source import Source
from bayesmc.data.states import StateSpace, label_index
from bayesmc.data.windows import column_of, reads_column
from bayesmc.errors import InputError
from bayesmc.files import PathLike
from bayesmc.inference.convergence import Diagnostics
from bayesmc.inference.draws import Draws
from bayesmc.models.base import Model
from bayesmc.models.names import ByName
from bayesmc.models.registry import FAMILIES
from bayesmc.results.datasets import as_dataset, sample_stats
from bayesmc.results.fit import Fit
from bayesmc.results.posterior import Posterior
from bayesmc.results.result import Result
from bayesmc.storage import archive, format_1
from bayesmc.storage.archive import Group

type Record = dict[str, Any]

_COUNTS = ("keys", "levels", "condition_on", "count", "survey_weight", "unscored")
_BOUNDARIES = (
    "openings",
    "opening_counts",
    "totals",
    "endings",
    "length_range",
    "groups",
    "survey_weight",
    "is_cut_off",
)
_SEQUENCES = (
    "codes",
    "offsets",
    "frequency",
    "weights",
    "ids",
    "times",
    "n_gaps",
    "n_gaps_left_out",
    "longest_hole",
    "lacks_grid",
    "is_cut_off",
    "final_states",
)
_DRAWS = ("method", "shape", "values", "stats", "seed", "latent", "dims", "coords", "prior_known")


def save(result: Result | Comparison, path: PathLike) -> None:
    """Write `result` to one netCDF file. Of the data's other columns, only groupings are kept."""
    data = None if result.data is None else _sequences_record(result.data, result.counts)
    if isinstance(result, Comparison):
        record = {
            "kind": "Comparison",
            "table": _frame_record(result.table),
            "sensitivity": _frame_record(result.sensitivity),
            "models": {name: _model_record(model) for name, model in result.models.items()},
            "fits": {name: _result_record(fit) for name, fit in result.fits.items()},
            "posteriors": {
                name: _result_record(post, quote(name, safe="()[],='") + "/")
                for name, post in result.posteriors.items()
            },
            "counts": _counts_record(result.counts),
            "options": asdict(result.options),
            "notes": result.notes,
            "command": result.command,
            "search": result.search and asdict(result.search),
            "label_tests": [asdict(test) for test in result.label_tests],
            "shortlist": result.shortlist,
            "best": _refit_record(result),
        }
    else:
        record = _result_record(result)
    archive.write(record | {"data": data, "source": result.source._asdict()}, path)


def load(path: PathLike) -> Any:
    """Read a saved result. One of your own family loads once its class is imported.

    Parameters
    ----------
    path
        A file that `save` or `--out` wrote, in this version or an earlier one.

    Returns
    -------
    Fit, Posterior or Comparison
        Whichever was saved.

    Examples
    --------
    >>> bmc.MC(1).fit("aabab").save("fit.nc")
    >>> load("fit.nc").n_obs
    4
    """
    record, version = archive.read(path)
    if version == 1:
        record = format_1.migrate(record)
    data = None if record["data"] is None else _sequences(record["data"])
    source = Source(**record.get("source", {}))
    if record["kind"] != "Comparison":
        return _result(record, data, source)
    result = Comparison(
        table=_frame(record["table"]).rename_axis("model"),
        models=ByName({name: _model(model) for name, model in record["models"].items()}),
        fits=ByName({name: _result(fit, data, source) for name, fit in record["fits"].items()}),
        posteriors=ByName(
            {name: _result(post, data, source) for name, post in record["posteriors"].items()}
        ),
        sensitivity=_frame(record["sensitivity"]),
        counts=_counts(record["counts"]),
        data=data,
        options=Options(**record["options"]),
        notes=record["notes"],
        command=record["command"],
        search=record["search"] and Search(**record["search"]),
        label_tests=tuple(LabelTest(**test) for test in record["label_tests"]),
        shortlist=record["shortlist"],
        source=source,
    )
    if record["best"] is not None:
        vars(result)["best"] = _result(record["best"], data, source)  # where it is cached
    return result


def _refit_record(result: Comparison) -> Record | None:
    """`best`, unless it is one of the compared results. Commands then need not sample it again."""
    name = result.verdict.recommended
    if name is None or result.best in (result.fits.get(name), result.posteriors.get(name)):
        return None
    return _result_record(result.best, "best/")


def _attributes(value: Any, names: tuple[str, ...]) -> Record:
    return {name: getattr(value, name) for name in names}


def _result_record(result: Result, folder: str = "") -> Record:
    """A posterior's stored draws and statistics go in `folder`, as ArviZ's groups."""
    predictor, draws = result.predictor, _attributes(result.predictor.draws, _DRAWS)
    record = {
        "kind": type(result).__name__,
        "model": _model_record(result.model),
        # A function, such as a learning-rate schedule, has no portable form.
        "settings": {k: "a function" if callable(v) else v for k, v in result.settings.items()},
        "scale": predictor.estimator.scale,
        "draws": draws,
        "counts": _counts_record(result.counts),
    }
    if isinstance(result, Posterior):
        record["diagnostics"] = asdict(result.diagnostics)
        if stored := predictor.stored_variables():
            dataset = as_dataset(predictor, stored, portable=True)
            draws["values"] = Group(folder + "posterior", dataset, draws["values"])
        if draws["stats"]:
            draws["stats"] = Group(folder + "sample_stats", sample_stats(predictor), draws["stats"])
    return record


def _result(record: Record, data: Sequences | None, source: Source) -> Any:
    estimator = _model(record["model"]).estimator(_counts(record["counts"]))
    predictor = estimator.scaled(record["scale"]).predictor(Draws(**record["draws"]))
    if record["kind"] == "Fit":
        return Fit(predictor, record["settings"], source=source)._with_data(data)
    diagnostics = Diagnostics(**record["diagnostics"])
    return Posterior(predictor, record["settings"], data, diagnostics=diagnostics, source=source)


def _model_record(model: Model) -> Record:
    """Every setting is written, defaults too."""
    settings = {
        name: _model_record(value) if isinstance(value, Model) else value
        for name, value in model.settings.items()
    }
    return {"family": type(model).__name__, "settings": settings}


def _model(record: Record) -> Model:
    if (family := FAMILIES.get(record["family"].casefold())) is None:
        raise InputError(
            f"This result is of the family {record['family']}, which is not bayesmc's own. Import "
            "or define that class in Python, and then load the file."
        )
    settings = {
        name: _model(value)
        if isinstance(value, dict) and value.keys() == {"family", "settings"}
        else value
        for name, value in record["settings"].items()
    }
    return family(**settings)


def _space_record(space: StateSpace) -> Record:
    return _attributes(space, ("own", "start", "end"))


def _counts_record(counts: Counts) -> Record:
    boundaries = _attributes(counts.boundaries, _BOUNDARIES)
    parts = {"space": _space_record(counts.space), "boundaries": boundaries}
    return (
        _attributes(counts, _COUNTS)
        | parts
        | {"cells": counts.cells, "calendar": asdict(counts.calendar)}
    )


def _counts(record: Record) -> Counts:
    space, boundaries = (
        StateSpace(**record.pop("space")),
        BoundaryCounts(**record.pop("boundaries")),
    )
    record["calendar"] = Calendar(**record["calendar"])
    return Counts.from_cells(**record, space=space, boundaries=boundaries)


def _sequences_record(data: Sequences, counts: Counts) -> Record:
    record = _attributes(data, _SEQUENCES) | {"space": _space_record(data.space)}
    record["calendar"] = asdict(data.calendar)
    used = {data.column_name(column_of(key)) for key in counts.levels if reads_column(key, data)}
    for kind in ("per_sequence", "per_position"):
        record[kind] = {n: factorize_column(v) for n, v in getattr(data, kind).items() if n in used}
    return record


def _sequences(record: Record) -> Sequences:
    for kind in ("per_sequence", "per_position"):
        record[kind] = {name: _column(*coded) for name, coded in record[kind].items()}
    record["calendar"] = Calendar(**record["calendar"])
    return Sequences.from_codes(space=StateSpace(**record.pop("space")), **record)


def _column(codes: Any, labels: Any) -> Any:
    if isinstance(labels, np.ndarray):
        return pd.api.extensions.take(labels, codes, allow_fill=True)
    return pd.Categorical.from_codes(codes, label_index(labels), ordered=True)


def _frame_record(frame: pd.DataFrame) -> Record:
    return {"index": list(frame.index), "columns": {c: frame[c].tolist() for c in frame}}


def _frame(record: Record) -> pd.DataFrame:
    return pd.DataFrame(record["columns"], record["index"])
