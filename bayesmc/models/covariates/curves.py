"""The terms of a spline, a season or another function, along the values of their column."""

from collections.abc import Iterator

import numpy as np

from bayesmc.arrays import Ints, evenly_spaced
from bayesmc.models.covariates.design import Design
from bayesmc.models.covariates.formula import Variable
from bayesmc.models.covariates.tilt import Tilt
from bayesmc.results.effects import Curve

_POINTS = 200


def curves(tilt: Tilt) -> list[Curve]:
    """One for each number that is inside a function, and each level of a factor that it crosses.

    Other columns keep their commonest values.
    """
    design, made = tilt.design, []
    parts = [{part.partition("[")[0] for part in name.split(":")} for name in design.terms]
    for column, key in enumerate(design.keys):
        calls = {v.function.replace("`", "") for v in design.formula.variables if v.key == key}
        if not calls - {""} or key not in design.numeric_keys:
            continue
        codes, place = np.unique(design.patterns[:, column], return_inverse=True)
        values, weights = design.values(key, codes), np.bincount(place, design.totals)
        seen = values[place[design.pattern_of]]
        reach = np.tile([[np.inf], [-np.inf]], len(tilt.totals))
        np.minimum.at(reach[0], tilt.source, seen)
        np.maximum.at(reach[1], tilt.source, seen)
        kept = np.argsort(values)[np.append(evenly_spaced(len(codes) - 1, _POINTS - 1), -1)]

        own = [each for each in parts if each & {*calls, key}]
        crossed = {part.partition("=")[0] for each in own for part in each}
        factors = [v for v in design.factors if v.key in crossed][:1]
        shown = {*calls, key, *(v.key for v in factors)}
        covers = np.array(
            [e in own and all(p in shown or p.partition("=")[0] in shown for p in e) for e in parts]
        )
        for name, pattern in _settings(design, factors):
            patterns = np.tile(pattern, (len(codes), 1))
            patterns[:, column] = codes
            terms = design.rows(patterns) * design.unit
            terms -= weights @ terms / weights.sum()
            made.append(Curve(key + name, values[kept], terms[kept], reach.T, covers))
    return made


def _settings(design: Design, factors: list[Variable]) -> Iterator[tuple[str, Ints]]:
    """The commonest pattern, at each level of any factor, and the words that name that level."""
    commonest = design.patterns[design.totals.argmax()]
    if not factors:
        yield "", commonest
    for factor in factors:
        for code in design.factors[factor]:
            pattern = np.where(np.array(design.keys) == factor.key, code, commonest)
            yield f", for {factor.key}={design.levels[factor.key][code]}", pattern
