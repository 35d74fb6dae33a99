"""Questions about one sequence of finite length: simulate, marginalise, decode, predict."""

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, Ints, Seed, seed_from
from bayesmc.chain import simulation
from bayesmc.chain.base import Labelled, labelled
from bayesmc.chain.conditioning import Conditioned, check_answer, warn_if_few
from bayesmc.data.sequences import Sequences
from bayesmc.data.states import label_index
from bayesmc.data.windows import POSITION
from bayesmc.errors import InputError, whole_number

if TYPE_CHECKING:
    import xarray as xr

LONGEST_UNTIL_END = 10**6


class PathQuestions(Labelled):
    """Positions count from 0. With a start marker, position 0 is the marker."""

    def simulate(
        self,
        length: int | None = None,
        n: int = 1,
        *,
        given: Any = None,
        reweight: bool | None = None,
        random_seed: Seed = None,
        progressbar: bool = False,
    ) -> Sequences:
        """Draw `n` sequences of `length` positions. From a posterior, each uses one draw.

        Parameters
        ----------
        length
            By default the length of `given`; with an end marker, until the sequence ends.
        given, reweight
            As for `marginals`.
        progressbar
            Accepted as by everything that samples; simulating shows none.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0, 1], [1, 0]], states="ab").simulate(4, given={3: "a"}).to_lists()
        [['b', 'a', 'b', 'a']]
        """
        dynamics, n = self.dynamics, whole_number("n", n, 1)
        rng = np.random.default_rng(seed_from(random_seed))
        until_end = length is None and dynamics.space.end
        if until_end:
            length = dynamics.n_positions or LONGEST_UNTIL_END
        codes = self._evidence(length, given)
        n_set = len(codes) - int((codes[::-1] >= 0).argmax()) if (codes >= 0).any() else 1
        simulation.check_size(n * (n_set if dynamics.space.end else len(codes)))
        if (codes[:n_set] >= 0).sum() > dynamics.space.start:
            conditioned = self._given(codes[:n_set], reweight)
            warn_if_few(conditioned.effective_draws, dynamics.size)
            heads, members = conditioned.sample(n, rng)
        else:
            heads = self._tape(codes[:1]).cut(np.zeros(n, dtype=int), np.full(n, n_set))
            members = simulation.choose_members(dynamics.weights, n, rng)
        drawn = simulation.simulate(heads, heads.lengths, np.full(n, len(codes)), members, rng)
        if until_end and not dynamics.n_positions and drawn.lengths.max() == length:
            raise InputError(f"A sequence has not ended after {length:,} steps. Give a length.")
        return drawn.sequences

    def marginals(
        self,
        length: int | None = None,
        *,
        given: Any = None,
        average: bool = False,
        reweight: bool | None = None,
    ) -> "xr.DataArray":
        """The probability of each state at each position (dims time, state).

        Parameters
        ----------
        length
            The number of positions; by default, as far as `given` goes.
        given
            Known states, as {position: state} or as a list with None where unknown. Evidence on
            the opening states replaces `initial`.
        average
            From a posterior, give the overall answer in place of one per draw. The draws' weights
            are otherwise the coordinate `weight`, and either way their effective number is the
            attribute `effective_draws`.
        reweight
            Whether `given` reweights the draws. By default it does, except where it is
            recognised as data that were fitted.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
        >>> chain.marginals(given=["dry", None, "wet"]).sel(time=1).values.round(3)
        array([0.643, 0.357])
        """
        dynamics, codes = self.dynamics, self._evidence(length, given)
        per_draw = bool(dynamics.shape) and not average
        check_answer(dynamics.size if per_draw else 1, len(codes), len(self.states))
        conditioned = self._given(codes, reweight)
        laws = conditioned.laws() if per_draw else conditioned.overall_laws()[None]
        values = np.zeros((len(laws), len(codes), len(self.states)))
        values[:, codes < 0, : laws.shape[2]] = laws
        values[:, codes >= 0, codes[codes >= 0]] = 1
        coords = {"time": range(len(codes)), "state": self.states}
        if per_draw:
            answer = self._array(values, "probability", **coords)
            answer.coords["weight"] = self._array(conditioned.weights[:, 0], "weight")
        else:
            answer = labelled(values[0], "probability", **coords)
            warn_if_few(conditioned.effective_draws, dynamics.size)
        if dynamics.shape:
            answer.attrs["effective_draws"] = float(conditioned.effective_draws[0])
        return answer

    def decode(
        self, length: int | None = None, *, given: Any = None, reweight: bool | None = None
    ) -> list[Any] | pd.DataFrame:
        """The most likely whole path, as a list of labels. The arguments are those of `marginals`.

        From a posterior, a table of the distinct paths: `path`, the number of `draws` that give it,
        and their weighted `share`. For a mixture, the path is the most likely one together with
        its component.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0.9, 0.1], [0.5, 0.5]], states="ab").decode(3, given={2: "b"})
        ['b', 'b', 'b']
        """
        codes = self._evidence(length, given)
        conditioned = self._given(codes, reweight)
        paths = np.tile(codes, (self.dynamics.size, 1))
        paths[:, codes < 0] = conditioned.best()
        if not self.dynamics.shape:
            return self.dynamics.space.decode(paths[0])
        possible = np.isfinite(conditioned.evidence[:, 0])
        paths, weights = paths[possible], conditioned.weights[possible, 0]
        whole = paths.view(f"V{paths[0].nbytes}").ravel()
        _, first, kind = np.unique(whole, return_index=True, return_inverse=True)
        table = pd.DataFrame(
            {
                "path": [self.dynamics.space.decode(path) for path in paths[first]],
                "share": np.bincount(kind, weights),
                "draws": np.bincount(kind),
            }
        ).sort_values("share", ascending=False, kind="stable", ignore_index=True)
        table.attrs["effective_draws"] = float(conditioned.effective_draws[0])
        return table

    def predict(self, history: Any, steps: int = 1) -> "xr.DataArray":
        """The probability of each state `steps` after `history`, which is oldest first.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> MarkovChain([[0.9, 0.1], [0.5, 0.5]]).predict([0], steps=2).values.round(2)
        array([0.86, 0.14])
        """
        laws = self._ahead(history, steps, last=True)[:, -1]
        return self._array(laws, "probability", state=self.dynamics.space.to_labels)

    def forecast(self, history: Any, steps: int, prob: float = 0.9) -> "xr.Dataset":
        """Every horizon up to `steps` after `history`, with the fewest states that hold `prob`.

        Returns
        -------
        xarray.Dataset
            `probability` (step, state), per draw from a posterior. From its mean: `in_set`
            (step, state), and by step `smallest_set` (most likely first), the probability that it
            holds as `coverage`, and `most_likely`.

        Examples
        --------
        >>> from bayesmc.chain.markov_chain import MarkovChain
        >>> chain = MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["dry", "wet"])
        >>> chain.forecast(["dry"], 2)["smallest_set"].values.tolist()
        [('dry',), ('dry', 'wet')]
        """
        import xarray as xr

        if not isinstance(prob, Real) or not 0 < prob <= 1:
            raise InputError(f"prob must be above 0 and at most 1, not {prob!r}.")
        laws, space = self._ahead(history, steps), self.dynamics.space
        mean = np.nanmean(laws, axis=0)
        ranked = np.argsort(-mean, axis=1, kind="stable")
        held = np.take_along_axis(mean, ranked, axis=1).cumsum(axis=1)
        sizes = 1 + (held[:, :-1] < prob - 1e-12).sum(axis=1)
        sets = (tuple(space.decode(row[:size])) for row, size in zip(ranked, sizes, strict=True))
        step, state = range(1, steps + 1), space.to_labels
        answers = [
            self._array(laws, "probability", step=step, state=state),
            labelled(ranked.argsort(axis=1) < sizes[:, None], "in_set", step=step, state=state),
            labelled(np.fromiter(sets, object, steps), "smallest_set", step=step),
            labelled(held[np.arange(steps), sizes - 1], "coverage", step=step),
            labelled(label_index(state).to_numpy()[ranked[:, 0]], "most_likely", step=step),
        ]
        return xr.Dataset({answer.name: answer for answer in answers}, attrs={"prob": prob})

    def _given(self, codes: Ints, reweight: bool | None) -> Conditioned:
        tape = self._tape(codes)
        return Conditioned(tape, self._counted(tape.sequences, reweight))

    def _ahead(self, history: Any, steps: int, last: bool = False) -> Floats:
        """P(state) [draw, step, to_state] after `history`; with `last`, at the last step only."""
        codes, steps = self._history(history), whole_number("steps", steps, 1)
        # A chain with a matrix per position takes the history as the whole sequence so far.
        whole = POSITION in self.dynamics.groupings and POSITION not in self.groups
        dynamics = self.dynamics if whole else self.dynamics.midway()
        check_answer(1 if last else dynamics.size, steps, dynamics.space.n_to)
        if dynamics.n_components == 1 and len(codes) >= dynamics.order > 0:
            codes = _without_idle_gaps(codes, dynamics.lags, steps)
        tape = replace(self._tape(np.pad(codes, (0, steps), constant_values=-1)), dynamics=dynamics)
        if POSITION in self.groups:
            tape.groups[:, dynamics.groupings.index(POSITION)] += self.groups[POSITION] - len(codes)
        # Only a mixture learns anything from what precedes the latest whole context.
        skip = 0 if dynamics.n_components > 1 else latest_context(codes, max(dynamics.order, 1))
        tape = tape.cut(np.array([0]), tape.lengths - skip, skip)
        taken = None if dynamics.n_components > 1 else tape.known_heads
        conditioned = Conditioned(tape, taken=taken, name=lambda _: "The history")
        return conditioned.laws(1 if last else steps)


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
