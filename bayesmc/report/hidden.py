"""The moves of a hidden chain, and what each of its states emits."""

import numpy as np

from bayesmc.arrays import Floats, evenly_spaced
from bayesmc.report.estimates import Transitions
from bayesmc.report.spread import Spread
from bayesmc.results.predictor import Predictor

_DRAWS = 1000


def hidden_moves(predictor: Predictor, most: int) -> Transitions:
    """The likeliest `most` from each hidden state, with their expected counts."""
    visits, draws = predictor.hidden_counts.sum(axis=(1, 2)), _some(predictor, "hidden_transition")
    names = [f"hidden {number}" for number in range(len(visits))]
    return _likeliest(names, names, visits[:, None] * draws.mean(axis=0), draws, most)


def emissions(predictor: Predictor, most_contexts: int, most: int) -> Transitions:
    """The likeliest `most` next states, in the commonest pairs of a hidden state and a context."""
    expected, contexts = predictor.hidden_counts, predictor.coords({"context"})["context"]
    kept = np.sort(np.argsort(-expected.sum(axis=2), axis=None, kind="stable")[:most_contexts])
    hidden, context = np.divmod(kept, len(contexts))
    names = [
        f"hidden {h}, after {contexts[c]}" if predictor.model.lags else f"hidden {h}"
        for h, c in zip(hidden, context, strict=True)
    ]
    states, draws = list(map(str, predictor.space.to_labels)), _some(predictor, "transition")
    return _likeliest(names, states, expected[hidden, context], draws[:, hidden, context], most)


def _some(predictor: Predictor, name: str) -> Floats:
    return predictor.draws.values[name][evenly_spaced(predictor.size, _DRAWS)]


def _likeliest(
    rows: list[str], columns: list[str], counts: Floats, draws: Floats, most: int
) -> Transitions:
    chosen = np.argsort(-counts, axis=1, kind="stable")[:, :most]
    chosen = np.sort(chosen, axis=1) if len(columns) <= most else chosen
    cells = np.arange(len(rows))[:, None], chosen
    point, spread = (
        (draws[0][cells], None) if len(draws) == 1 else (None, Spread.of(draws[:, *cells]))
    )
    states = [[columns[column] for column in row] for row in chosen]
    return Transitions(rows, states, counts[cells], counts.sum(axis=1), point, spread)
