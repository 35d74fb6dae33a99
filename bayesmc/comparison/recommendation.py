"""The model to use, and what it says of the process in plain words."""

from collections.abc import Mapping

import pandas as pd

from bayesmc.comparison.search import Search
from bayesmc.data.states import join_words, pluralise
from bayesmc.data.windows import POSITION, SEQUENCE, period_length
from bayesmc.models.base import Model


def simplest(candidates: pd.DataFrame, models: Mapping[str, Model]) -> str:
    """The one with the shortest memory, and then the fewest effective parameters."""
    orders = candidates.index.map(lambda name: models[name].order)
    sizes = candidates["p_loo"][orders == orders.min()].sort_values(kind="stable")
    # Groups that the prior pools entirely cost no parameter, and are still no simpler.
    return min(sizes.index[sizes < sizes.iloc[0] + 1], key=lambda name: len(models[name].groups))


def advice(name: str, model: Model) -> str:
    if not model.lags:
        return f"Use {name}: the data show no memory."
    if model.order == 1:
        read = "the last state alone"
    elif model.order == len(model.lags):
        read = f"the last {model.order} states"
    else:
        read = f"the state{'s' if model.lags[1:] else ''} at lag {join_words(map(str, model.lags))}"
    memory = pluralise(model.order, "step")
    return f"Use {name}: the data show {memory} of memory, so the next state depends on {read}."


def on_groups(
    name: str, candidates: list[str], models: Mapping[str, Model], search: Search | None
) -> list[str]:
    """Whether time, sequences and groups matter. `candidates` are the best and those near it."""
    model, sentences = models[name], []
    if model.unit == SEQUENCE:
        sentences.append("Sequences are of several kinds.")
    tried = [grouping for other in models.values() for grouping in other.groups]
    for topic in dict.fromkeys(map(_topic, [*tried, *(search.groupings if search else ())])):
        if all(topic in map(_topic, models[other].groups) for other in candidates):
            sentences.append(f"{topic[0].upper()}{topic[1:]}.")
        elif topic not in map(_topic, model.groups):
            sentences.append(f"A model in which {topic} predicts no better.")
    return sentences


def _topic(grouping: str) -> str:
    """What a model that has `grouping` supposes."""
    if grouping == POSITION or period_length(grouping):
        return "the probabilities change over time"
    return "sequences differ" if grouping == SEQUENCE else f"the probabilities depend on {grouping}"


def on_shorter_memory(order: int, ranked: pd.DataFrame, models: Mapping[str, Model]) -> list[str]:
    """How sure the memory is from below. `ranked` has the best first, and each one's `error`."""
    shorter = [name for name in ranked.index if models[name].order < order]
    if not shorter:
        return []
    loss, error = -ranked["elpd_diff"][shorter[0]], ranked["error"][shorter[0]]
    return [
        f"Every shorter memory predicts clearly worse: the nearest, {shorter[0]}, is {loss:,.1f} "
        f"behind the best by LOO, with a standard error of {error:,.1f}."
    ]


def on_longer_memory(order: int, compared: list[Model], search: Search | None) -> list[str]:
    """How sure the memory is from above."""
    deepest = max(search.deepest if search else 0, *(model.order for model in compared))
    if deepest > order:
        return [f"Longer memories, up to {pluralise(deepest, 'step')}, gain no more than noise."]
    if search is None or not search.limit:
        return ["No model with a longer memory was compared."]
    return [
        f"That is the longest memory tried, so the true one may be longer. The search stopped "
        f"because {search.limit}."
    ]
