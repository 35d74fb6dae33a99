"""A PyMC model as the compiled densities that nutpie samples, one for each major mode."""

from itertools import pairwise

import numpy as np
import pymc as pm
from nutpie.compile_pymc import CompiledPyMCModel

from bayesmc.arrays import Floats, normalised
from bayesmc.inference.compiled import nutpie_callbacks
from bayesmc.inference.compiled.likelihood import Likelihood
from bayesmc.inference.compiled.whitening import Whitened
from bayesmc.inference.draws import Values
from bayesmc.inference.em import major_modes
from bayesmc.inference.graph import Priors

# A family without an optimiser of its own has its modes sought from this many random starts.
_RANDOM_STARTS = 8
# Modes this close in every probability are one.
_SAME = 0.01


def compile_at_modes(
    model: pm.Model, priors: Priors, starts: list[Values]
) -> list[CompiledPyMCModel]:
    """A density for each mode above `starts` that holds real mass, the highest first.

    A variable that a start lacks begins at random.
    """
    likelihood, rng = Likelihood(model, priors), np.random.default_rng(0)
    found: list[Whitened] = []
    for given in starts or [{}] * _RANDOM_STARTS:
        start = {
            name: normalised(rng.exponential(size=a.shape)) for name, a in priors.dirichlet.items()
        }
        start |= {name: np.zeros(precision.shape) for name, precision in priors.normal.items()}
        density = Whitened(likelihood, priors, start | given)
        if all(abs(density.mode - other.mode).max() > _SAME for other in found):
            found.append(density)
    modes = major_modes([(density.height, density) for density in found])
    return [_for_nutpie(density, priors.both) for density in modes]


def _for_nutpie(density: Whitened, priors: Values) -> CompiledPyMCModel:
    def start(seed: int) -> Floats:
        # As wide as the posterior, which R̂ needs, but never far out along a flat direction.
        return np.random.default_rng(seed).uniform(-1, 1, density.n)

    shapes = {name: prior.shape for name, prior in priors.items()}
    ends = np.cumsum([0, *(prior.size for prior in priors.values())]).tolist()
    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=nutpie_callbacks.density,
        compiled_expand_func=nutpie_callbacks.expand,
        initial_point_func=start,
        shared_data={},
        shared_var_keys={},
        user_data=density.table,
        n_expanded=ends[-1],
        shape_info=(list(shapes), [slice(*pair) for pair in pairwise(ends)], [*shapes.values()]),
        logp_func=density,  # keeps the arrays alive
        expand_func=None,
        _n_dim=density.n,
        _shapes=shapes,
        _coords={},
    )
