"""What `Sequences` prints, in a terminal and in a notebook."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.data.states import listing, pluralise

MOST_STATES = 30


def facts(data: Any) -> list[str]:
    """A line each on the size, the missing values, the times and the other columns."""
    space = data.space
    lengths = data.lengths - space.start - space.end
    size = pluralise(data.n_sequences, "sequence")
    if len(data):
        low, high = lengths.min(), lengths.max()
        size += f" of length {low:,}"
        if low < high:
            size += f" to {high:,} (mean {np.average(lengths, weights=data.frequency):,.1f})"
    observed = int(data.state_counts[: len(space.own)].sum())
    lines = [
        f"{size}: {pluralise(observed, 'observation')} of {pluralise(len(space.own), 'state')}"
    ]
    n_missing = int(data.state_counts[-1]) - data.n_gaps + data.n_gaps_left_out
    lines.append(pluralise(n_missing, "missing value"))
    if data.times is not None and len(data.times):
        ends = np.array([data.times.min(), data.times.max()])
        first, last = pd.Series(ends).astype(str)
        if not data.lacks_grid:
            lines[-1] += f", {pluralise(data.n_gaps, 'gap')} in time"
        lines[-1] += f"; times from {first} to {last}"
        if data.lacks_grid and lengths.max() > 1:
            lines.append(unevenness(data))
    if data.longest_hole:
        lines.append(f"long holes are held as {data.longest_hole:,} missing positions each")
    if data.weights is not None:
        lines.append(f"survey weights from {data.weights.min():.6g} to {data.weights.max():.6g}")
    if data.final_states:
        markers = "start and end markers were" if space.start else "an end marker was"
        lines.append(
            f"sequences finish in {listing(data.final_states)}, so {markers} added; "
            "end=False (--no-end) takes them as cut off"
        )
    if names := [*data.per_sequence, *data.per_position]:
        lines.append(f"columns to group by: {listing(names)}")
    return lines


def unevenness(data: Any) -> str:
    """What is made of times that lie on no grid."""
    is_event = data.codes < len(data.space.own)
    is_interval = is_event[1:] & is_event[:-1]
    is_interval[data.offsets[1:-1] - 1] = False
    intervals = pd.Series(np.diff(data.times)[is_interval])
    low, middle, high = map(_duration, intervals.quantile([0, 0.5, 1]))
    return (
        f"no time grid was found, so rows are taken as consecutive events: they are {low} to "
        f"{high} apart (median {middle}); step= (--step) states a grid"
    )


def _duration(interval: Any) -> str:
    if not isinstance(interval, pd.Timedelta):
        return f"{interval:,.6g}"
    seconds = interval / pd.Timedelta(1, "s")
    for unit, size in {"days": 86_400, "h": 3600, "min": 60}.items():
        if seconds >= 2 * size:
            return f"{seconds / size:,.4g} {unit}"
    return f"{seconds:.3g} s"


def state_table(data: Any) -> pd.DataFrame:
    """The count and share of each state, or of the commonest when they are many."""
    counts = data.state_counts[:-1]
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_STATES])
    # A control character in a label must not reach the terminal.
    texts = [str(data.states[code]) for code in shown]
    rows = [(t if t.isprintable() else repr(t))[:60] for t in texts]
    amounts = counts[shown].tolist()
    if len(counts) > len(shown):
        rows.append(f"({len(counts) - len(shown):,} more)")
        amounts.append(int(counts.sum()) - sum(amounts))
    total = max(1, sum(amounts))
    columns = {"count": [f"{n:,}" for n in amounts], "share": [f"{n / total:.1%}" for n in amounts]}
    return pd.DataFrame(columns, index=rows).rename_axis(columns="state")


def as_text(data: Any) -> str:
    return "\n".join([*facts(data), state_table(data).to_string()])


def as_html(data: Any) -> str:
    lines = "<br>".join(map(escape, facts(data)))
    # These classes keep a notebook from typesetting a label such as $x$.
    table = state_table(data).to_html(escape=True)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{table}</div>'
