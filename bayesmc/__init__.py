"""Bayesian high-order Markov chains for categorical sequences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesmc import datasets as datasets
    from bayesmc.data.counts import Counts as Counts
    from bayesmc.data.sequences import Sequences as Sequences
    from bayesmc.errors import InputError as InputError

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for what it needs.
_HOMES = {
    "Counts": "data.counts",
    "InputError": "errors",
    "Sequences": "data.sequences",
}
__all__ = [*_HOMES, "datasets"]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("bayesmc.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesmc' has no attribute {name!r}")
    return getattr(import_module(f"bayesmc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
