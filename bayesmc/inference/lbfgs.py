"""SciPy's L-BFGS-B, on one thread."""

from collections.abc import Callable
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from bayesmc.arrays import Floats

# Finding the loaded libraries takes milliseconds.
_libraries = cache(ThreadpoolController)


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    bounds: Any = None,
    **options: float,
) -> tuple[float, Floats]:
    """The least value of a `loss` that also gives its gradient, and where that is."""
    from scipy.optimize import minimize

    # The products are too small for BLAS's threads, which spin when the cores are shared.
    with _libraries().limit(limits=1):
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return float(found.fun), found.x
