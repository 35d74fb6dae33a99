"""The MAP of any PyMC model, by `pm.find_MAP` from several starts."""

import pymc as pm
from pymc.model.transform import freeze_model
from pytensor.compile import Mode

from bayesmc.inference.draws import Draws, point_estimate


def find_map(model: pm.Model, n_random_starts: int) -> Draws:
    """The best mode found from PyMC's default start, and from seeded random ones."""
    model = freeze_model(model)
    found = [
        pm.find_MAP(
            model=model,
            jitter=start > 0,
            random_seed=start,
            progressbar=False,
            return_inferencedata=True,
            # The kernels do the heavy work, so compiling the rest costs more than it saves.
            compile_kwargs={"mode": Mode(linker="py", optimizer="fast_compile")},
            maxiter=20_000,
            ftol=1e-13,
            gtol=1e-7,
        )
        for start in range(1 + n_random_starts)
    ]
    best = min(found, key=lambda tree: float(tree["optimizer_result"]["fun"]))
    names = [variable.name for variable in model.free_RVs + model.deterministics]
    values = {name: best["posterior"][name].values[0, 0, ...] for name in names}
    return point_estimate("pymc", values, log_posterior=-float(best["optimizer_result"]["fun"]))
