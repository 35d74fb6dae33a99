"""Bayesian high-order Markov chains for categorical sequences."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesmc.files import ensure_pytensor_folder
from bayesmc.version import __version__ as __version__

if TYPE_CHECKING:
    from bayesmc import datasets as datasets
    from bayesmc.chain.markov_chain import MarkovChain as MarkovChain
    from bayesmc.comparison.compare import compare as compare
    from bayesmc.comparison.orders import order_probabilities as order_probabilities
    from bayesmc.comparison.paper import paper as paper
    from bayesmc.comparison.result import Comparison as Comparison
    from bayesmc.data.counts import Counts as Counts
    from bayesmc.data.sequences import Sequences as Sequences
    from bayesmc.errors import InputError as InputError
    from bayesmc.inference.convergence import ConvergenceWarning as ConvergenceWarning
    from bayesmc.models.backoff import Backoff as Backoff
    from bayesmc.models.base import Model as Model
    from bayesmc.models.jpd import JPD as JPD
    from bayesmc.models.mc import MC as MC
    from bayesmc.models.mixture.model import Mixture as Mixture
    from bayesmc.models.mtd import MTD as MTD
    from bayesmc.models.mtdg import MTDg as MTDg
    from bayesmc.readers.binning import compass as compass
    from bayesmc.readers.distributed import count as count
    from bayesmc.readers.read import read as read
    from bayesmc.results.fit import Fit as Fit
    from bayesmc.results.posterior import Posterior as Posterior
    from bayesmc.storage.results import load as load

ensure_pytensor_folder()

# Names load on first use, so that a command pays only for what it needs.
_HOMES = {
    "Backoff": "models.backoff",
    "Comparison": "comparison.result",
    "ConvergenceWarning": "inference.convergence",
    "Counts": "data.counts",
    "Fit": "results.fit",
    "InputError": "errors",
    "JPD": "models.jpd",
    "MC": "models.mc",
    "MTD": "models.mtd",
    "MTDg": "models.mtdg",
    "MarkovChain": "chain.markov_chain",
    "Mixture": "models.mixture.model",
    "Model": "models.base",
    "Posterior": "results.posterior",
    "Sequences": "data.sequences",
    "compare": "comparison.compare",
    "compass": "readers.binning",
    "count": "readers.distributed",
    "load": "storage.results",
    "order_probabilities": "comparison.orders",
    "paper": "comparison.paper",
    "read": "readers.read",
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
