"""Plain nested values in one netCDF file: arrays as variables, the rest as JSON, never pickle."""

import datetime as dt
import json
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc.errors import InputError
from bayesmc.files import PathLike, replacing
from bayesmc.parallel import in_thread
from bayesmc.version import __version__

FORMAT = 2
_SMALL = 64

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


class Group(NamedTuple):
    """A labelled `dataset` for other programs to read, at `path` in the file.

    It stands for a dict of `arrays`, whose bytes are those of its variables of the same names.
    """

    path: str
    dataset: xr.Dataset
    arrays: dict[str, Any]


def write(content: dict[str, Any], path: PathLike) -> None:
    """Replace `path` by a file that holds `content`."""
    arrays: dict[int, tuple[str, Any]] = {}
    groups: dict[str, xr.Dataset] = {}
    text = json.dumps(_encode(content, "result", arrays, groups))
    variables = {name: _numeric(array) for name, array in arrays.values()}
    root = groups["/"] = xr.Dataset(
        {name: ([f"{name}_{i}" for i in range(v.ndim)], v) for name, v in variables.items()}
    )
    root.attrs = {"bayesmc_format": FORMAT, "bayesmc_version": __version__, "content": text}
    root.attrs["sha256"] = _digest(text, _variables(groups))
    # Draws barely compress; codes and counts do.
    packed = {
        n: {"zlib": True, "complevel": 1} for n, v in variables.items() if v.dtype.kind != "f"
    }
    # HDF5 does not survive a failed write, so it writes to memory.
    tree, file = xr.DataTree.from_dict(groups), BytesIO()
    in_thread(lambda: tree.to_netcdf(file, engine="h5netcdf", encoding={"/": packed}))
    with replacing(path) as draft:
        draft.write_bytes(file.getvalue())


def read(path: PathLike) -> tuple[dict[str, Any], int]:
    """What `write` stored, once its checksum is found right; and its format."""
    if not Path(path).expanduser().is_file():
        raise InputError(f"There is no file {path}.")
    try:
        # By its path, xarray would give an older file of that name that is still open.
        file = BytesIO(Path(path).expanduser().read_bytes())
        tree = xr.load_datatree(file, engine="h5netcdf", decode_cf=False)
        version, text = int(tree.attrs["bayesmc_format"]), tree.attrs.get("content", "")
    except Exception as error:  # HDF5 reports damage through errors of many kinds.
        raise InputError(f"{path} is damaged, or is not a result that bayesmc saved.") from error
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer bayesmc; this version reads up to format "
            f"{FORMAT}. Upgrade bayesmc to open it."
        )
    variables = _variables(tree.to_dict())
    if tree.attrs.get("sha256") != _digest(str(text), variables):
        raise InputError(f"{path} is damaged: its checksum does not match. Save it again.")
    return _decode(json.loads(text), variables), version


def _variables(groups: dict[str, xr.Dataset]) -> dict[str, Any]:
    """Every variable of a file, by its path from the root."""
    return {
        f"{path}/{name}".lstrip("/"): variable.values
        for path, dataset in groups.items()
        for name, variable in dataset.items()
    }


def _numeric(array: Any) -> Any:
    """The same bytes in a type that netCDF stores as it is."""
    array = np.ascontiguousarray(array)
    return array.view(f"i{array.itemsize}") if array.dtype.kind in "bmM" else array


def _layout(array: Any) -> dict[str, Any]:
    return {"dtype": array.dtype.str, "shape": array.shape}


def _digest(text: str, variables: dict[str, Any]) -> str:
    digest = sha256(text.encode(errors="replace"))
    for name in sorted(variables):
        digest.update(np.ascontiguousarray(variables[name]).data)
    return digest.hexdigest()


def _encode(
    value: Any, name: str, arrays: dict[int, tuple[str, Any]], groups: dict[str, xr.Dataset]
) -> Any:
    """`value` for JSON. Its large arrays go to `arrays`, and its labelled datasets to `groups`."""

    def encode(part: Any, name: str = name) -> Any:
        return _encode(part, name, arrays, groups)

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, Group):
        groups[value.path] = value.dataset
        links = {n: _layout(a) | {"variable": f"{value.path}/{n}"} for n, a in value.arrays.items()}
        return {"record": links}
    if isinstance(value, np.ndarray):
        # A variable costs kilobytes of its own, so small arrays go with the text.
        small = value.size <= (0 if value.dtype.kind in "mM" else _SMALL)
        if small or value.dtype.kind in "OUS":
            return _layout(value) | {"items": encode(value.ravel().tolist())}
        stored = arrays.setdefault(id(value), (f"{name}_{len(arrays)}", value))
        return _layout(value) | {"variable": stored[0]}
    if isinstance(value, dict) and all(isinstance(k, str) and k.isidentifier() for k in value):
        return {"record": {key: encode(item, key) for key, item in value.items()}}
    for tag, (kind, parts, _) in _TYPES.items():
        if isinstance(value, kind):
            return {tag: encode(parts(value))}
    raise InputError(
        f"Cannot save {value!r}: a {type(value).__name__} has no portable form. Use labels and "
        "settings that are text, numbers, dates or tuples of those."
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
