"""Next-state probabilities after histories, which may be short or have gaps.

One step after a whole context needs no chain, whose compiled loops take longer to load than a fit
takes to run. So they are imported only where they are used.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Bools, Floats, Ints, check_size
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.durations import durations
from bayesmc.data.labelling import label_draws
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index, listing
from bayesmc.data.windows import DURATION, POSITION, SEQUENCE, column_of
from bayesmc.errors import InputError, TooLarge, whole_number
from bayesmc.results.dynamics import COMPONENT, FittedDynamics, mean_rows
from bayesmc.results.groups import dated, fitted_codes, group_codes, is_path
from bayesmc.results.histories import as_histories, as_history, continued, last_states, with_gaps
from bayesmc.results.predictor import Predictor

type Groups = Mapping[str, Any]


def predict(dynamics: FittedDynamics, history: Any, steps: int, groups: Groups) -> xr.DataArray:
    if COMPONENT in groups and dynamics.n_components > 1:
        return _by_chain(dynamics.chain_for(groups), history, steps)
    space = dynamics.space
    # A position that is not given, a component and a hidden state are read off the whole history.
    lacks_position = dynamics.position is not None and POSITION not in groups
    needs_chain = whole_number("steps", steps, 1) > 1 or lacks_position or dynamics.has_latent
    needs_chain |= any(map(is_path, groups.values()))
    if needs_chain and not dynamics.default_groups:
        return _by_chain(dynamics.chain_for(groups), history, steps)
    histories = as_histories([as_history(history, space)], space)
    dynamics, unnamed = _with_default_groups(dynamics, histories, groups)

    def by_chain() -> xr.DataArray:
        chain = dynamics.chain_for(groups)
        chosen = {name: int(codes[0]) for name, codes in unnamed.items()}
        return _by_chain(replace(chain, groups={**chain.groups, **chosen}), history, steps)

    if needs_chain:
        return by_chain()
    if len(with_gaps(histories, dynamics.lags)):
        with suppress(TooLarge):
            return by_chain()
    contexts = contexts_after(dynamics.predictor, histories, groups, unnamed)
    dynamics.check_steps(last_states(histories, space, (1,)), 1)
    lags, kept = _known_keys(dynamics, contexts[0, len(dynamics.groupings) :] >= 0)
    probs = dynamics.answer(lambda p, c: p.transition_probs(c), contexts[:, kept], lags)[:, 0]
    return label_draws(probs, dynamics.shape, None, state=space.to_labels)


def predict_many(dynamics: FittedDynamics, histories: Any, groups: Groups) -> xr.DataArray:
    space = dynamics.space
    held = as_histories(histories, space)
    if dynamics.n_hidden > 1 and dynamics.groupings and getattr(histories, "per_position", None):
        return _each_with_columns(dynamics, histories, groups)
    dynamics.check_steps(last_states(held, space, (1,)), 1)
    dynamics, unnamed = _with_default_groups(dynamics, held, groups)
    lacks_position = dynamics.position is not None and POSITION not in groups
    positions = {POSITION: continued(held).lengths - 1} if lacks_position else {}
    contexts = contexts_after(dynamics.predictor, held, {**groups, **positions}, unnamed)
    check_size("The predictions", len(contexts) * space.n_to, "Ask for fewer at a time.")
    probs = _from_known_lags(dynamics, contexts)
    singly = _needing_own_pass(dynamics, held, contexts, groups)
    if dynamics.has_latent and len(singly) < len(held):
        chain = dynamics.chain_for(groups)
        is_whole = lacks_position or dynamics.n_hidden > 1
        _weigh_components(
            probs, chain if is_whole else replace(chain, dynamics=dynamics.mid_sequence()), held
        )
    _predict_singly(probs, singly, dynamics, held, contexts, lacks_position)
    return xr.DataArray(probs, {"state": label_index(space.to_labels)}, ("history", "state"))


def _each_with_columns(
    dynamics: FittedDynamics, histories: Sequences, groups: Groups
) -> xr.DataArray:
    """Hidden states move under each history's own covariates."""
    if any(is_path(labels) and len(labels) != len(histories) for labels in groups.values()):
        raise InputError("Give each covariate one value, or one for each history.")
    rows = []
    for n in range(len(histories)):
        own = {name: list(x)[n] if is_path(x) else x for name, x in groups.items()}
        each = predict(dynamics, histories.take(np.array([n])), 1, own).values
        rows.append(np.nanmean(each.reshape(dynamics.size, -1), axis=0))
    return xr.DataArray(
        rows, {"state": label_index(dynamics.space.to_labels)}, ("history", "state")
    )


def _needing_own_pass(
    dynamics: FittedDynamics, histories: Sequences, contexts: Ints, groups: Groups
) -> Ints:
    """The histories that a pass over them all would get wrong: it skips steps that lack a lag."""
    has_hidden = dynamics.n_hidden > 1
    if (has_hidden and dynamics.groupings) or (
        dynamics.has_latent and any(map(is_path, groups.values()))
    ):
        return np.arange(len(histories))
    if not (has_hidden and dynamics.lags):
        return with_gaps(histories, dynamics.lags)
    gaps = np.searchsorted(histories.offsets, np.flatnonzero(histories.codes < 0), "right") - 1
    return np.union1d(gaps, np.flatnonzero((contexts < 0).any(axis=1)))


