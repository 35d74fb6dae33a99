"""Compile a PyMC model's likelihood and its gradient to a C function, once per graph."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.extending import overload
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, ancestors, graph_replace, rewrite_graph
from pytensor.link.numba.cache import compile_numba_function_src

from bayesmc import __version__
from bayesmc.arrays import Ints
from bayesmc.inference.batch import Parameter
from bayesmc.inference.bridge import LIKELIHOOD, pointer

_LOADED: dict[str, Any] = {}


class Likelihood:
    """The sum of a model's potentials, as a function of the logarithms of its Dirichlet variables.

    The compiled function depends on the graph alone, not on shapes or data. It is kept for the
    life of the process, and on disk in PyTensor's cache. `log_linear` says that the likelihood
    is a softmax of sums of those logarithms.
    """

    def __init__(self, model: pm.Model, parameters: list[Parameter]) -> None:
        self.total = sum(model.potentials[1:], model.potentials[0])
        self.variables = [model[parameter.free_name] for parameter in parameters]
        nodes = list(ancestors([self.total], blockers=self.variables))
        self.data = [v for v in nodes if isinstance(v, SharedVariable) and v not in self.variables]
        self.arrays = [np.ascontiguousarray(v.get_value(borrow=True)) for v in self.data]
        self.shapes = [parameter.concentration.shape for parameter in parameters]
        self.log_linear = any("softmax" in str(node.owner.op) for node in nodes if node.owner)
        self.source = _source([len(shape) for shape in self.shapes], self.arrays)
        described = [(str(node.type), _origin(node, nodes, self.variables)) for node in nodes]
        identity = (described, self.source, pytensor.__version__, __version__)
        self.key = "bayesmc_" + sha256(repr(identity).encode()).hexdigest()[:32]

    @property
    def layout(self) -> Ints:
        """The compiled function's third argument: where each array lies, and its shape."""
        sizes = [int(np.prod(shape)) for shape in self.shapes]
        places = [*(8 * np.cumsum([0, *sizes[:-1]])), *(a.ctypes.data for a in self.arrays)]
        shapes = [*self.shapes, *(array.shape for array in self.arrays)]
        rows = [(place, *shape) for place, shape in zip(places, shapes, strict=True)]
        return np.array([number for row in rows for number in row], dtype=np.int64)

    def compile(self) -> int:
        """The address of the compiled function."""
        if self.key not in _LOADED:

            def graph(*arrays: Any) -> None:
                """Stands for the graph, which numba asks for only when its cache misses."""

            @overload(graph)
            def build(*arrays):  # type: ignore[no-untyped-def]
                function = self._as_numba()
                return lambda *arrays: function(*arrays)

            names = {"graph": graph, "pointer": pointer, "carray": numba.carray, "np": np}
            function = compile_numba_function_src(
                self.source, "likelihood", names | {"__name__": __name__}, cache_key=self.key
            )
            _LOADED[self.key] = numba.cfunc(LIKELIHOOD, cache=True)(function)
        return _LOADED[self.key].address

    def _as_numba(self) -> Callable[..., Any]:
        from pytensor.link.numba.dispatch import numba_funcify

        logs = [variable.type() for variable in self.variables]
        data = [variable.type() for variable in self.data]
        swapped = zip(self.variables + self.data, [*map(pt.exp, logs), *data], strict=True)
        total: Any = graph_replace(self.total, dict(swapped))
        total = rewrite_graph(total, include=("canonicalize", "stabilize"))
        slopes: Any = pytensor.grad(total, logs)
        outputs = [total, *slopes]
        # Caching each Op on its own would compile everything twice.
        with pytensor.config.change_flags(numba__cache=False):
            function = pytensor.function(logs + data, outputs, mode="NUMBA")
            return numba_funcify(function.maker.fgraph)


def _origin(variable: Any, nodes: list[Any], parameters: list[Any]) -> Any:
    """Where a variable of the graph comes from, in terms that repeat across processes."""
    if variable in parameters:
        return parameters.index(variable)
    if isinstance(variable, Constant):
        return repr(np.asarray(variable.data).tolist())
    if variable.owner is None:
        return None
    return str(variable.owner.op), variable.index, list(map(nodes.index, variable.owner.inputs))


def _source(parameter_ndims: list[int], arrays: list[Any]) -> str:
    """A function that views its raw arguments as arrays, runs the graph and stores the gradient."""
    kinds = [(ndim, "float64") for ndim in parameter_ndims] + [(a.ndim, a.dtype) for a in arrays]
    inputs, stores, at = [], [], 0
    for number, (ndim, dtype) in enumerate(kinds):
        shape = "".join(f"layout[{at + 1 + axis}], " for axis in range(ndim))
        view = f"carray(pointer({{}}layout[{at}]), ({shape}), np.{dtype})"
        inputs.append(view.format("logs + " * (number < len(parameter_ndims))))
        if number < len(parameter_ndims):
            entry = ", ".join(f"i{axis}" for axis in range(ndim))
            stores.append(f"slope = {view.format('gradient + ')}")
            stores += [f"{' ' * a}for i{a} in range(slope.shape[{a}]):" for a in range(ndim)]
            stores.append(f"{' ' * ndim}slope[{entry}] = results[{number + 1}][{entry}]")
        at += 1 + ndim
    lines = [f"results = graph({', '.join(inputs)})", *stores, "return results[0].item()"]
    return "def likelihood(logs, gradient, layout):\n" + "".join(f"    {x}\n" for x in lines)
