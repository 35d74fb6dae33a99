"""Whether a label that is fixed for each sequence matters, with sequences as the unit.

LOO by transition cannot tell a treatment from differences between individuals. Permuting the label
among the sequences can: it keeps those differences, and breaks only their link to the label.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, Ints, blocks
from bayesmc.comparison.entry import Entry
from bayesmc.data.cells import cells_by_sequence
from bayesmc.data.counts import Counts, counts_under
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index
from bayesmc.data.windows import ordered_keys, reads_column
from bayesmc.models.base import Model
from bayesmc.models.covariates.formula import read_formula
from bayesmc.results.sandwich import FEWEST_SEQUENCES

LEVEL = 0.05
# As many permutations are drawn as take this many additions, within these bounds.
_EFFORT, _FEWEST, _MOST = 10**8, 99, 1999
# A measurement with more values than this is cut into this many bins.
_FEW_VALUES, _BINS = 8, 4


@dataclass(frozen=True)
class LabelTest:
    """Whether the `labels` that the model `larger` adds to `smaller` matter."""

    smaller: str
    larger: str
    labels: tuple[str, ...]
    n_sequences: int
    p_value: float

    @property
    def matters(self) -> bool:
        return self.p_value <= LEVEL

    @property
    def loser(self) -> str:
        return self.smaller if self.matters else self.larger


def label_tests(
    entries: list[Entry], counts: Counts, data: Sequences, seed: int
) -> list[LabelTest]:
    """A test for each two of `entries` that differ only in such labels, with none between them."""
    pairs = [(a, b) for a in entries for b in entries if _added(a.model, b.model, data)]
    if not pairs or data.n_sequences < FEWEST_SEQUENCES:
        return []
    data = data.expanded()
    if any(larger.model.sums_gaps for _, larger in pairs):
        # Any statistic makes a valid test, and this one is of the transitions that are whole.
        whole = [key for _, e in pairs for key in ordered_keys([*e.model.groupings, *e.model.lags])]
        if not (counts := counts_under(data, ordered_keys(whole))).n_obs:
            return []
    table = cells_by_sequence(counts, data)
    if data.weights is not None:
        table = (table * (data.weights / data.weights.mean())[:, None]).tocsr()
    table, tests = table[np.diff(table.indptr) > 0], []
    nested = {(a.name, b.name) for a, b in pairs}
    for smaller, larger in pairs:
        if any({(smaller.name, e.name), (e.name, larger.name)} <= nested for e in entries):
            continue
        keys = _added(smaller.model, larger.model, data)
        labels = [own for k in keys if (own := _of_each_sequence(table, counts, k)) is not None]
        if table.shape[0] >= FEWEST_SEQUENCES and len(labels) == len(keys):
            residuals = _residuals(table, counts, smaller)
            p_value = _p_value(residuals, np.transpose(labels), counts.space.n_to, seed)
            tests.append(LabelTest(smaller.name, larger.name, keys, table.shape[0], p_value))
    return tests


def _added(smaller: Model, larger: Model, data: Sequences) -> tuple[str, ...]:
    """The columns that `larger` adds, if it is otherwise the same model."""
    added = tuple(key for key in larger.groupings if key not in smaller.groupings)

    def rest(model: Model) -> tuple[Any, ...]:
        variables = read_formula(model.covariates).variables if model.covariates else ()
        uses = {(v.key, v.function) for v in variables} | {(key, "") for key in model.groups}
        return (
            type(model),
            model.lags,
            model.hidden_states,
            {use for use in uses if use[0] not in added},
        )

    is_alike = rest(smaller) == rest(larger) and all(reads_column(key, data) for key in added)
    return added if is_alike else ()


def _of_each_sequence(table: Any, counts: Counts, key: str) -> Ints | None:
    """The label [sequence] under `key`; None if it changes in time, or only names the sequence."""
    codes = counts.contexts[counts.row, counts.keys.index(key)][table.indices]
    own = codes[table.indptr[:-1]]
    if (codes != own.repeat(np.diff(table.indptr))).any():
        return None
    labels = _coarse(counts, key, own)
    return labels if 2 * labels.max() < len(labels) else None


def _coarse(counts: Counts, key: str, codes: Ints) -> Ints:
    """`codes` numbered from 0, where those of a measurement are cut at their quantiles."""
    distinct, place = np.unique(codes, return_inverse=True)
    kind = label_index(counts.levels[key]).inferred_type
    if len(distinct) <= _FEW_VALUES or kind not in ("integer", "floating", "mixed-integer-float"):
        return place
    return np.searchsorted(np.quantile(place, np.arange(1, _BINS) / _BINS), place)


def _residuals(table: Any, counts: Counts, entry: Entry) -> Iterator[tuple[Any, Any]]:
    """The observed counts [sequence, stratum × to_state], and those that `entry` expects.

    The strata are first the latest states alone, and then the model's whole contexts.
    """
    from scipy.sparse import csr_array

    result = entry.fit or entry.posterior
    assert result is not None
    own, place = counts.project(result.predictor.context_counts.keys)
    columns = [_coarse(own, key, own.contexts[:, at]) for at, key in enumerate(own.levels)]
    whole = np.column_stack([*columns, own.contexts[:, len(columns) :]])
    n_to, row = own.space.n_to, own.row[place]
    probs = result.predictor.mean_probs(own.contexts)

    def sums(entries: Ints, values: Floats) -> Any:
        """`table`, with the `values` [cell, n] of each cell added to its `entries` [cell, n]."""
        bounds = entries.shape[1] * np.arange(len(entries) + 1)
        return table @ csr_array((values.ravel(), entries.ravel(), bounds), (len(entries), size))

    for width in dict.fromkeys([min(1, len(own.lags)), whole.shape[1]]):
        strata, stratum = distinct_rows(whole[:, whole.shape[1] - width :])
        first, size = stratum[row, None] * n_to, len(strata) * n_to
        observed = sums(first + counts.target[:, None], np.ones((len(row), 1)))
        yield observed, sums(first + np.arange(n_to), probs[row])


def _p_value(residuals: Iterator[tuple[Any, Any]], labels: Ints, n_to: int, seed: int) -> float:
    """Of Pearson's statistic between the groups of each of `labels` [sequence, label], and of all.

    The most extreme of those statistics is set against the same under each permutation.
    """
    tables, groupings = list(residuals), list(labels.T)
    if len(groupings) > 1:
        groupings.append(distinct_rows(labels)[1])
    work = sum(e.nnz + e.shape[1] * (g.max() + 1) for _, e in tables for g in groupings)
    n, rng = 1 + int(np.clip(_EFFORT // work, _FEWEST, _MOST)), np.random.default_rng(seed)
    parts = []
    for part in blocks(n, work, 2**22):
        orders = rng.permuted(np.tile(np.arange(len(labels)), (part.stop - part.start, 1)), axis=1)
        if not part.start:
            orders[0] = np.arange(len(labels))
        parts.append([_pearson(*pair, each[orders], n_to) for pair in tables for each in groupings])
    statistics = np.concatenate(parts, axis=1)
    spread = statistics.std(axis=1, keepdims=True) + 1e-9
    extremes = ((statistics - statistics.mean(axis=1, keepdims=True)) / spread).max(axis=0)
    return float(np.mean(extremes >= extremes[0] - 1e-6))


def _pearson(observed: Any, expected: Any, groups: Ints, n_to: int) -> Floats:
    """The statistic [n] under each of `groups` [n, sequence]. A tiny expectation cannot rule it.

    It is the Euclidean norm of the strata's statistics, since a label tends to move a few rows.
    """
    from scipy.sparse import csc_array

    (n, n_sequences), n_groups = groups.shape, groups.max() + 1
    rows = (groups.T + n_groups * np.arange(n)).ravel()
    layout = (np.ones(groups.size), rows, n * np.arange(n_sequences + 1))
    members = csc_array(layout, (n * n_groups, n_sequences)).tocsr()
    seen, due = ((members @ each).toarray() for each in (observed, expected))
    terms = ((seen - due) ** 2 / (due + 1)).reshape(n, n_groups, -1, n_to)
    return np.linalg.norm(terms.sum(axis=(1, 3)), axis=1)
