"""The MAP by `pm.find_MAP`, from several starts."""

import numpy as np
import pymc as pm
from pymc.model.transform import freeze_model
from pytensor.compile import Mode

from bayesmc.inference.batch import Parameter, Values


def find_map(model: pm.Model, parameters: list[Parameter], starts: list[Values]) -> Values:
    """The best of the modes that `pm.find_MAP` reaches from `starts`."""
    free = [parameter for parameter in parameters if parameter.concentration.shape[-1] > 1]
    model = freeze_model(model)
    found = [
        pm.find_MAP(
            model=model,
            initvals={p.free_name: start[p.name] for p in free},
            jitter=False,
            random_seed=0,
            progressbar=False,
            return_inferencedata=True,
            # The kernels do the heavy work, so compiling the rest costs more than it saves.
            compile_kwargs={"mode": Mode(linker="py", optimizer="fast_compile")},
            maxiter=20_000,
            ftol=1e-13,
            gtol=1e-7,
        )
        for start in starts
    ]
    best = min(found, key=lambda tree: float(tree["optimizer_result"]["fun"]))["posterior"]
    fixed = {p.name: np.ones(p.concentration.shape) for p in parameters}
    return fixed | {p.name: best[p.free_name].values[0, 0] for p in free}
