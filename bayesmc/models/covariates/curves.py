"""The terms of a spline, a season or another function, along the values of their column."""

import numpy as np

from bayesmc.arrays import evenly_spaced
from bayesmc.models.covariates.tilt import Tilt
from bayesmc.results.effects import Curve

_POINTS = 200


def curves(tilt: Tilt) -> list[Curve]:
    """One for each number that is inside a function. Other columns keep their commonest values."""
    design, made = tilt.design, []
    for column, key in enumerate(design.keys):
        calls = {v.function.replace("`", "") for v in design.formula.variables if v.key == key} - {
            ""
        }
        if not calls or key not in design.numeric_keys:
            continue
        codes, place = np.unique(design.patterns[:, column], return_inverse=True)
        values, weights = design.values(key, codes), np.bincount(place, design.totals)
        patterns = np.tile(design.patterns[design.totals.argmax()], (len(codes), 1))
        patterns[:, column] = codes
        terms = design.rows(patterns) * design.unit
        terms -= weights @ terms / weights.sum()

        seen = values[place[design.pattern_of]]
        reach = np.tile([[np.inf], [-np.inf]], len(tilt.totals))
        np.minimum.at(reach[0], tilt.source, seen)
        np.maximum.at(reach[1], tilt.source, seen)
        kept = np.argsort(values)[np.append(evenly_spaced(len(codes) - 1, _POINTS - 1), -1)]
        covers = [name.partition("[")[0] in (*calls, key) for name in design.terms]
        made.append(Curve(key, values[kept], terms[kept], reach.T, np.array(covers)))
    return made
