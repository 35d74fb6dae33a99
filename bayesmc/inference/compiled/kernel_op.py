"""A numba loop as a PyTensor Op. A few coarse Ops compile much faster than their long graphs."""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from importlib import import_module
from inspect import getsource
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayesmc.jit import jitted

type Loop = Callable[..., Any]


class Kernel(Op):
    """The function `loop`, whose outputs are float arrays with `ndims` axes.

    A call gives the first output. Only that is differentiated, and only in the first input: by
    `gradient`, which takes the inputs, the slope of that output, and the other outputs.
    """

    __props__ = ("loop", "gradient", "ndims")
    default_output = 0

    def __init__(self, loop: Loop, gradient: Loop | None, ndims: tuple[int, ...]) -> None:
        self.loop, self.gradient, self.ndims = loop, gradient, ndims

    def __str__(self) -> str:
        """Compiled code is cached under this text, which changes with a loop or what it calls."""
        return "_".join(map(_versioned_name, filter(None, [self.loop, self.gradient])))

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in self.ndims]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence[Any], storage: Any) -> None:
        results = jitted(self.loop)(*inputs)
        for place, result in zip(storage, results if storage[1:] else [results], strict=True):
            place[0] = result

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        n_in, n_out = len(node.inputs), len(node.outputs)
        return [[i == j == 0 for j in range(n_out)] for i in range(n_in)]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        assert self.gradient is not None
        kernel = Kernel(self.gradient, None, (inputs[0].ndim,))
        slope: Any = kernel(*inputs, cotangents[0], *outputs[1:])
        slope = pt.specify_shape(slope, inputs[0].type.shape)
        return [slope, *(disconnected_type() for _ in inputs[1:])]


@cache
def _versioned_name(loop: Loop) -> str:
    called = (loop.__globals__.get(name) for name in loop.__code__.co_names)
    modules = [import_module(each.__module__) for each in called if hasattr(each, "py_func")]
    source = getsource(loop) + "".join(map(getsource, modules))
    return f"{loop.__name__}_{sha256(source.encode()).hexdigest()[:16]}"


@register_funcify_and_cache_key(Kernel)
def _for_numba(op: Kernel, node: Apply, **kwargs: Any) -> tuple[Loop, str]:
    return numba_njit(op.loop, error_model="numpy"), _versioned_name(op.loop)
