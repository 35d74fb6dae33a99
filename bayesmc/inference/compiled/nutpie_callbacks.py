"""The C functions that nutpie calls, without Python, for every family.

A point z is whitened. It maps to x = mode + W z + tail(z), with W block upper triangular. x holds
the log ratios of each row's entries to one of them, the pivot. There a Dirichlet prior times the
Jacobian is Σ concentration · log p, to which the family's compiled likelihood is added. Entries
after the last row are normal variables. x holds them as they are, and their prior is a precision.

An entry with few counts has a long tail towards 0 and a wall on the other side, and no step size
suits both. So its own coordinate, u = rate · z, acts through u + κ(1 − exp(−u)), which draws the
tail in. With a knee, log softplus(u + log knee) replaces the first u, and the entry itself grows
in step with u on the far side. tail(z) is that function less its tangent at 0, which W holds.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from bayesmc.arrays import Floats
from bayesmc.jit import cfunc

_DOUBLES, _LONGS = types.CPointer(types.double), types.CPointer(types.int64)
LIKELIHOOD = types.double(types.int64, types.int64, _LONGS)
_FAST = {"reassoc", "contract", "arcp", "nsz"}
_INNER: Any = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Untyped, since callers do not pass an intrinsic's first argument.
_intrinsic: Any = intrinsic

# The entries of the table of addresses and sizes that nutpie passes back to these functions.
N_ENTRIES, N_ROWS, N_BLOCKS, FUNCTION, LAYOUT, PRIOR, ROWS = range(7)
BLOCKS, PLACES, MODE, WHITENING, TAILS = range(7, 12)


@_intrinsic
def pointer(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.int64), generate


@_intrinsic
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


@njit(fastmath=_FAST, error_model="numpy", inline="always")
def _tail_transform(z: float, settings: Floats) -> tuple[float, float, float, float]:
    """The transform, its derivative, the derivative of its log Jacobian, and that Jacobian."""
    kappa, rate, knee, tangent = settings[0], settings[1], settings[2], settings[3]
    u = rate * z
    fall = math.exp(-u)
    height, slope, curve = u, 1.0, 0.0
    if knee:
        plus, share = math.log1p(knee / fall), knee / (knee + fall)
        height, slope = math.log(plus / math.log1p(knee)), share / plus
        curve = slope * (1 - share - slope)
    slope += kappa * fall
    shift = height + kappa * (1 - fall) - tangent * u
    return shift, rate * (slope - tangent), rate * (curve - kappa * fall) / slope, slope


@njit(fastmath=_FAST, error_model="numpy", **_INNER)
def _to_simplex(z: Any, table: Any, logs: Floats, probs: Floats, derivatives: Floats) -> float:
    """Fill in the entries and each tail's two derivatives, and return the tails' log Jacobian."""
    blocks = carray(pointer(table[BLOCKS]), table[N_BLOCKS] + 1, np.int64)
    rows = carray(pointer(table[ROWS]), table[N_ROWS] + 1, np.int64)
    places = carray(pointer(table[PLACES]), len(z), np.uint64)
    mode = carray(pointer(table[MODE]), len(z), np.float64)
    tails = carray(pointer(table[TAILS]), (len(z), 4), np.float64)
    for i in range(len(logs)):
        logs[i] = 0.0
    stretch, log_stretch = 1.0, 0.0
    for i in range(len(z)):
        derivatives[i, 0] = derivatives[i, 1] = 0.0
        if tails[i, 0]:
            logs[places[i]], derivatives[i, 0], derivatives[i, 1], slope = _tail_transform(
                z[i], tails[i]
            )
            # Many factors of the Jacobian share one logarithm.
            stretch *= slope
            if not 1e-100 < stretch < 1e100:
                stretch, log_stretch = 1.0, log_stretch + math.log(stretch)
    address = table[WHITENING]
    for block in range(table[N_BLOCKS]):
        for i in range(blocks[block], blocks[block + 1]):
            later = z[i : blocks[block + 1]]
            weights, total = carray(pointer(address), len(later), np.float32), 0.0
            for j in range(len(later)):
                total += weights[j] * later[j]
            logs[places[i]] += mode[i] + total
            address += 4 * len(later)
    for row in range(table[N_ROWS]):
        first, last, top, total = rows[row], rows[row + 1] - 1, 0.0, 0.0
        for i in range(first, last + 1):
            top = max(top, logs[i])
        for i in range(first, last + 1):
            probs[i] = math.exp(logs[i] - top)
            total += probs[i]
        shift = top + math.log(total)
        for i in range(first, last + 1):
            logs[i] -= shift
            probs[i] /= total
    for i in range(rows[table[N_ROWS]], len(logs)):
        probs[i] = logs[i]
    return log_stretch + math.log(stretch)


@cfunc(
    types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, _LONGS),
    fastmath=_FAST,
    error_model="numpy",
)
def density(n: int, point: Any, out: Any, value: Any, table: Any) -> int:
    """The log density, up to a constant, and its gradient. Nonzero asks nutpie to step back."""
    size = table[N_ENTRIES]
    logs, probs, slope = np.empty(size), np.empty(size), np.empty(size)
    derivatives = np.empty((n, np.uint64(2)))
    total = _to_simplex(carray(point, n), table, logs, probs, derivatives)
    total += _call(table[FUNCTION], logs.ctypes.data, slope.ctypes.data, table[LAYOUT])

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
        for i in range(rows[row], rows[row + 1]):
            slope[i] -= pull * probs[i]
    for i in range(rows[table[N_ROWS]], size):
        total -= prior[i] * logs[i] ** 2 / 2
        slope[i] -= prior[i] * logs[i]

    gradient = carray(out, n)
    blocks = carray(pointer(table[BLOCKS]), table[N_BLOCKS] + 1, np.int64)
    places = carray(pointer(table[PLACES]), n, np.uint64)
    for i in range(len(gradient)):
        gradient[i] = slope[places[i]] * derivatives[i, 0] + derivatives[i, 1]
    address = table[WHITENING]
    for block in range(table[N_BLOCKS]):
        for i in range(blocks[block], blocks[block + 1]):
            later, pull = gradient[i : blocks[block + 1]], slope[places[i]]
            weights = carray(pointer(address), len(later), np.float32)
            for j in range(len(later)):
                later[j] += weights[j] * pull
            address += 4 * len(later)
    value[0] = total
    return 0 if math.isfinite(total) else 4


@cfunc(types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, _LONGS))
def expand(n: int, size: int, point: Any, out: Any, table: Any) -> int:
    """The entries at a point."""
    logs, derivatives = np.empty(table[N_ENTRIES]), np.empty((n, np.uint64(2)))
    _to_simplex(carray(point, n), table, logs, carray(out, size), derivatives)
    return 0
