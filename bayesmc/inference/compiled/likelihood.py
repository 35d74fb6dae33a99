"""Compile a PyMC model's likelihood and its gradient to a C function, once per graph."""

from collections.abc import Callable
from hashlib import sha256
from math import prod
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.extending import overload
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors, clone_replace, graph_replace, rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit, numba_typify
from pytensor.link.utils import fgraph_to_python

from bayesmc.arrays import Ints
from bayesmc.inference.compiled.nutpie_callbacks import LIKELIHOOD, pointer
from bayesmc.inference.formula_kernels import product_cells
from bayesmc.inference.graph import Priors
from bayesmc.jit import cfunc
from bayesmc.version import __version__

_COMPILED: dict[str, Any] = {}


class Likelihood:
    """The sum of a model's potentials, given its normal variables and its Dirichlet ones' logs.

    Shapes and `pm.Data` are arguments, so one function serves a family on any data. It is kept for
    the life of the process, and on disk in PyTensor's cache.

    Attributes
    ----------
    address
        Of the C function.
    is_log_linear
        Whether the likelihood is a softmax of sums of those logarithms.
    """

    def __init__(self, model: pm.Model, priors: Priors) -> None:
        self.shapes = [prior.shape for prior in priors.both.values()]
        self.logs = [_of_any_size(model[name]) for name in priors.both]
        entries = {
            model[name]: logs if name in priors.normal else pt.exp(logs)
            for name, logs in zip(priors.both, self.logs, strict=True)
        }
        total = sum(model.potentials[1:], model.potentials[0]).sum()
        self.total: Any = clone_replace(total, entries, rebuild_strict=False)
        nodes = list(ancestors([self.total]))
        self.data = [node for node in nodes if isinstance(node, SharedVariable)]
        self.arrays = [np.asarray(node.get_value(borrow=True), order="C") for node in self.data]
        loops = {getattr(node.owner.op, "loop", None) for node in nodes if node.owner}
        self.is_log_linear = product_cells in loops or bool(priors.normal)

        source = _source([len(shape) for shape in self.shapes], self.arrays)
        printed = pytensor.dprint([*self.logs, self.total], file="str", print_type=True)
        constants = [np.asarray(n.data).tolist() for n in nodes if isinstance(n, Constant)]
        identity = (printed, constants, source, pytensor.__version__, __version__)
        key = "bayesmc_" + sha256(repr(identity).encode()).hexdigest()[:32]
        if key not in _COMPILED:
            _COMPILED[key] = self._compile(source, key)
        self.address: int = _COMPILED[key].address

    @property
    def layout(self) -> Ints:
        """The compiled function's third argument: where each array lies, and its shape."""
        offsets = 8 * np.cumsum([0, *map(prod, self.shapes[:-1])])
        places = [*offsets, *(array.ctypes.data for array in self.arrays)]
        shapes = [*self.shapes, *(array.shape for array in self.arrays)]
        rows = [(place, *shape) for place, shape in zip(places, shapes, strict=True)]
        return np.array([number for row in rows for number in row], dtype=np.int64)

    def _compile(self, source: str, key: str) -> Any:
        def graph(*arrays: Any) -> None:
            """Stands for the graph, which numba asks for only when its cache misses."""

        @overload(graph)
        def build(*arrays):  # type: ignore[no-untyped-def]
            function = self._as_numba()
            return lambda *arrays: function(*arrays)

        names = {"graph": graph, "pointer": pointer, "carray": numba.carray, "np": np}
        function = compile_numba_function_src(
            source, "likelihood", names | {"__name__": __name__}, cache_key=key
        )
        return cfunc(LIKELIHOOD)(function)

    def _as_numba(self) -> Callable[..., Any]:
        data = [variable.type() for variable in self.data]
        total: Any = graph_replace(self.total, list(zip(self.data, data, strict=True)))
        total = rewrite_graph(total, include=("canonicalize", "stabilize"))
        slopes: Any = pytensor.grad(total, self.logs, disconnected_inputs="ignore")
        inputs, outputs = self.logs + data, [total, *slopes]
        function = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore")
        # PyTensor's own conversion caches each Op too, which compiles everything twice.
        python = fgraph_to_python(
            function.maker.fgraph, numba_funcify, type_conversion_fn=numba_typify
        )
        return numba_njit(python)


def _of_any_size(variable: Any) -> Any:
    """A tensor like `variable`, but for its lengths. A length of 1 stays, since it broadcasts."""
    return pt.tensor(shape=tuple(1 if length == 1 else None for length in variable.type.shape))


def _source(parameter_ndims: list[int], arrays: list[Any]) -> str:
    """A function that views its raw arguments as arrays, runs the graph and stores the gradient."""
    kinds = [(ndim, "float64") for ndim in parameter_ndims] + [(a.ndim, a.dtype) for a in arrays]
    inputs, stores, at = [], [], 0
    for number, (ndim, dtype) in enumerate(kinds):
        shape = "".join(f"layout[{at + 1 + axis}], " for axis in range(ndim))
        view = f"carray(pointer({{}}layout[{at}]), ({shape}), np.{dtype})"
        if number < len(parameter_ndims):
            inputs.append(view.format("logs + "))
            entry = ", ".join(f"i{axis}" for axis in range(ndim))
            stores.append(f"slope = {view.format('gradient + ')}")
            stores += [f"{' ' * a}for i{a} in range(slope.shape[{a}]):" for a in range(ndim)]
            stores.append(f"{' ' * ndim}slope[{entry}] = results[{number + 1}][{entry}]")
        else:
            inputs.append(view.format(""))
        at += 1 + ndim
    lines = [f"results = graph({', '.join(inputs)})", *stores, "return results[0].item()"]
    return "def likelihood(logs, gradient, layout):\n" + "".join(f"    {x}\n" for x in lines)