def _with_default_groups(
    dynamics: FittedDynamics, histories: Sequences, groups: Groups
) -> tuple[FittedDynamics, dict[str, Ints]]:
    """The code [history] of each grouping not named. A new sequence learns from its history."""
    named = group_codes(dynamics.predictor, dated(dynamics.predictor, groups)[0])
    defaults = dynamics.default_groups.items()
    codes = {name: np.full(len(histories), code) for name, code in defaults if name not in named}
    if SEQUENCE in codes and len(histories):
        dynamics, codes[SEQUENCE] = dynamics.for_histories(continued(histories))
    return dynamics, codes


def contexts_after(
    predictor: Predictor, histories: Any, groups: Groups, unnamed: Groups | None = None
) -> Ints:
    """The context [history, key] that follows each history; -1 at a lag that it lacks.

    `unnamed` holds the codes of groupings that were given no label.
    """
    states = last_states(histories, predictor.space, predictor.model.lags)
    codes = fitted_codes(predictor, dated(predictor, groups)[0]) | dict(unnamed or {})
    if isinstance(levels := predictor.counts.levels.get(DURATION), range) and DURATION not in codes:
        whole = continued(as_histories(histories, predictor.space))
        longest = predictor.longest_duration or len(levels) - 1
        codes[DURATION] = (
            durations(whole.codes, whole.offsets)[whole.offsets[1:] - 1]
            .astype(int)
            .clip(max=longest)
        )
    columns = []
    for name in predictor.model.groupings:
        if name not in codes:
            or_date = ", or give start=, a date" if predictor.counts.calendar.runs(name) else ""
            raise InputError(
                f"{predictor.model.name} depends on {name}. Say which, with {column_of(name)}= "
                f"such as {listing(predictor.counts.levels[name])}{or_date}. That is a keyword, "
                "also of chain_for, and on the command line it follows --group."
            )
        if np.ndim(codes[name]) and len(codes[name]) != len(states):
            raise InputError(f"{name}= needs one label, or one for each history.")
        columns.append(np.broadcast_to(codes[name], len(states)))
    return np.column_stack([*columns, states]) if columns else states


def _by_chain(chain: GroupChain, history: Any, steps: int) -> xr.DataArray:
    from bayesmc.chain import paths

    return paths.predict(chain, history, steps)


def _known_keys(dynamics: FittedDynamics, known: Bools) -> tuple[tuple[int, ...], Bools]:
    """The lags that are `known` [lag, oldest first], and which keys [key] a context then has."""
    lags = np.array(dynamics.lags, dtype=int)[known[::-1]]
    return tuple(lags.tolist()), np.append(np.ones(len(dynamics.groupings), dtype=bool), known)


def _from_known_lags(dynamics: FittedDynamics, contexts: Ints) -> Floats:
    """Mean probabilities [history, to_state], each from the lags that its context holds."""
    contexts, place = distinct_rows(contexts)
    known = contexts[:, len(dynamics.groupings) :] >= 0
    patterns, pattern = distinct_rows(known.view(np.int8))
    probs = np.empty((len(contexts), dynamics.space.n_to))
    for number, flags in enumerate(patterns.astype(bool)):
        (lags, kept), chosen = _known_keys(dynamics, flags), pattern == number
        probs[chosen] = dynamics.answer(mean_rows, contexts[chosen][:, kept], lags)
    return probs[place]


def _weigh_components(probs: Floats, chain: GroupChain, histories: Sequences) -> None:
    """Replace `probs` [history, to_state], given what each whole history says of its component."""
    from bayesmc.chain.horizons import predictive, with_known_past

    data = continued(histories)
    lasts = data.offsets[1:] - 1
    known = np.isin(lasts, with_known_past(chain.evidence_of(data), chain.dynamics.order))
    if known.any():
        probs[known] = predictive(chain.evidence_of(data), lasts[known], 1, every_state=True)


def _predict_singly(
    probs: Floats,
    chosen: Ints,
    dynamics: FittedDynamics,
    histories: Sequences,
    contexts: Ints,
    whole: bool,
) -> None:
    """Replace `probs` [history, to_state] of the `chosen` histories, within the chain's limits.

    `contexts` [history, key] give the groups. A `whole` history sets its own position.
    """
    if not len(chosen):
        return
    from bayesmc.chain.paths import latest_context

    def codes_of(number: int) -> Ints:
        return histories.codes[histories.offsets[number] : histories.offsets[number + 1]]

    alike = defaultdict(list)
    for number in chosen.tolist():
        codes = codes_of(number)
        needs_all = dynamics.has_latent or dynamics.duration is not None
        skip = 0 if needs_all else latest_context(codes, dynamics.order)
        alike[contexts[number].tobytes(), codes[skip:].tobytes()].append(number)
    for numbers in alike.values():
        groups = dict(zip(dynamics.groupings, contexts[numbers[0]].tolist(), strict=False))
        if groups.get(POSITION, 0) < 0:  # Pooling gives it a row, but no chain leads there.
            continue
        if whole:
            del groups[POSITION]
        if dynamics.duration is not None:
            del groups[DURATION]
        history = dynamics.space.decode(codes_of(numbers[0]))
        with suppress(TooLarge):
            each = _by_chain(GroupChain(dynamics, groups), history, 1).values
            probs[numbers] = np.nanmean(each.reshape(dynamics.size, -1), axis=0)
