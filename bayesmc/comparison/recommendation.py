"""The model to use, and what it says of the process in plain words."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import TYPE_CHECKING

import pandas as pd

from bayesmc.comparison.labels import LabelTest
from bayesmc.comparison.noise import LEAST_DIFFERENCE, within_noise
from bayesmc.comparison.search import Search
from bayesmc.data.counts import Counts
from bayesmc.data.states import join_words, pluralise
from bayesmc.data.windows import DURATION, POSITION, SEQUENCE, period_length
from bayesmc.models.base import Model

if TYPE_CHECKING:
    from bayesmc.comparison.result import Comparison

_CLOCKS = {
    DURATION: "the chance of a move depends on how long its state has lasted",
    "hour": "the probabilities follow the time of day",
    "dayofyear": "the probabilities follow the time of year",
}


def memory(model: Model, counts: Counts) -> float:
    """The longest lag. A duration and a hidden state reach back without limit."""
    has_duration = DURATION in model.groupings and isinstance(counts.levels[DURATION], range)
    return inf if has_duration or model.hidden_states > 1 else model.order


def with_labels(
    names: list[str], models: Mapping[str, Model], tests: Iterable[LabelTest]
) -> list[str]:
    """Those of `names` that have a label of each test that matters, if any has."""
    needed = [set(test.labels) for test in tests if test.matters]
    return [n for n in names if all(each & set(models[n].groupings) for each in needed)] or names


def simplest(
    candidates: pd.DataFrame, models: Mapping[str, Model], memories: Mapping[str, float]
) -> str:
    """The one with the shortest memory, and then the fewest effective parameters.

    Many lags can imitate a duration or hidden states, and yield if those do better with fewer
    parameters.
    """
    lasting = candidates[[memories[name] == inf for name in candidates.index]]
    for elpd, size in zip(lasting["elpd_loo"], lasting["p_loo"], strict=True):
        is_behind = candidates["elpd_loo"] < elpd - LEAST_DIFFERENCE
        candidates = candidates[~(is_behind & (candidates["p_loo"] > size))]
    shortest = min((memories[name], models[name].order) for name in candidates.index)
    names = [name for name in candidates.index if (memories[name], models[name].order) == shortest]
    sizes = candidates["p_loo"][names].sort_values(kind="stable")
    # Groups that the prior pools entirely cost no parameter, and are still no simpler.
    return min(sizes.index[sizes < sizes.iloc[0] + 1], key=lambda name: len(models[name].groupings))


def reach(model: Model, memory: float) -> str:
    """The memory in a few words."""
    if memory == inf:
        return f"{model.hidden_states} hidden states" if model.hidden_states else "with durations"
    return f"{pluralise(model.order, 'step')} of memory" if model.order else "no memory"


def advice(name: str, model: Model, memory: float) -> str:
    if memory == inf:
        lags = f"the last {model.order} states" if model.order > 1 else "the last state"
        if model.hidden_states:
            regimes = f"which of {model.hidden_states} hidden regimes the sequence is in"
            also = f", and on {lags}" if model.lags else ""
            return f"Use {name}: the next state depends on {regimes}{also}."
        return f"Use {name}: the next state depends on {lags}, and on how long it has lasted."
    if not model.lags:
        return f"Use {name}: the data show no memory."
    if model.order == 1:
        read = "the last state alone"
    elif model.order == len(model.lags):
        read = f"the last {model.order} states"
    else:
        read = f"the state{'s' if model.lags[1:] else ''} at lag {join_words(map(str, model.lags))}"
    steps = pluralise(model.order, "step")
    return f"Use {name}: the data show {steps} of memory, so the next state depends on {read}."


def on_labels(tests: Iterable[LabelTest]) -> list[str]:
    return [
        f"Sequences {'differ' if test.matters else 'are not shown to differ'} by "
        f"{join_words(test.labels)}{', taken together' if test.labels[1:] else ''}: a "
        f"permutation among the {test.n_sequences:,} sequences gives "
        f"p = {test.p_value:.2g} for {test.larger} over {test.smaller}."
        for test in tests
    ]


def on_groups(
    name: str, candidates: list[str], models: Mapping[str, Model], result: "Comparison"
) -> tuple[list[str], list[str]]:
    """Which of time, sequences and groups matter, and which do not.

    `candidates` are the best and those near it.
    """
    model, search, sentences, others = models[name], result.search, [], []
    if model.unit == SEQUENCE:
        sentences.append("Sequences are of several kinds.")
    tried = [grouping for other in models.values() for grouping in other.groupings]
    tried += search.groupings if search else ()
    tested = {label for test in result.label_tests for label in test.labels}

    def topics(groupings: Iterable[str]) -> list[str]:
        return [_topic(grouping, result.counts) for grouping in groupings if grouping not in tested]

    # A search keeps only the clocks that add to a plain chain.
    clocked = [other for other in result.models.values() if search and other.covariates]
    useful = topics(key for other in clocked for key in other.groupings)

    def have(topic: str, names: Iterable[str]) -> bool:
        return all(topic in topics(models[other].groupings) for other in names)

    # That a formula of several columns wins says nothing of any one of them.
    together = [
        topic for topic in topics(model.groupings[len(model.groups) :]) if not have(topic, models)
    ]
    if together[1:] and all(have(topic, candidates) for topic in together):
        sentences.append("Its covariates matter, taken together; effects() shows which do.")
    for topic in dict.fromkeys(topics(tried)):
        if have(topic, models) or (together[1:] and topic in together):
            continue
        if not have(topic, [name]):
            outcome = (
                f"beats a plain chain, but not {name}"
                if topic in useful
                else "is not clearly better"
            )
            others.append(f"A model in which {topic} {outcome}.")
        elif rivals := [other for other in candidates if not have(topic, [other])]:
            sentences.append(
                f"It supposes that {topic}. {rivals[0]} does as well without that, so the data "
                "cannot tell the two accounts apart."
            )
        elif topic != _CLOCKS[DURATION]:  # The advice has said so.
            sentences.append(f"{topic[0].upper()}{topic[1:]}.")
    return sentences, others


def _topic(grouping: str, counts: Counts) -> str:
    """What a model that has `grouping` supposes."""
    is_built_in = isinstance(counts.levels.get(grouping, range(0)), range)
    if grouping in _CLOCKS and (is_built_in or grouping in counts.calendar.columns):
        return _CLOCKS[grouping]
    if (grouping == POSITION and is_built_in) or period_length(grouping):
        return "the probabilities change over time"
    return "sequences differ" if grouping == SEQUENCE else f"the probabilities depend on {grouping}"


def on_shorter_memory(
    chosen: str, ranked: pd.DataFrame, memories: Mapping[str, float]
) -> list[str]:
    """How sure the memory is from below. `ranked` has the best first, and each one's `error`."""
    shorter = [name for name in ranked.index if memories[name] < memories[chosen]]
    if not shorter or shorter[0] in within_noise(ranked):
        return []
    loss, error = -ranked["elpd_diff"][shorter[0]], ranked["error"][shorter[0]]
    return [
        f"Every shorter memory predicts clearly worse: the nearest, {shorter[0]}, is {loss:,.1f} "
        f"behind the best by LOO, with a standard error of {error:,.1f}."
    ]


def on_longer_memory(order: float, compared: list[Model], search: Search | None) -> list[str]:
    """How sure the memory is from above."""
    if order == inf:
        return []
    sentences = []
    if any(model.hidden_states > 1 for model in compared):
        sentences.append("Hidden regimes are not clearly better.")
    deepest = max(search.deepest if search else 0, *(model.order for model in compared))
    if deepest > order:
        steps = pluralise(deepest, "step")
        return [*sentences, f"Longer memories, up to {steps}, gain no more than noise."]
    if search is None or not search.limit:
        return sentences or ["No model with a longer memory was compared."]
    return [
        f"That is the longest memory tried, so the true one may be longer. The search stopped "
        f"because {search.limit}."
    ]
