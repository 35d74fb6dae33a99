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
    missing = pluralise(int(data.state_counts[-1]) - data.n_gaps, "missing value")
    lines.append(missing)
    if data.times is not None and len(data.times):
        ends = np.array([data.times.min(), data.times.max()])
        first, last = pd.Series(ends).astype(str)
        lines[-1] += f", {pluralise(data.n_gaps, 'gap')} in time; times from {first} to {last}"
    if data.final_states:
        markers = "start and end markers were" if space.start else "an end marker was"
        lines.append(
            f"sequences finish in {listing(data.final_states)}, so {markers} added; "
            "end=False (--no-end) takes them as cut off"
        )
    if names := [*data.per_sequence, *data.per_position]:
        lines.append(f"columns to group by: {listing(names)}")
    return lines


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
