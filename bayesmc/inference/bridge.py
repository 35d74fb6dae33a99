"""The C functions that nutpie calls, without Python, for every family.

A point z is whitened. It maps to x = mode + W z, with W block upper triangular; each row's part
of x holds the log ratios of its entries to its last. There a Dirichlet prior times the Jacobian
is Σ concentration · log p, to which the family's compiled likelihood is added.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, cfunc, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesmc.arrays import Floats

_DOUBLES, _LONGS = types.CPointer(types.double), types.CPointer(types.int64)
LIKELIHOOD = types.double(types.int64, types.int64, _LONGS)
_FAST = {"reassoc", "contract", "arcp", "nsz"}

# The entries of the table of addresses and sizes that nutpie passes back to these functions.
N_ENTRIES, N_ROWS, N_BLOCKS, FUNCTION, LAYOUT, PRIOR, ROWS, BLOCKS, MODE, WHITENING = range(10)


@intrinsic
def pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@intrinsic
def _call(context: Any, address: Any, logs: Any, gradient: Any, layout: Any) -> Any:
    """Call a function of type LIKELIHOOD by address, which keeps the caller cacheable."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        long = ir.IntType(64)
        kind = ir.FunctionType(ir.DoubleType(), [long, long, long.as_pointer()])
        function = builder.inttoptr(arguments[0], kind.as_pointer())
        return builder.call(
            function, [*arguments[1:3], builder.inttoptr(arguments[3], kind.args[2])]
        )

    return types.double(*[types.int64] * 4), generate


@njit(fastmath=_FAST, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _to_simplex(z: Any, table: Any, logs: Floats, chances: Floats) -> None:
    blocks = carray(pointer(table[BLOCKS]), table[N_BLOCKS] + 1, np.int64)
    rows = carray(pointer(table[ROWS]), table[N_ROWS] + 1, np.int64)
    mode = carray(pointer(table[MODE]), len(z), np.float64)
    address = table[WHITENING]
    for block in range(table[N_BLOCKS]):
        for i in range(blocks[block], blocks[block + 1]):
            later = z[i : blocks[block + 1]]
            weights, total = carray(pointer(address), len(later), np.float32), 0.0
            for j in range(len(later)):
                total += weights[j] * later[j]
            chances[i] = mode[i] + total
            address += 4 * len(later)
    # x is in `chances` for now. Going backwards, no row overwrites a part still to be read.
    for row in range(table[N_ROWS] - 1, -1, -1):
        first, last, top, total = rows[row], rows[row + 1] - 1, 0.0, 0.0
        for i in range(first, last):
            logs[i] = chances[i - row]
            top = max(top, logs[i])
        logs[last] = 0.0
        for i in range(first, last + 1):
            chances[i] = math.exp(logs[i] - top)
            total += chances[i]
        shift = top + math.log(total)
        for i in range(first, last + 1):
            logs[i] -= shift
            chances[i] /= total


@cfunc(
    types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, _LONGS),
    cache=True,
    fastmath=_FAST,
    error_model="numpy",
)
def density(n: int, point: Any, out: Any, value: Any, table: Any) -> int:
    """The log density, up to a constant, and its gradient. Nonzero asks nutpie to step back."""
    size = table[N_ENTRIES]
    logs, chances, slope = np.empty(size), np.empty(size), np.empty(size)
    _to_simplex(carray(point, n), table, logs, chances)
    total = _call(table[FUNCTION], logs.ctypes.data, slope.ctypes.data, table[LAYOUT])

    prior = carray(pointer(table[PRIOR]), size, np.float64)
    rows = carray(pointer(table[ROWS]), table[N_ROWS] + 1, np.int64)
    for row in range(table[N_ROWS]):
        pull = 0.0
        for i in range(rows[row], rows[row + 1]):
            total += prior[i] * logs[i]
            slope[i] += prior[i]
            pull += slope[i]
        if not math.isfinite(pull):
            return 3
        for i in range(rows[row], rows[row + 1] - 1):
            slope[i - row] = slope[i] - pull * chances[i]

    gradient = carray(out, n)
    for i in range(len(gradient)):
        gradient[i] = 0.0
    blocks = carray(pointer(table[BLOCKS]), table[N_BLOCKS] + 1, np.int64)
    address = table[WHITENING]
    for block in range(table[N_BLOCKS]):
        for i in range(blocks[block], blocks[block + 1]):
            later, pull = gradient[i : blocks[block + 1]], slope[i]
            weights = carray(pointer(address), len(later), np.float32)
            for j in range(len(later)):
                later[j] += weights[j] * pull
            address += 4 * len(later)
    value[0] = total
    return 0 if math.isfinite(total) else 4


@cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, _LONGS), cache=True)
def expand(n: int, size: int, point: Any, out: Any, table: Any) -> int:
    """The probabilities at a point."""
    _to_simplex(carray(point, n), table, np.empty(table[N_ENTRIES]), carray(out, size))
    return 0
