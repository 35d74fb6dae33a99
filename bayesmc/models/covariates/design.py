"""The terms of a formula, as standardised numbers, for any values of its columns."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesmc.arrays import Floats, Ints, check_size, evenly_spaced
from bayesmc.data.counts import Counts
from bayesmc.data.packing import RowIndex, distinct_rows
from bayesmc.data.states import label_index, listing, plain
from bayesmc.data.windows import DURATION, column_of
from bayesmc.errors import InputError
from bayesmc.models.covariates.formula import Formula, Variable

MAX_TERMS = 200
# The prior standard deviation of a log odds ratio per unit of a term (Gelman et al. 2008).
PRIOR_SD = 2.5
# Splines put their knots at the quantiles of this many observations.
_KNOT_SAMPLE = 100_000


def season(x: Any, period: float, harmonics: int = 1) -> dict[str, Floats]:
    angles = 2 * np.pi / period * np.asarray(x)
    waves = {"sin": np.sin, "cos": np.cos}
    return {
        f"{n}{k}": wave(k * angles) for k in range(1, harmonics + 1) for n, wave in waves.items()
    }


# Those that formulaic lacks.
_FUNCTIONS = {"season": season, "log1p": np.log1p, "sqrt": np.sqrt, "abs": np.abs}


class Design:
    """`formula` on the contexts of `counts`. A pattern is a row of codes, one for each of `keys`.

    Each term is centred on its mean over the observations. Its unit is the step between its two
    values, or else two standard deviations (Gelman et al. 2008).

    Attributes
    ----------
    levels
        What the codes of each key stand for. Numbers that a question brings are added.
    patterns, pattern_of, totals
        Those that occur [pattern, key], that of each context [context], and their weight.
    terms, unit
        The name and the unit of each term [term].
    table : float [pattern, term]
    """

    def __init__(self, formula: Formula, counts: Counts) -> None:
        from formulaic import model_matrix

        self.formula, self.keys = formula, formula.keys
        self.columns = [counts.keys.index(key) for key in self.keys]
        self.patterns, self.pattern_of = distinct_rows(counts.contexts[:, self.columns])
        self.totals = np.bincount(self.pattern_of, counts.totals)
        self.levels = {key: label_index(counts.levels[key]) for key in self.keys}
        is_duration = isinstance(counts.levels.get(DURATION), range) and DURATION in self.keys
        self.longest_duration = int(self._codes(DURATION).max()) if is_duration else None
        self.factors = {v: self._categories(v) for v in formula.variables if not self._is_number(v)}
        check_size(
            "The terms of these covariates", len(self.patterns) * self._least_terms(), "Use fewer."
        )
        sample = self._frame(self.patterns[self._knot_sample()])
        self.spec = self._run(
            lambda: model_matrix(
                formula.code, sample, context=_FUNCTIONS, output="numpy", na_action="ignore"
            )
        ).model_spec
        self.terms = [self._name(column) for column in self.spec.column_names[1:]]
        _check_terms(len(self.terms))
        raw = self._evaluate(self.patterns)
        self.centre = self.totals @ raw / self.totals.sum()
        low, high, raw = raw.min(axis=0), raw.max(axis=0), raw - self.centre
        is_binary = ((raw == raw.min(axis=0)) | (raw == raw.max(axis=0))).all(axis=0)
        self.unit = np.where(
            is_binary, high - low, 2 * np.sqrt(self.totals @ raw**2 / self.totals.sum())
        )
        self.unit[high - low <= 1e-12 * np.maximum(1, abs(high))] = np.inf
        self.table = raw / self.unit
        self._new_rows = lru_cache(8)(self._standardised)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_new_rows"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _new_rows=lru_cache(8)(self._standardised))

    def _codes(self, key: str) -> Ints:
        return self.patterns[:, self.keys.index(key)]

    def _is_number(self, variable: Variable) -> bool:
        levels = self.levels[variable.key]
        if levels.dtype.kind in "iuf" or all(type(x) in (int, float) for x in levels):
            return not variable.is_factor
        if variable.function or (not variable.is_factor and _are_mostly_numbers(levels)):
            if levels.dtype.kind == "b":
                return True
            is_text = ~np.isfinite(pd.to_numeric(levels, errors="coerce").to_numpy(float))
            if not is_text.any():
                raise InputError(
                    f"{column_of(variable.key)!r} holds its numbers as text. Convert it with "
                    f"pd.to_numeric, or make it a factor with C({variable.key})."
                )
            text = levels[is_text][0]
            raise InputError(
                f"{variable.function or 'The formula'} takes {column_of(variable.key)!r} for "
                f"numbers, but it holds {plain(text)!r}. Correct that, or make it a factor with "
                f"C({variable.key})."
            )
        return False

    def _categories(self, variable: Variable) -> Ints:
        """The codes of the levels that occur, the reference first."""
        codes, name = np.unique(self._codes(variable.key)), column_of(variable.key)
        labels = self.levels[variable.key][codes]
        if len(codes) == 1:
            raise InputError(
                f"{name!r} is {plain(labels[0])!r} at every scored position, so it has no effect "
                "to estimate."
            )
        _check_terms(len(codes) - 1, f" {name!r} alone has {len(codes):,} levels.")
        if len(twins := labels[labels.astype(str).str.casefold().duplicated(keep=False)]):
            raise InputError(
                f"{name!r} has the levels {listing(twins)}, which differ only in case. Spell each "
                "in one way."
            )
        if variable.reference is None:
            return codes
        is_reference = np.asarray(labels.astype(str) == str(variable.reference))
        if not is_reference.any():
            raise InputError(
                f"{name!r} has no level {variable.reference!r}; it has {listing(labels)}."
            )
        return np.append(codes[is_reference], codes[~is_reference])

    def _least_terms(self) -> int:
        return len(self.formula.variables) + sum(len(codes) - 2 for codes in self.factors.values())

    def _knot_sample(self) -> Ints:
        """Patterns as often as they occur, if a function learns from the data; or else one."""
        if not re.search(r"\b(bs|cr|poly|center|scale)\(", self.formula.code):
            return np.zeros(1, dtype=int)
        ends = np.cumsum(self.totals)
        places = evenly_spaced(round(ends[-1]), _KNOT_SAMPLE)
        chosen = np.searchsorted(ends, places + 0.5).clip(max=len(ends) - 1)
        values = self._frame(self.patterns).select_dtypes("number").to_numpy()
        return np.append(
            chosen, np.setdiff1d([values.argmin(axis=0), values.argmax(axis=0)], chosen)
        )

    def _frame(self, patterns: Ints) -> pd.DataFrame:
        columns: dict[str, Any] = {}
        for number, variable in enumerate(self.formula.variables):
            codes = patterns[:, self.keys.index(variable.key)]
            if variable in self.factors:
                places = pd.Index(self.factors[variable]).get_indexer(codes).clip(0)
                columns[f"v{number}"] = pd.Categorical.from_codes(places, self.factors[variable])
            else:
                columns[f"v{number}"] = self.values(variable.key, codes)
        return pd.DataFrame(columns)

    def values(self, key: str, codes: Ints) -> Floats:
        """The numbers that `codes` stand for."""
        levels = self.levels[key]
        return np.asarray(
            codes if isinstance(levels, pd.RangeIndex) else levels[codes], dtype=float
        )

    def _run(self, evaluation: Callable[[], Any]) -> Any:
        from formulaic.errors import FormulaicError

        try:
            with np.errstate(all="ignore"):
                return evaluation()
        except FormulaicError as error:
            reason = str(error.__cause__ or error).rstrip(".")
            raise InputError(
                f"Cannot work out {self.formula.text!r} on these data: {reason}."
            ) from None

    def _name(self, column: str) -> str:
        """formulaic's name for a term, in the user's words."""
        parts = []
        for part in column.split(":"):
            code, level = re.fullmatch(r"(.*?)(?:\[(?:T\.)?(\w+)\])?", part).groups()  # type: ignore[union-attr]
            if re.fullmatch(r"v\d+", code) and level is not None:
                key = self.formula.variables[int(code[1:])].key
                parts.append(f"{key}={plain(self.levels[key][int(level)])}")
            else:
                parts.append(self.formula.names[code] + ("" if level is None else f"[{level}]"))
        return ":".join(parts)

    def _evaluate(self, patterns: Ints) -> Floats:
        frame = self._frame(patterns)
        raw = self._run(lambda: self.spec.get_model_matrix(frame, context=_FUNCTIONS))
        raw = np.asarray(raw, dtype=float)[:, 1:]
        if not np.isfinite(raw).all():
            row, term = np.argwhere(~np.isfinite(raw))[0]
            where = ", ".join(
                f"{key} is {plain(self.values(key, patterns[row, [at]])[0])}"
                for at, key in enumerate(self.keys)
                if key in self.terms[term] and key in self.numeric_keys
            )
            raise InputError(f"The term {self.terms[term]} is no finite number where {where}.")
        return raw

    @cached_property
    def numeric_keys(self) -> set[str]:
        """The keys that may take values that were not fitted."""
        return set(self.keys) - {variable.key for variable in self.factors}

    def cover(self, key: str, labels: pd.Index | None) -> Any:
        """The levels of a numeric `key`, once they hold any `labels` too."""
        labels = pd.Index([], dtype=float) if labels is None else labels
        levels, labels = self.levels[key], labels.dropna()
        numbers = pd.to_numeric(labels, errors="coerce")
        is_whole = isinstance(levels, pd.RangeIndex)
        with np.errstate(invalid="ignore"):
            is_wrong = ~np.isfinite(numbers) | (is_whole & ((numbers < 0) | (numbers % 1 > 0)))
        if is_wrong.any() or labels.inferred_type in ("string", "mixed", "mixed-integer"):
            kind = "a whole number of steps" if is_whole else "a number"
            raise InputError(
                f"{column_of(key)} must be {kind}, not {plain(labels[is_wrong.argmax()])!r}."
            )
        if is_whole:
            return range(int(np.max(numbers.to_numpy(), initial=len(levels) - 1)) + 1)
        if len(new := labels[levels.get_indexer(labels) < 0].unique()):
            self.levels[key] = levels.append(new)
        return self.levels[key]

    def rows(self, patterns: Ints) -> Floats:
        """The terms [n, term] of `patterns` [n, key]. Where a value is unknown, they are all 0."""
        patterns = patterns.astype(np.int64)
        if self.longest_duration is not None:
            column = patterns[:, self.keys.index(DURATION)]
            np.minimum(column, self.longest_duration, out=column)
        found = self._index.find(patterns)
        rows = self.table[found]
        if (found < 0).any():
            new, place = distinct_rows(patterns[found < 0])
            rows[found < 0] = self._new_rows(new.astype(np.int64, order="C").tobytes())[place]
        return rows

    @cached_property
    def _index(self) -> RowIndex:
        return RowIndex(self.patterns)

    def _standardised(self, content: bytes) -> Floats:
        patterns = np.frombuffer(content, np.int64).reshape(-1, len(self.keys))
        known, rows = (patterns >= 0).all(axis=1), np.zeros((len(patterns), len(self.terms)))
        for variable, codes in self.factors.items():
            known &= np.isin(patterns[:, self.keys.index(variable.key)], codes)
        if known.any():
            rows[known] = (self._evaluate(patterns[known]) - self.centre) / self.unit
        return rows


def _are_mostly_numbers(levels: pd.Index) -> bool:
    """A few numbers among words are codes. Many are a measurement with a slip in it."""
    n = sum(
        bool(re.fullmatch(r"[$€£]?[+-]?([1-9][\d,.]*|0([,.]\d+)?) ?[%€]?", str(x)))
        for x in levels[:1000]
    )
    return n > max(10, 0.8 * len(levels[:1000]))


def _check_terms(n_terms: int, cause: str = "") -> None:
    if n_terms > MAX_TERMS:
        raise InputError(f"A formula takes at most {MAX_TERMS} terms, and this has more.{cause}")
