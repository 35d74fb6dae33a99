"""numba's decorators, which keep compiled code on disk wherever numba can write."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba

type Decorator = Callable[[Callable[..., Any]], Any]


def jit(**options: Any) -> Decorator:
    """`numba.njit` with a disk cache."""
    return partial(_cached, partial(numba.njit, **options))


@cache
def jitted(loop: Callable[..., Any]) -> Any:
    """A plain `loop`, which PyTensor also compiles in its own way."""
    return jit(error_model="numpy")(loop)


def cfunc(signature: Any, **options: Any) -> Decorator:
    """`numba.cfunc` with a disk cache."""
    return partial(_cached, partial(numba.cfunc, signature, **options))


def _cached(compiler: Callable[..., Decorator], function: Callable[..., Any]) -> Any:
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # Every cache folder is read-only, or caching is turned off.
        return compiler(cache=False)(function)
