"""The kernels as PyTensor Ops. A few coarse Ops compile much faster than their long graphs."""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayesmc.inference import kernels
from bayesmc.inference.formula import Link

_SOURCE = sha256(Path(kernels.__file__).read_bytes()).hexdigest()[:16]


class Kernel(Op):
    """The function `name` of `kernels`, whose outputs are float arrays with `ndims` axes.

    Only the first output is differentiated, and only in the first input: by the kernel
    `name_back`, which takes the inputs, the slope of that output, and the other outputs.
    """

    __props__ = ("name", "ndims", "source")

    def __init__(self, name: str, *ndims: int) -> None:
        self.name, self.ndims, self.source = name, ndims, _SOURCE

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in self.ndims]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Any) -> None:
        results = _jitted(self.name)(*inputs)
        for place, result in zip(storage, results if storage[1:] else [results], strict=True):
            place[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        n_in, n_out = len(node.inputs), len(node.outputs)
        return [[i == j == 0 for j in range(n_out)] for i in range(n_in)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        kernel = Kernel(f"{self.name}_back", inputs[0].ndim)
        back: Any = kernel(*inputs, cotangents[0], *outputs[1:])
        back = pt.specify_shape(back, inputs[0].type.shape)
        return [back, *(disconnected_type() for _ in inputs[1:])]


@cache
def _jitted(name: str) -> Callable[..., Any]:
    return numba.njit(getattr(kernels, name), cache=True, error_model="numpy")


@register_funcify_and_cache_key(Kernel)
def _for_numba(op: Kernel, node: Apply, **kwargs: Any) -> tuple[Callable[..., Any], str]:
    return numba_njit(getattr(kernels, op.name), error_model="numpy"), f"{op.name}_{op.source}"


def log_cells(link: Link, table: Any, index: Any, row: Any, target: Any) -> Any:
    """The log probability of each cell [cell], as `formula.log_cells` gives it for one draw."""
    if link == "sum":
        return pt.log(Kernel("sum_cells", 1)(table, index, row, target))
    return Kernel("softmax_cells", 1, 2).make_node(table, index, row, target).outputs[0]


def lifted_prior(parts: Any, rate: Any, pseudo: Any, powers: Any) -> Any:
    """Each lag's log density [lag], as `kernels.lifted_prior` gives it."""
    return Kernel("lifted_prior", 1, 3).make_node(parts, rate, pseudo, powers).outputs[0]


def log_mixed(logs: Any, log_weights: Any, bounds: Any, entry: Any, count: Any) -> Any:
    """The log probability of each sequence, from log rows [component, context, to_state]."""
    table = pt.concatenate([logs.reshape((logs.shape[0], -1)), log_weights[:, None]], axis=1)
    return Kernel("mixed", 1, 2).make_node(table, bounds, entry, count).outputs[0]
