"""Questions with no horizon: where a chain settles, what it reaches, and how long that takes."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import entr

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.chain.conditioning import check_answer
from bayesmc.chain.group_chain import GroupChain
from bayesmc.chain.long_run_query import LongRunQuery, Question
from bayesmc.chain.sparse_chain import SparseChain
from bayesmc.data.labelling import label
from bayesmc.data.states import listing
from bayesmc.errors import InputError, whole_number


def stationary(chain: GroupChain, history: Any) -> xr.DataArray:
    space = chain.space
    shares, attrs = _query(chain, history).answer(
        lambda sparse: sparse.per_state(sparse.stationary)[:, : space.n_to], _settling
    )
    return chain.label_draws(shares, "stationary", state=space.to_labels).assign_attrs(attrs)


def entropy_rate(chain: GroupChain, history: Any) -> xr.DataArray:
    if chain.dynamics.n_hidden > 1:
        raise InputError(
            "With hidden states, the entropy rate has no closed form. Estimate it on the result, "
            "as -fit.score(fit.simulate(1_000_000))."
        )
    rate, attrs = _query(chain, history).answer(
        lambda sparse: (sparse.stationary * entr(sparse.rows).sum(axis=2)).sum(1, keepdims=True),
        _settling,
    )
    return chain.label_draws(rate[:, 0], "entropy_rate").assign_attrs(attrs)


def hitting_probability(chain: GroupChain, target: Any, history: Any) -> xr.DataArray:
    return _hitting(chain, SparseChain.stop_probability, "hitting_probability", target, history)


def hitting_time(
    chain: GroupChain, target: Any, history: Any, quantiles: Iterable[float] | None
) -> xr.DataArray:
    levels = None if quantiles is None else np.array(quantiles, dtype=float, ndmin=1)
    if levels is not None and not ((levels >= 0) & (levels <= 1)).all():
        raise InputError(f"quantiles must be from 0 to 1, not {quantiles!r}.")
    times = _hitting(chain, SparseChain.stop_time, "hitting_time", target, history)
    if levels is None:
        return times
    coords = {"state": chain.space.labels} if "state" in times.dims else {}
    draws = times.values.reshape(chain.dynamics.size, *map(len, coords.values()))
    # Interpolating between infinite draws would give NaN.
    summary = np.quantile(draws, levels, axis=0, method="inverted_cdf")
    return label(summary, "hitting_time", quantile=levels.tolist(), **coords).assign_attrs(
        times.attrs
    )


def absorption(chain: GroupChain, outcomes: Any, history: Any) -> xr.Dataset:
    names, outcome_of = _outcomes(chain, outcomes)
    query = _query(chain, history, outcome_of >= 0)
    chain.dynamics.check_endings(outcome_of >= 0, is_ever=True)
    # From `initial`, the step into position 0 is not one of the chain's.
    before_first = not query.histories.shape[1]

    def finish(sums: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            sums[:, 1] = (sums[:, 1] / sums[:, 0] - before_first).clip(0)
        sums[:, 1, -1] = np.nan
        return sums

    values, attrs = query.answer(
        lambda sparse: sparse.outcomes(outcome_of, len(names)),
        SparseChain.visits_before_stop,
        finish,
    )
    names.append("<none>" if "none" in names else "none")
    answers = {
        name: chain.label_draws(values[:, place], name, outcome=names).assign_attrs(attrs)
        for place, name in enumerate(["probability", "steps"])
    }
    return xr.Dataset(answers, attrs=attrs)


def run_length(chain: GroupChain, history: Any) -> xr.DataArray:
    if history is not None:
        latest = chain.encode_history(history)[-1:]
        if not len(latest):
            raise InputError("The history is empty. Give at least the current state.")
        others = np.arange(len(chain.space)) != latest
        steps, attrs = _query(chain, history, others).answer(
            SparseChain.stop_time, SparseChain.visits_before_stop
        )
        return chain.label_draws(steps[:, 0], "run_length").assign_attrs(attrs)

    def finish(sums: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return sums[:, 0] / sums[:, 1]

    own = chain.space.own
    if (
        chain.dynamics.order > 1
        or chain.dynamics.duration is not None
        or chain.dynamics.n_hidden > 1
    ):
        lengths, attrs = _query(chain, None).answer(_mean_runs, _settling, finish)
    else:
        query, asked = _from_each_state(chain, None)
        lengths = np.full((chain.dynamics.size, len(chain.space)), np.nan)
        lengths[:, asked], attrs = query.answer(_single_runs, lambda sparse: sparse.start)
    return chain.label_draws(lengths[:, : len(own)], "run_length", state=own).assign_attrs(attrs)


def run_lengths(chain: GroupChain, state: Any, longest: int) -> xr.DataArray:
    dynamics, longest = chain.dynamics, whole_number("longest", longest, 1)
    check_answer(dynamics.size, longest, 1)
    code = int((marked := _marked(chain, [state], "state")).argmax())
    if dynamics.order > 1 or dynamics.duration is not None or dynamics.has_latent:
        query = _query(chain, None)
    else:
        # A run is the same however it began, and whatever follows it.
        query = _query(chain, [state], ~marked)
    shares, attrs = query.answer(lambda sparse: sparse.runs(code, longest), _settling, _over_last)
    answer = chain.label_draws(shares, "run_lengths", length=range(1, longest + 1))
    return answer.assign_attrs(attrs)


def removal_effects(chain: GroupChain, target: Any, history: Any) -> xr.DataArray:
    stops = _marked(chain, target, "target")
    query = _query(chain, history, stops)
    chain.dynamics.check_endings(stops, is_ever=True)
    states = np.flatnonzero(~stops[: len(chain.space.own)])
    shares, attrs = query.answer(
        lambda sparse: sparse.lost_without(states), SparseChain.visits_before_stop, _over_last
    )
    if np.isnan(shares).all() and len(states):
        raise InputError(f"This chain never reaches {target!r}, so no state has an effect on that.")
    answer = chain.label_draws(
        shares.clip(0, 1), "removal_effect", state=chain.space.decode(states)
    )
    return answer.assign_attrs(attrs)


def _over_last(sums: Floats) -> Floats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return sums[:, :-1] / sums[:, -1:]


def classes(chain: GroupChain, history: Any) -> pd.DataFrame:
    everywhere = history is None and chain.dynamics.order <= 1
    query = _from_each_state(chain, None)[0] if everywhere else _query(chain, history)
    query.check()
    space, windows = chain.space, query.graph.windows
    whole = query.graph.is_settled
    nodes = np.flatnonzero(whole)[np.lexsort(windows[whole].T[::-1])]
    rows = []
    for component, sparse in enumerate(query.mean_chains):
        (labels, closed), periods = sparse.classes, sparse.periods()
        for number, members in pd.Series(nodes).groupby(labels[nodes], sort=False):
            held = windows[members.to_numpy()]
            states = tuple(space.decode(np.unique(held[:, -1])))
            contexts = (
                tuple(dict.fromkeys(map(tuple, space.decode(held))))
                if chain.dynamics.order > 1
                else None
            )
            rows.append((component, states, contexts, closed[number], periods[number]))
    table = pd.DataFrame(rows, columns=["component", "states", "contexts", "closed", "period"])
    if chain.dynamics.n_components == 1:
        del table["component"]
    if chain.dynamics.order < 2:
        del table["contexts"]
    return table


def _query(chain: GroupChain, history: Any, stops: Bools | None = None) -> LongRunQuery:
    codes = chain.encode_history(() if history is None else history)
    is_whole = history is None or chain.dynamics.n_hidden > 1
    dynamics = chain.dynamics if is_whole else chain.dynamics.mid_sequence()
    return LongRunQuery(dynamics, chain.fixed_row(), codes[None], stops)


def _from_each_state(chain: GroupChain, stops: Bools | None) -> tuple[LongRunQuery, Ints]:
    """A query that starts from every state that the data can speak for, and those states [n]."""
    dynamics, groups = chain.dynamics.mid_sequence(), chain.fixed_row()
    states = np.arange(len(chain.space))
    if (doubtful := dynamics.never_left(groups) & (True if stops is None else ~stops)).any():
        # One step shows which of them stay put, as an absorbing state does.
        for state in np.flatnonzero(doubtful):
            chains = LongRunQuery(
                dynamics, groups, np.array([[state]]), states != state, is_each_state=True
            ).mean_chains
            doubtful[state] = any(sparse.leaving().any() for sparse in chains)
    asked = states if doubtful.all() else states[~doubtful]
    return LongRunQuery(dynamics, groups, asked[:, None], stops, is_each_state=True), asked


def _marked(chain: GroupChain, states: Any, name: str) -> Bools:
    """Which states [state] are among one label or several."""
    codes = chain.encode([states] if isinstance(states, str) else states, name)
    if not len(codes) or (codes < 0).any():
        raise InputError(
            f"{name} must name one or more of the states ({listing(chain.space.labels)})."
        )
    return np.bincount(codes, minlength=len(chain.space)) > 0


def _hitting(
    chain: GroupChain, question: Question, name: str, target: Any, history: Any
) -> xr.DataArray:
    stops = _marked(chain, target, "target")
    chain.dynamics.check_endings(stops, is_ever=True)
    if history is not None:
        values, attrs = _query(chain, history, stops).answer(
            question, SparseChain.visits_before_stop
        )
        return chain.label_draws(values[:, 0], name).assign_attrs(attrs)
    query, asked = _from_each_state(chain, stops)
    values = np.full((chain.dynamics.size, len(chain.space)), np.nan)
    values[:, asked], attrs = query.answer(question, SparseChain.visits_before_stop)
    return chain.label_draws(values, name, state=chain.space.labels).assign_attrs(attrs)


def _outcomes(chain: GroupChain, outcomes: Any) -> tuple[list[Hashable], Ints]:
    """The outcomes' names, and the outcome [state] of each state, or -1."""
    if isinstance(outcomes, Mapping):
        named = list(outcomes.items())
    else:
        several = [outcomes] if isinstance(outcomes, str) else outcomes
        labels = chain.space.decode(chain.encode(several, "outcomes"))
        named = [(state, [state]) for state in labels]
    if not named:
        raise InputError("outcomes is empty. Name one or more states.")
    marked = np.array([_marked(chain, states, "An outcome") for _, states in named])
    if (twice := np.flatnonzero(marked.sum(axis=0) > 1)).size:
        raise InputError(
            f"{listing(chain.space.decode(twice))} is in two outcomes. Keep it in one."
        )
    return [name for name, _ in named], np.where(marked.any(axis=0), marked.argmax(axis=0), -1)


def _settling(sparse: SparseChain) -> Floats:
    """The use [draw, node] of each row in the long run, and on the way there if that forks."""
    if sparse.classes[1].sum() == 1:
        return sparse.stationary
    return sparse.stationary + sparse.transient_visits


def _single_runs(sparse: SparseChain) -> Floats:
    """The expected run [draw, start] from each start of a first-order chain."""
    with np.errstate(divide="ignore"):
        return 1 / sparse.leaving()[:, sparse.graph.starts]


def _mean_runs(sparse: SparseChain) -> Floats:
    """Each state's time over its runs, and whether it has any, as [draw, 2, state].

    They are counted in the long run, or before it for a state that does not last.
    """
    leaving = sparse.leaving()
    lasting, passing = (
        np.stack([sparse.per_state(use), sparse.per_state(use * leaving)])
        for use in (sparse.stationary, sparse.transient_visits)
    )
    time, runs = np.where(lasting[0] > 0, lasting, passing)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.stack([np.where(time > 0, time / runs, 0.0), time > 0], axis=1)
