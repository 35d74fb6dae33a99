"""The migration from file format 1, which named each model and left its defaults unwritten."""

from typing import Any

import numpy as np

from bayesmc.models.names import Spelling, read_names
from bayesmc.models.settings import defaults

type Record = dict[str, Any]

# What a name meant by leaving a setting out.
DEFAULTS = {"concentration": 1.0, "weight_concentration": 1.0}


def migrate(record: Record) -> Record:
    """The content of a file of format 1, as format 2 has it."""
    if (data := record["data"]) is not None:
        record = record | {"data": data | _as_read(data["per_position"])}
    if record["kind"] != "Comparison":
        return _result(record)
    return record | {
        "models": {name: _model(*read_names(name)) for name in record["table"]["index"]},
        "fits": {fit["model"]: _result(fit) for fit in record["fits"]},
        "posteriors": {post["model"]: _result(post) for post in record["posteriors"]},
        "counts": _counts(record["counts"]),
        "options": record["options"] | {"concentration": DEFAULTS["concentration"]},
        "search": None,
        "label_tests": [],
        "shortlist": (),
        "best": None,
    }


def _result(record: Record) -> Record:
    draws = record["batch"] | {"latent": {}, "dims": {}, "coords": {}, "prior_known": True}
    if "states" in draws["values"]:
        draws |= {"values": {}, "latent": _hierarchy(**draws["values"])}
    model = _model(*read_names(record["model"]))
    return record | {
        "model": model,
        "scale": (),
        "draws": draws,
        "counts": _counts(record["counts"]),
    }


def _model(spelling: Spelling) -> Record:
    settings: Record = {
        name: v for name, v in DEFAULTS.items() if name in defaults(spelling.family)
    }
    for name, value in spelling.settings.items():
        settings[name] = _model(value) if isinstance(value, Spelling) else value
    return {"family": spelling.family.__name__, "settings": settings}


def _counts(record: Record) -> Record:
    renamed = {"boundaries" if name == "edges" else name: value for name, value in record.items()}
    return renamed | _as_read(record["levels"])


def _as_read(columns: Record) -> Record:
    """Every column was read at the step being predicted, and none ran on in a forecast."""
    return {"calendar": {"columns": tuple(name.strip().casefold() for name in columns)}}


def _hierarchy(states: Any, state: Any, watched: Any) -> Record:
    """The states were flattened, and padded with zeros. No strength or count is 0."""
    unpadded = np.trim_zeros(states.ravel(), "b").reshape(-1, int(state[-1]) + 1)
    return {"states": unpadded, "state": state, "monitored": watched}
