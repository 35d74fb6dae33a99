"""What a Fit and a Posterior share: next-state probabilities and one-step scores."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesmc.arrays import Bools, Floats, Ints
from bayesmc.data.counts import Counts, counted
from bayesmc.data.packing import distinct_rows
from bayesmc.data.sequences import Sequences, as_sequences
from bayesmc.data.states import StateSpace, label_index, listing
from bayesmc.data.windows import POSITION, SEQUENCE
from bayesmc.errors import InputError
from bayesmc.files import PathLike
from bayesmc.inference.batch import ALL, Batch, Cells, Draws
from bayesmc.inference.formula import Link
from bayesmc.results.histories import as_history, last_states
from bayesmc.results.overlap import gives_counts

if TYPE_CHECKING:
    from bayesmc.models.base import Model

MAX_ARRAY = 5 * 10**8


class Result:
    """A model with one estimate, or many posterior draws, of its parameters."""

    def __init__(self, model: "Model", batch: Batch, data: Sequences | None = None) -> None:
        vars(self).update(model=model, batch=batch, data=data)

    model: "Model"
    batch: Batch
    data: Sequences | None

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed.")

    @property
    def counts(self) -> Counts:
        """The fitted counts, under the model's keys."""
        return self.batch.counts

    @property
    def space(self) -> StateSpace:
        return self.counts.space

    @property
    def states(self) -> tuple[Any, ...]:
        return self.counts.states

    @property
    def n_obs(self) -> int:
        """The number of scored positions."""
        return self.counts.n_obs

    @property
    def method(self) -> str:
        return self.batch.method

    @property
    def shape(self) -> tuple[int, ...]:
        """() for a Fit, (chains, draws) for a Posterior."""
        return self.batch.shape

    @property
    def size(self) -> int:
        return self.batch.size

    def rows(self, contexts: Ints, draws: Draws = ALL, component: int = 0) -> Floats:
        """P(next state) [draw, n, to_state] after any `contexts` [n, key], seen or not."""
        return self.model.rows(self.batch, contexts, draws, component)

    def mean_rows(self, contexts: Ints) -> Floats:
        """`rows` averaged over draws and components [n, to_state]."""
        return self.model.mean_rows(self.batch, contexts)

    def prior_share(self, contexts: Ints) -> Floats:
        """The share of each context's row that comes from the prior [n]."""
        return self.model.prior_share(self.batch, contexts)

    @cached_property
    def component_weights(self) -> Floats:
        """The weight of each mixture component [draw, component]."""
        return self.model.component_weights(self.batch)

    def lag_table(self, draws: Draws = ALL) -> tuple[Link, Floats] | None:
        """The link and the table [draw, lag, from_state, to_state], for families that have one."""
        return self.model.lag_table(self.batch, draws)

    def group_codes(self, groups: Mapping[str, Any]) -> dict[str, Any]:
        """The code of each grouping's label, or of a list of labels; a new group is -1."""
        known = {name.casefold(): name for name in self.model.groups}
        codes = {}
        for given, labels in groups.items():
            if (name := known.get(given.casefold())) is None:
                have = f"is grouped by {listing(known.values())}" if known else "has no groups"
                raise InputError(f"{self.model.name} {have}, so it takes no {given}=.")
            many = isinstance(labels, list | np.ndarray) or hasattr(labels, "to_numpy")
            found = label_index(self.counts.levels[name]).get_indexer(
                label_index(labels if many else [labels])
            )
            codes[name] = found if many else int(found[0])
        return codes

    def check_fitted(self, name: str, codes: Any) -> None:
        """Refuse a new group among the `codes` of a grouping, unless pooling gives it rows."""
        if getattr(self.model, "pooling", "") != "partial" and np.any(codes < 0):
            raise InputError(
                f"That {name} was not fitted; choose among {listing(self.counts.levels[name])}."
                + ' pooling="partial" also gives the chain of a new group.' * (name != POSITION)
            )

    def one_group(self, groups: Mapping[str, Any]) -> dict[str, int]:
        """The code of one label for each of the given groupings, which the model has rows for."""
        codes = self.group_codes(groups)
        for name, code in codes.items():
            if np.ndim(code):
                raise InputError(f"{name}= takes one label here, not a list.")
            self.check_fitted(name, code)
        return codes

    def levels_for(
        self, found: Mapping[str, Any], same_data: bool, data: Any = None
    ) -> dict[str, Any]:
        """The levels in which to code the groups `found` in `data`, which may be the fitted."""
        levels: dict[str, Any] = dict(self.counts.levels)
        if SEQUENCE not in levels or SEQUENCE not in found:
            return levels
        no_ids = [isinstance(side[SEQUENCE], range) for side in (levels, found)]
        if SEQUENCE not in self.model.groups:
            levels[SEQUENCE] = found[SEQUENCE]
        elif any(no_ids) and not same_data:
            # Without ids, only the fitted data themselves have known sequences.
            comparable = all(no_ids) and isinstance(data, Sequences)
            if not (data is self.counts or (comparable and gives_counts(data, self.counts))):
                levels[SEQUENCE] = ()
        return levels

    def cells(
        self,
        counts: Counts,
        same_data: bool = False,
        data: Any = None,
        chosen: Mapping[str, int] | None = None,
    ) -> tuple[Cells, Ints]:
        """`counts` of `data` in this result's codes, and the new place of each of its cells.

        `chosen` holds the code of each grouping that `counts` lack.
        """
        if counts.space != self.space:
            self.space.union(counts.space)
        cells = counts.recoded_cells(self.space, self.levels_for(counts.levels, same_data, data))
        for column, key in enumerate(self.model.count_keys):
            if chosen and isinstance(key, str) and key in chosen:
                cells = np.insert(cells.astype(np.int64), column, chosen[key], axis=1)
        return Cells.gather(cells, counts.count)

    def labelled(self, values: Floats, dims: tuple[str, ...], **coords: Any) -> xr.DataArray:
        """Label `values` [draw, *dims]: a Posterior gains chain and draw, a Fit drops the axis."""
        lead = dict(zip(("chain", "draw"), map(np.arange, self.shape), strict=False))
        shaped = values.reshape(self.shape + values.shape[1:])
        return xr.DataArray(shaped, dims=(*lead, *dims), coords=lead | coords)

    def predict(self, history: Any, **groups: Any) -> xr.DataArray:
        """P(next state) after `history`, which is oldest first. Grouped models take the group.

        A history that is shorter than the order, or lacks a lag, is predicted from the counts of
        the context that it does hold.
        """
        contexts = self._contexts([as_history(history, self.space)], groups)
        model, batch, kept = self.for_lags(contexts[0, len(self.model.groups) :] >= 0)
        rows = model.rows(batch, contexts[:, kept])
        return self.labelled(rows[:, 0], ("state",), state=label_index(self.space.to_labels))

    def predict_many(self, histories: Any, **groups: Any) -> xr.DataArray:
        """P(next state) with a row per history; from a Posterior, the mean over draws.

        A group is one label for all histories, or a list with a label for each.
        """
        contexts, place = distinct_rows(self._contexts(histories, groups))
        check_size("The predictions", len(place) * self.space.n_to, "Ask for fewer at a time.")
        patterns, pattern = distinct_rows((contexts[:, len(self.model.groups) :] >= 0).view("i1"))
        rows = np.empty((len(contexts), self.space.n_to))
        for number, present in enumerate(patterns.astype(bool)):
            model, batch, kept = self.for_lags(present)
            chosen = pattern == number
            rows[chosen] = model.mean_rows(batch, contexts[chosen][:, kept])
        states = label_index(self.space.to_labels)
        return xr.DataArray(rows[place], dims=("history", "state"), coords={"state": states})

    def _contexts(self, histories: Any, groups: Mapping[str, Any]) -> Ints:
        states = last_states(histories, self.space, self.model.lags)
        codes = self.group_codes(groups)
        columns = []
        for name in self.model.groups:
            if name not in codes:
                raise InputError(
                    f"{self.model.name} has a matrix for each {name}. Say which, with {name}= "
                    f"one of {listing(self.counts.levels[name])}."
                )
            if np.ndim(codes[name]) and len(codes[name]) != len(states):
                raise InputError(f"{name}= needs one label, or one for each history.")
            self.check_fitted(name, codes[name])
            columns.append(np.broadcast_to(codes[name], len(states)))
        return np.column_stack([*columns, states]) if columns else states

    def for_lags(self, present: Bools) -> tuple["Model", Batch, Bools]:
        """The model and batch that predict from the lags `present` [lag, oldest first]."""
        kept = np.concatenate([np.ones(len(self.model.groups), dtype=bool), present])
        if present.all():
            return self.model, self.batch, kept
        return *self._shorter(tuple(np.array(self.model.lags)[present[::-1]].tolist())), kept

    @cached_property
    def _shortened(self) -> dict[tuple[int, ...], tuple["Model", Batch]]:
        return {}

    def _shorter(self, lags: tuple[int, ...]) -> tuple["Model", Batch]:
        if lags not in self._shortened:
            model = self.model.shorter(lags)
            counts = self.counts.project(model.keys)[0]
            batch = Batch(counts, "exact", self.shape, seed=self.batch.seed + 1)
            self._shortened[lags] = model, batch
        return self._shortened[lags]

    def score(
        self,
        data: Any,
        *,
        condition_on: int | None = None,
        where: Bools | None = None,
        **groups: Any,
    ) -> float:
        """The mean log predictive probability per scored position of `data`.

        A Posterior averages probabilities over draws, then takes logarithms. By default only the
        positions that the lags need are conditioned on. `where` [position] picks positions of the
        fitted sequences. Groups come from the columns of `data`, unless they are given.
        """
        cells = self._scored_cells(data, condition_on, where, groups)
        return self.model.log_predictive(self.batch, cells) / int(cells.weight.sum())

    def _scored_cells(
        self, data: Any, condition_on: int | None, where: Bools | None, groups: Mapping[str, Any]
    ) -> Cells:
        data = data if isinstance(data, Counts) else as_sequences(data, self.space)
        chosen, keys = self.one_group(groups), self.model.count_keys
        counts = counted(data, tuple(key for key in keys if key not in chosen), condition_on, where)
        cells = self.cells(counts, where is not None, data, chosen)[0]
        # A held-out part may hold whole groups, and every model must be scored on all of it.
        if where is None:
            for name in self.model.groups:
                self.check_fitted(name, cells.contexts[:, keys.index(name)])
        return cells

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which `bayesmc.load` reads back."""
        from bayesmc.storage import save

        save(self, path)


def check_size(what: str, n_values: int, way_out: str) -> None:
    """Refuse to build an array of `n_values` floats that is past the limit."""
    if n_values > MAX_ARRAY:
        raise InputError(
            f"{what} would take {n_values * 8 / 1e9:,.0f} GB, and the limit is "
            f"{MAX_ARRAY * 8 / 1e9:.0f} GB. {way_out}"
        )
