"""Plain nested values in one netCDF file: arrays as variables, the rest as JSON, never pickle."""

import datetime as dt
import json
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc import __version__
from bayesmc.errors import InputError
from bayesmc.files import PathLike, replacing

FORMAT = 1

# Types that JSON lacks: the class, its parts, and the way back. Subclasses come first.
_TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "dict": (dict, lambda d: [[k, v] for k, v in d.items()], dict),
    "tuple": (tuple, list, tuple),
    "frozenset": (frozenset, list, frozenset),
    "range": (range, lambda r: [r.start, r.stop], lambda ends: range(*ends)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, str, Fraction),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: pd.Timedelta(span).isoformat(), pd.Timedelta),
    "period": (pd.Period, lambda p: [str(p), p.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda i: [i.left, i.right, i.closed], lambda p: pd.Interval(*p)),
}


def write(content: dict[str, Any], path: PathLike) -> None:
    """Replace `path` by a file that holds `content`."""
    arrays: dict[int, tuple[str, Any]] = {}
    text = json.dumps(_encode(content, "result", arrays))
    variables = {name: _numeric(array) for name, array in arrays.values()}
    dataset = xr.Dataset(
        {name: ([f"{name}_{i}" for i in range(v.ndim)], v) for name, v in variables.items()},
        attrs={
            "bayesmc_format": FORMAT,
            "bayesmc_version": __version__,
            "content": text,
            "sha256": _digest(text, variables),
        },
    )
    # Draws barely compress; codes and counts do.
    packed = {
        n: {"zlib": True, "complevel": 1} for n, v in variables.items() if v.dtype.kind != "f"
    }
    with replacing(path) as draft:
        dataset.to_netcdf(draft, engine="h5netcdf", encoding=packed)


def read(path: PathLike) -> dict[str, Any]:
    """What `write` stored, once its format and checksum are found right."""
    if not Path(path).expanduser().is_file():
        raise InputError(f"There is no file {path}.")
    try:
        dataset = xr.load_dataset(Path(path).expanduser(), engine="h5netcdf", decode_cf=False)
        version, text = int(dataset.attrs["bayesmc_format"]), dataset.attrs.get("content", "")
    except Exception as error:  # HDF5 reports damage through errors of many kinds.
        raise InputError(f"{path} is damaged, or is not a result that bayesmc saved.") from error
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer bayesmc; this version reads up to format "
            f"{FORMAT}. Upgrade bayesmc to open it."
        )
    variables = {str(name): variable.values for name, variable in dataset.items()}
    if dataset.attrs.get("sha256") != _digest(str(text), variables):
        raise InputError(f"{path} is damaged: its checksum does not match. Save it again.")
    return _decode(json.loads(text), variables)


def _numeric(array: Any) -> Any:
    """The same bytes in a type that netCDF stores as it is."""
    array = np.ascontiguousarray(array)
    return array.view(f"i{array.itemsize}") if array.dtype.kind in "bmM" else array


def _digest(text: str, variables: dict[str, Any]) -> str:
    digest = sha256(text.encode(errors="replace"))
    for name in sorted(variables):
        digest.update(np.ascontiguousarray(variables[name]).data)
    return digest.hexdigest()


def _encode(value: Any, name: str, arrays: dict[int, tuple[str, Any]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [_encode(item, name, arrays) for item in value]
    if isinstance(value, np.ndarray):
        layout = {"dtype": value.dtype.str, "shape": value.shape}
        # A variable costs kilobytes of its own, so small arrays go with the text.
        small = value.size <= (0 if value.dtype.kind in "mM" else 64)
        if small or value.dtype.kind in "OUS":
            return layout | {"items": _encode(value.ravel().tolist(), name, arrays)}
        stored = arrays.setdefault(id(value), (f"{name}_{len(arrays)}", value))
        return layout | {"variable": stored[0]}
    if isinstance(value, dict) and all(isinstance(k, str) and k.isidentifier() for k in value):
        return {"record": {key: _encode(item, key, arrays) for key, item in value.items()}}
    for tag, (kind, parts, _) in _TYPES.items():
        if isinstance(value, kind):
            return {tag: _encode(parts(value), name, arrays)}
    raise InputError(
        f"Cannot save {value!r}: a {type(value).__name__} has no portable form. Use labels that "
        "are text, numbers, dates or tuples of those."
    )


def _decode(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, list):
        return [_decode(item, variables) for item in value]
    if not isinstance(value, dict):
        return value
    if "variable" in value:
        if np.dtype(value["dtype"]).hasobject:
            raise InputError("The file is damaged: it holds an array of an impossible type.")
        return variables[value["variable"]].view(value["dtype"]).reshape(value["shape"])
    if "items" in value:
        items = _decode(value["items"], variables)
        return np.fromiter(items, value["dtype"], len(items)).reshape(value["shape"])
    ((tag, parts),) = value.items()
    if tag == "record":
        return {key: _decode(item, variables) for key, item in parts.items()}
    return _TYPES[tag][2](_decode(parts, variables))
