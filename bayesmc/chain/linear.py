"""Solve (I − Q) x = b or y (I − Q) = b, where Q holds a chain's steps among some of its nodes.

A diagonal entry is always the sum of the ways out of its node, never 1 minus the chance of staying,
so a chain that rarely moves loses no digits (Grassmann, Taksar and Heyman 1985).
"""

import numpy as np

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.errors import InputError
from bayesmc.jit import jit

ALWAYS_ELIMINATE = 128
MAX_ELIMINATED = 8000
ELIMINATION_BUDGET = 10**9
MAX_ITERATIONS = 1000
# Residuals, relative to b. They bound the error of probabilities and the relative error of times.
AIM, ACCEPT = 1e-13, 1e-9


def solve(
    rows: Floats, links: Ints, inside: Bools, b: Floats, left: bool = False, cycle: int = -1
) -> Floats:
    """The solution [draw, node] for `b` [draw or 1, node]; it is 0 outside the nodes `inside`.

    `rows` [draw, node, to_state] step to `links` [node, to_state], and every node inside must have
    a way out. A step to the node `cycle` counts as one, and then only the ratios in y are kept.
    """
    result = np.zeros(rows.shape[:2])
    nodes = np.flatnonzero(inside)
    if not (n := len(nodes)):
        return result
    if not left:
        # Nodes are numbered along the flow, and x is carried against it.
        nodes = nodes[::-1].copy()
    local = np.full(len(inside) + 1, -1, dtype=np.int32)
    local[nodes] = np.arange(n)
    local[cycle] = -1
    inner = local[links[nodes]]
    x = np.broadcast_to(b, result.shape)[:, nodes].astype(float, order="C")
    todo = np.arange(len(rows))
    if n > ALWAYS_ELIMINATE and len(rows) * n**3 > ELIMINATION_BUDGET:
        todo = np.flatnonzero(~_iterated(rows, nodes, inner, x, left))
    if len(todo) and n > MAX_ELIMINATED:
        raise InputError(
            f"This chain mixes too slowly for its {n:,} contexts to be solved accurately; the "
            f"limit for such a chain is {MAX_ELIMINATED:,}. Use a lower order."
        )
    if len(todo):
        _eliminate(rows, todo, nodes, inner, x, left, cycle >= 0)
    result[:, nodes] = x
    return result


@jit(nogil=True, fastmath={"contract", "reassoc"})
def _eliminate(
    rows: Floats, draws: Ints, nodes: Ints, inner: Ints, xs: Floats, left: bool, ratios: bool
) -> None:
    """Gaussian elimination with no subtraction. `xs` [draw, n] goes in as b."""
    n = len(nodes)
    q, pivots = np.empty((n, n + 1)), np.empty(n)  # The last column of q is the way out.
    for d in draws:
        q[:] = 0.0
        for i in range(n):
            for s in range(inner.shape[1]):
                q[i, inner[i, s]] += rows[d, nodes[i], s]
        for k in range(n):
            onward = q[k, k + 1 :]
            pivots[k] = max(onward.sum(), 1e-300)
            onward /= pivots[k]
            for i in range(k + 1, n):
                share, later = q[i, k], q[i, k + 1 :]
                if share != 0:
                    for j in range(n - k):
                        later[j] += share * onward[j]
        x = xs[d]
        for k in range(n):
            if left:
                for j in range(k + 1, n):
                    x[j] += x[k] * q[k, j]
            else:
                for j in range(k):
                    x[k] += q[k, j] * x[j] if q[k, j] else 0.0
                x[k] /= pivots[k]
        for k in range(n - 1, -1, -1):
            if left:
                x[k] /= pivots[k]
                if ratios and x[k] > 1e4:
                    x /= x[k]
                for j in range(k):
                    x[j] += x[k] * q[k, j] if q[k, j] else 0.0
            else:
                for j in range(k + 1, n):
                    x[k] += q[k, j] * x[j] if q[k, j] else 0.0


def _iterated(rows: Floats, nodes: Ints, inner: Ints, xs: Floats, left: bool) -> Bools:
    """Solve by iteration where that converges; returns where it did [draw]."""
    n, m = inner.shape
    moves = inner != np.arange(n)[:, None]
    source, state = np.nonzero(moves & (inner >= 0))
    equation, unknown = (inner[source, state], source) if left else (source, inner[source, state])
    order = np.argsort(equation, kind="stable") if left else slice(None)
    bounds = np.concatenate([[0], np.cumsum(np.bincount(equation, minlength=n))]).astype(np.uint32)
    cells, unknown = (nodes[source] * m + state)[order], unknown[order].astype(np.uint32)
    solved = np.zeros(len(rows), dtype=bool)
    for d, table in enumerate(rows):
        diagonal = np.einsum("ij,ij->i", table[nodes], moves)
        solved[d] = _bicgstab(bounds, unknown, table.ravel()[cells], diagonal, xs[d], left)
    return solved


@jit(nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _sweep(
    bounds: Ints, unknown: Ints, values: Floats, diagonal: Floats, x: Floats, b: Floats
) -> Floats:
    """One Gauss-Seidel sweep from `x`."""
    x = x.copy()
    for i in range(len(x)):
        total = b[i]
        for cell in range(bounds[i], bounds[i + 1]):
            total += values[cell] * x[unknown[cell]]
        x[i] = total / diagonal[i]
    return x


@jit(nogil=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _bicgstab(
    bounds: Ints, unknown: Ints, values: Floats, diagonal: Floats, b: Floats, left: bool
) -> bool:
    """BiCGSTAB (van der Vorst 1992) on the fixed point of the sweep. On success `b` becomes x."""
    if not b.any():
        return True
    zero, x = np.zeros_like(b), np.zeros_like(b)
    # Any fixed vector serves as the shadow residual, unless it is as sparse as b often is.
    shadow = 1.0 + (np.arange(len(b)) * 0.6180339887498949) % 1.0
    for _ in range(4):
        r = _sweep(bounds, unknown, values, diagonal, x, b) - x
        p, rho = r.copy(), (shadow * r).sum()
        for _ in range(MAX_ITERATIONS // 4):
            v = p - _sweep(bounds, unknown, values, diagonal, p, zero)
            alpha = rho / (shadow * v).sum()
            if not np.isfinite(alpha):
                break
            x += alpha * p
            r -= alpha * v
            if np.abs(r).sum() <= AIM * np.abs(x).sum():
                break
            t = r - _sweep(bounds, unknown, values, diagonal, r, zero)
            omega = (t * r).sum() / (t * t).sum()
            x += omega * r
            r -= omega * t
            rho, before = (shadow * r).sum(), rho
            p = r + rho / before * alpha / omega * (p - omega * v)
        x = np.maximum(x, 0.0)
        residual = b - diagonal * x
        for i in range(len(x)):
            for cell in range(bounds[i], bounds[i + 1]):
                residual[i] += values[cell] * x[unknown[cell]]
        error = np.abs(residual)
        if error.sum() <= ACCEPT * b.sum() if left else error.max() <= ACCEPT * b.max():
            b[:] = x
            return True
    return False
