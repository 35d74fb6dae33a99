"""EM for a mixture over whole sequences, and the alignment of its components' labels."""

from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks, log, logsumexp, normalised, softmax
from bayesmc.inference import em
from bayesmc.inference.draws import Values
from bayesmc.inference.squares import climb_squares
from bayesmc.models.mixture.patterns import Patterns, log_joint

# There are as many starts as take this many multiplications in one EM step, within these bounds.
_EFFORT, _FEWEST_STARTS, _MOST_STARTS = 3 * 10**7, 8, 100
# Counts that fill more than this share of their table multiply faster as a dense one.
_DENSE = 0.15
# Smaller shares would be subnormal numbers, which slow every product.
_LEAST_LOG = -500


def mixture_modes(
    patterns: Patterns, pseudo: Floats, pseudo_members: float
) -> list[tuple[float, Values]]:
    """The distinct maxima that EM reaches from seeded starts, best first.

    `pseudo` [component, context, to_state] and `pseudo_members` are what the priors add to the
    counts of transitions and of members. The largest component comes first.
    """
    n_components, repeats, counts = len(pseudo), patterns.repeats, patterns.counts
    prior = np.append(pseudo, np.full(n_components, pseudo_members))
    used = np.flatnonzero(counts.sum(axis=0))
    design = counts[:, used]
    if design.nnz > _DENSE * len(repeats) * len(used):
        design = design.toarray()

    def unpack(points: Floats) -> tuple[Floats, Floats]:
        return points[:, : pseudo.size].reshape(-1, *pseudo.shape), points[:, pseudo.size :]

    def m_step(members: Floats) -> Floats:
        """The best points given expected members [start, component, pattern]."""
        expected = np.zeros((len(members) * n_components, counts.shape[1]))
        expected[:, used] = members.reshape(len(expected), -1) @ design
        totals = np.hstack([expected.reshape(len(members), -1), members.sum(axis=2)])
        parts = unpack(totals + prior + em.FLOOR)
        return np.hstack([normalised(part).reshape(len(part), -1) for part in parts])

    def step(points: Floats) -> tuple[Floats, Floats]:
        logs = log(points)
        rows, weights = unpack(logs)
        joint = log_joint(design, rows.reshape(weights.size, -1)[:, used], weights)
        total = logsumexp(joint, axis=1)
        members = np.exp(np.maximum(joint - total, _LEAST_LOG)) * repeats
        return m_step(members), total[:, 0] @ repeats + logs @ prior

    affordable = _EFFORT // (n_components * (counts.nnz + pseudo[0].size))
    n_starts = int(np.clip(affordable, _FEWEST_STARTS, _MOST_STARTS))
    starts = m_step(_first_members(design, repeats, n_components, n_starts))
    # A short run from every start, then the most promising to the end (Biernacki et al. 2003).
    promising = em.maximise(step, starts, rounds=3 + n_starts // 10)[: n_starts // 4]
    modes: list[tuple[float, Values]] = []
    for height, point in em.maximise(step, np.array([point for _, point in promising])):
        rows, weights = (part[0] for part in unpack(point[None]))
        order = np.argsort(-weights, kind="stable")
        modes.append((height, {"transition": rows[order], "weights": weights[order]}))
    return em.distinct_modes(modes)


def summit(estimator: Any, start: Values, extra: float) -> tuple[float, Values]:
    """The maximum with covariates above `start`, and its log density."""
    patterns, priors, tilt = estimator.patterns, estimator.priors, estimator.tilt
    terms, repeats = tilt.terms_at(patterns.profiles)[patterns.profile], patterns.repeats

    def log_likelihood(values: Values) -> tuple[float, Values]:
        weights = estimator.weights_of(np, patterns.profiles, values)[patterns.profile].T
        rows = values["transition"]
        joint = log_joint(patterns.counts, log(rows), np.zeros(len(rows))) + log(weights)
        members = softmax(joint, axis=0) * repeats
        surplus = members - weights * repeats
        return logsumexp(joint, 0)[0] @ repeats, {
            "transition": (members @ patterns.counts).reshape(rows.shape),
            "weights": surplus.sum(axis=1),
            "coefficients": surplus[1:] @ terms,
        }

    # No start is on the boundary, which it could not leave.
    start = start | {n: normalised((start[n] + 1e-8) * (p > 0)) for n, p in priors.items()}
    visits = {
        "transition": log_likelihood(start)[1]["transition"].sum(axis=-1, keepdims=True),
        "weights": repeats.sum(),
        "coefficients": repeats.sum() * start["weights"][1:, None],
    }
    return climb_squares(log_likelihood, start, visits, priors, extra, estimator.prior_sd**-2)


def _first_members(design: Any, repeats: Floats, n_components: int, n_starts: int) -> Floats:
    """Members [start, component, pattern]: in turn at random, and by likeness to chosen ones."""
    rng, n = np.random.default_rng(0), len(repeats)
    members = rng.exponential(size=(n_starts, n_components, n)) ** 3
    overall = repeats @ design / repeats.sum()
    for start in members[::2]:
        chosen = rng.choice(n, n_components, n < n_components, normalised(repeats))
        picks = np.zeros((n_components, n))
        picks[np.arange(n_components), chosen] = 1
        likeness = np.log(normalised(picks @ design + overall)) @ design.T
        start[:] = np.exp(likeness - likeness.max(axis=0)) + 0.01 * start / start.sum(axis=0)
    return members / members.sum(axis=1, keepdims=True) * repeats


def component_order(rows: Floats, weights: Floats, patterns: Patterns) -> Ints:
    """The components of each draw [draw, component], in one order for all: the largest first."""
    each = np.arange(len(weights))[:, None]
    order = np.argsort(-weights, axis=1, kind="stable")
    if len(weights) > 1:
        # The first draw began at the best mode. Each mean of aligned draws is a better pivot.
        pivot = rows[0], weights[0]
        for _ in range(3):
            order = _order_like(*pivot, rows, weights, patterns)
            order = order[:, np.argsort(-weights[each, order].mean(axis=0), kind="stable")]
            pivot = rows[each, order].mean(axis=0), weights[each, order].mean(axis=0)
    return order


def _order_like(
    pivot_rows: Floats, pivot_weights: Floats, rows: Floats, weights: Floats, patterns: Patterns
) -> Ints:
    """The order in which each draw best explains the members that the pivot assigns."""
    from scipy.optimize import linear_sum_assignment

    def logs(array: Floats) -> Floats:
        return np.log(np.maximum(array, 1e-300))

    joint = log_joint(patterns.counts, logs(pivot_rows), logs(pivot_weights))
    members = (softmax(joint, axis=0) * patterns.repeats).T
    expected, order = patterns.counts.T @ members, np.empty(weights.shape, dtype=int)
    for part in blocks(len(weights), rows[0].size):
        fits = logs(rows[part]).reshape(-1, weights.shape[1], len(expected)) @ expected
        fits += logs(weights[part])[..., None] * members.sum(axis=0)
        order[part] = [linear_sum_assignment(fit.T, maximize=True)[1] for fit in fits]
    return order
