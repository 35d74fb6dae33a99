"""Questions about one sequence of finite length: simulate, marginalise, decode, predict."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmc.arrays import ALL, Floats, Ints, Seed, seed_from
from bayesmc.chain import simulation
from bayesmc.chain.conditioning import Conditioned, check_answer, warn_if_few
from bayesmc.chain.evidence import check_length
from bayesmc.chain.group_chain import GroupChain
from bayesmc.data.labelling import label
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index
from bayesmc.data.windows import DURATION, POSITION, column_of
from bayesmc.errors import InputError, whole_number

LONGEST_UNTIL_END = 10**6
# A set of states that falls short of its probability by rounding alone still holds it.
ROUNDING = 1e-12


def transition(chain: GroupChain) -> xr.DataArray:
    dynamics, space = chain.dynamics, chain.space
    names = ["from_state"] if dynamics.lags == (1,) else [f"lag_{g}" for g in dynamics.lags[::-1]]
    coords: dict[str, Sequence[Hashable]] = dict.fromkeys(names, space.from_labels)
    values: list[Any] = [[code] for code in chain.fixed_row()]
    if dynamics.duration is not None and DURATION not in chain.groups:
        coords = {DURATION: range(1, dynamics.longest_duration + 1)} | coords
        values[dynamics.duration] = coords[DURATION]
    if dynamics.n_positions is not None and POSITION not in chain.groups:
        coords = {POSITION: range(dynamics.n_opening, dynamics.n_positions)} | coords
        values[dynamics.groupings.index(POSITION)] = coords[POSITION]
    coords = {n: coords[n] for n in [*filter(coords.__contains__, dynamics.groupings), *names]}
    sizes = [len(labels) for labels in coords.values()]
    components = range(max(dynamics.n_components, dynamics.n_hidden))
    check_answer(dynamics.size, len(components) * prod(sizes), space.n_to)
    values += [space.encode(space.from_labels).tolist()] * len(names)
    contexts = np.array(list(product(*values)), dtype=int)
    table = np.stack([dynamics.transition_probs(contexts, ALL, k) for k in components], axis=1)
    table = table.reshape(dynamics.size, len(components), *sizes, space.n_to)
    answer = chain.label_draws(
        table, "transition", component=components, **coords, to_state=space.to_labels
    )
    if dynamics.n_hidden > 1:
        return answer.rename(component="hidden")
    return answer if len(components) > 1 else answer.isel(component=0, drop=True)


def simulate(
    chain: GroupChain,
    length: int | None,
    n: int,
    given: Any,
    reweight: bool | None,
    random_seed: Seed,
) -> Sequences:
    dynamics, n = chain.dynamics, whole_number("n", n, 1)
    rng = np.random.default_rng(seed_from(random_seed))
    until_end = length is None and dynamics.space.end
    if until_end:
        length = dynamics.n_positions or LONGEST_UNTIL_END
    codes = _given(chain, length, given)
    n_set = len(codes) - int((codes[::-1] >= 0).argmax()) if (codes >= 0).any() else 1
    check_length(n * (n_set if dynamics.space.end else len(codes)))
    if (codes[:n_set] >= 0).sum() > dynamics.space.start:
        conditioned = _condition(chain, codes[:n_set], reweight)
        warn_if_few(conditioned.effective_draws, dynamics.size)
        heads, members = conditioned.sample(n, rng)
    else:
        heads = chain.evidence_from(codes[:1]).cut(np.zeros(n, dtype=int), np.full(n, n_set))
        members = simulation.choose_members(dynamics.weights_in(heads.groups[:1])[:, 0], n, rng)
    drawn = simulation.simulate(heads, heads.lengths, np.full(n, len(codes)), members, rng)
    if until_end and not dynamics.n_positions and drawn.lengths.max() == length:
        raise InputError(f"A sequence has not ended after {length:,} steps. Give a length.")
    return drawn.sequences


def marginals(
    chain: GroupChain, length: int | None, given: Any, average: bool, reweight: bool | None
) -> xr.DataArray:
    dynamics, codes = chain.dynamics, _given(chain, length, given)
    per_draw = bool(dynamics.shape) and not average
    check_answer(dynamics.size if per_draw else 1, len(codes), len(chain.space))
    conditioned = _condition(chain, codes, reweight)
    unknown = conditioned.marginals() if per_draw else conditioned.mean_marginals()[None]
    values = np.zeros((len(unknown), len(codes), len(chain.space)))
    values[:, codes < 0, : unknown.shape[2]] = unknown
    values[:, codes >= 0, codes[codes >= 0]] = 1
    coords = {"time": range(len(codes)), "state": chain.space.labels}
    if per_draw:
        answer = chain.label_draws(values, "probability", **coords)
        answer.coords["weight"] = chain.label_draws(conditioned.weights[:, 0], "weight")
    else:
        answer = label(values[0], "probability", **coords)
        warn_if_few(conditioned.effective_draws, dynamics.size)
    if dynamics.shape:
        answer.attrs["effective_draws"] = float(conditioned.effective_draws[0])
    return answer


def time_in_states(chain: GroupChain, length: int, given: Any) -> Floats:
    """The expected positions [draw, to_state] in each state."""
    codes, n_to = _given(chain, length, given), chain.space.n_to
    known = np.bincount(codes[codes >= 0], minlength=n_to)[:n_to]
    return known + _condition(chain, codes, False).total_marginals()


def decode(
    chain: GroupChain, length: int | None, given: Any, reweight: bool | None
) -> list[Any] | pd.DataFrame:
    codes = _given(chain, length, given)
    conditioned = _condition(chain, codes, reweight)
    paths = np.tile(codes, (chain.dynamics.size, 1))
    paths[:, codes < 0] = conditioned.best()
    if not chain.dynamics.shape:
        return chain.space.decode(paths[0])
    possible = np.isfinite(conditioned.log_likelihood[:, 0])
    paths, weights = paths[possible], conditioned.weights[possible, 0]
    whole = paths.view(f"V{paths[0].nbytes}").ravel()
    _, first, kind = np.unique(whole, return_index=True, return_inverse=True)
    table = pd.DataFrame(
        {
            "path": [chain.space.decode(path) for path in paths[first]],
            "share": np.bincount(kind, weights),
            "draws": np.bincount(kind),
        }
    ).sort_values("share", ascending=False, kind="stable", ignore_index=True)
    table.attrs["effective_draws"] = float(conditioned.effective_draws[0])
    return table


def predict(chain: GroupChain, history: Any, steps: int) -> xr.DataArray:
    probs = _ahead(chain, history, steps, last=True)[:, -1]
    return chain.label_draws(probs, "probability", state=chain.space.to_labels)


def forecast(chain: GroupChain, history: Any, steps: int, prob: float) -> xr.Dataset:
    if not isinstance(prob, Real) or not 0 < prob <= 1:
        raise InputError(f"prob must be above 0 and at most 1, not {prob!r}.")
    probs, space = _ahead(chain, history, steps), chain.space
    mean = np.nanmean(probs, axis=0)
    ranked = np.argsort(-mean, axis=1, kind="stable")
    held = np.take_along_axis(mean, ranked, axis=1).cumsum(axis=1)
    sizes = 1 + (held[:, :-1] < prob - ROUNDING).sum(axis=1)
    sets = (tuple(space.decode(row[:size])) for row, size in zip(ranked, sizes, strict=True))
    step, state = range(1, steps + 1), space.to_labels
    answers = [
        chain.label_draws(probs, "probability", step=step, state=state),
        label(ranked.argsort(axis=1) < sizes[:, None], "in_set", step=step, state=state),
        label(np.fromiter(sets, object, steps), "smallest_set", step=step),
        label(held[np.arange(steps), sizes - 1], "coverage", step=step),
        label(label_index(state).to_numpy()[ranked[:, 0]], "most_likely", step=step),
    ]
    return xr.Dataset({answer.name: answer for answer in answers}, attrs={"prob": prob})


def _given(chain: GroupChain, length: int | None, given: Any) -> Ints:
    _check_future(chain, codes := chain.encode_given(length, given))
    return codes


def _check_future(chain: GroupChain, codes: Ints) -> None:
    """Refuse to go on past the last known state of `codes` [position], if real sequences stop."""
    is_known = codes >= 0
    last = len(codes) - 1 - int(is_known[::-1].argmax()) if is_known.any() else -1
    if steps := len(codes) - 1 - last:
        chain.dynamics.check_steps(codes[[last]], steps)


def _condition(chain: GroupChain, codes: Ints, reweight: bool | None) -> Conditioned:
    evidence = chain.evidence_from(codes)
    return Conditioned(evidence, chain.fitted_lengths(evidence.sequences, reweight))


def _ahead(chain: GroupChain, history: Any, steps: int, last: bool = False) -> Floats:
    """P(state) [draw, step, to_state] after `history`; with `last`, at the last step only."""
    codes, steps = chain.encode_history(history), whole_number("steps", steps, 1)
    # A chain with positions or hidden states takes the history as the whole sequence so far.
    whole = chain.dynamics.position is not None and POSITION not in chain.groups
    whole |= chain.dynamics.n_hidden > 1
    dynamics = chain.dynamics if whole else chain.dynamics.mid_sequence()
    check_answer(1 if last else dynamics.size, steps, dynamics.space.n_to)
    if not dynamics.has_latent and dynamics.duration is None and len(codes) >= dynamics.order > 0:
        codes = _without_idle_gaps(codes, dynamics.lags, steps)
    padded = np.pad(codes, (0, steps), constant_values=-1)
    _check_future(chain, padded)
    evidence = replace(chain, dynamics=dynamics).evidence_from(padded, now=len(codes))
    if dynamics.n_hidden > 1 and isinstance(history, Sequences):
        # The hidden chain moved under the covariates that the history had.
        for column, name in zip(evidence.groups.T, dynamics.groupings, strict=True):
            if history.has_column(column_of(name)):
                column[: len(codes)] = dynamics.group_codes(history, name, False)[: len(codes)]
    skip = 0 if dynamics.has_latent else latest_context(codes, max(dynamics.order, 1))
    evidence = evidence.cut(np.array([0]), evidence.lengths - skip, skip)
    taken = None if dynamics.has_latent else evidence.known_heads
    conditioned = Conditioned(evidence, taken=taken, name=lambda _: "The history")
    return conditioned.marginals(1 if last else steps)


def _without_idle_gaps(codes: Ints, lags: tuple[int, ...], steps: int) -> Ints:
    """If the next `steps` read only known `codes` [position], fill in the rest with any state."""
    back = np.arange(1, lags[-1] + 1)
    read = back[np.array(lags)[np.searchsorted(lags, back)] - back < steps]
    return codes.clip(0) if (codes[-read] >= 0).all() else codes


def latest_context(codes: Ints, width: int) -> int:
    """Where the latest run of `width` known states in `codes` [position] begins, or else 0."""
    bounds = np.concatenate([[-1], np.flatnonzero(codes < 0), [len(codes)]])
    long_enough = np.flatnonzero(np.diff(bounds) > width)
    return int(bounds[long_enough[-1] + 1]) - width if len(long_enough) else 0
