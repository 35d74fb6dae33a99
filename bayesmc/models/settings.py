"""The arguments of a family: their defaults, their checks, and how a name spells them."""

from collections.abc import Callable, Hashable, Iterable
from difflib import get_close_matches
from functools import cache, wraps
from inspect import Parameter, signature
from typing import Any

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.data.states import plain
from bayesmc.errors import InputError

_ARRAYS = (list, tuple, np.ndarray)
REPEATS = "repeats"
_ZEROS = ("absorbing", "forbidden")


def defaults(family: Any) -> dict[str, Any]:
    """The default of each argument of `family`."""
    return {parameter.name: parameter.default for parameter in _arguments(family.__init__)}


@cache
def _arguments(init: Callable[..., None]) -> list[Parameter]:
    return list(signature(init).parameters.values())[1:]


def with_checks(init: Callable[..., None], family: str) -> Callable[..., None]:
    """The constructor `init`, with messages that help where it is miscalled or miswritten."""
    parameters = _arguments(init)
    if any(p.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD) for p in parameters):
        raise TypeError(f"{family} must name each of its arguments, so that they can be saved.")
    names = [parameter.name for parameter in parameters]

    @wraps(init)
    def checked(self: Any, *args: Any, **settings: Any) -> None:
        for name in settings.keys() - names:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, names, 1))
            if name in _ZEROS:
                hint = " Its other lags would leak probability into those moves. Use MC or JPD."
            raise InputError(
                f"{family} has no setting {name!r}; it takes {', '.join(names)}.{hint}"
            )
        init(self, *args, **settings)
        if lacking := [name for name in ("lags", *names) if not hasattr(self, name)]:
            raise TypeError(
                f"{family}.__init__ must call super().__init__, and keep each argument in an "
                f"attribute of the same name. It sets no {', '.join(lacking)}."
            )

    return checked


def check_lags(model: Any, given: Any, *priors: Any, least: int = 1) -> None:
    """Refuse too few lags, and `given` lags in an order that array `priors` would not follow."""
    if len(model.lags) < least:
        family = type(model).__name__
        raise InputError(
            f"{family} needs an order of 1 or more; MC(0) is the model without memory."
        )
    is_reordered = isinstance(given, _ARRAYS) and tuple(given) != model.lags
    if is_reordered and any(isinstance(prior, _ARRAYS) for prior in priors):
        raise InputError(
            f"A prior given as an array follows the lags in increasing order. Write "
            f"lags={list(model.lags)}, and order the array to match."
        )


def as_concentration(value: Any, name: str = "concentration", learnable: bool = False) -> Any:
    """A positive number or array as a float or nested tuples. None stays None."""
    if value is None:
        return None
    if learnable and isinstance(value, str):
        if value != "learn":
            raise InputError(f'{name} must be a number, an array or "learn", not {value!r}.')
        return value
    refuse_labels(value, name)
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number or an array of numbers, not {value!r}."
        ) from None
    if not array.size or not (np.isfinite(array) & (array > 0)).all():
        raise InputError(f"{name} must be above 0 and finite; 1 is the flat prior.")
    return nested_tuples(array.tolist())


def refuse_labels(value: Any, name: str) -> None:
    if hasattr(value, "to_numpy"):
        raise InputError(
            f"{name} is read by position, not by label. Put it in the order of the data's states "
            "and of increasing lags, and pass its .to_numpy()."
        )


def as_weight_concentration(value: Any) -> Any:
    """Weights are few and the data outweigh a flat prior on them, so that is what None means."""
    return as_concentration(value, "weight_concentration") or 1.0


def broadcast_concentration(
    value: Any, shape: tuple[int, ...], name: str = "concentration"
) -> Floats:
    try:
        return np.broadcast_to(np.asarray(value, dtype=float), shape)
    except ValueError:
        raise InputError(
            f"{name} must be a number, or an array that fits the shape {shape} that these data "
            f"give; it is {np.shape(value)!r}."
        ) from None


def as_zeros(absorbing: Any, forbidden: Any) -> tuple[tuple[Any, ...], Any]:
    """The absorbing states, and "repeats" or the forbidden pairs, in labels that a name spells."""
    states = tuple(map(_literal, _one_or_several(absorbing)))
    if isinstance(forbidden, str) and forbidden.casefold() == REPEATS:
        return states, REPEATS
    pairs = _one_or_several(forbidden)
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError(
            'forbidden takes pairs of states, such as [("sick", "new")], or "repeats".'
        )
    return states, tuple((_literal(source), _literal(target)) for source, target in pairs)


def as_text(value: Any) -> str:
    """A setting as a model's name spells it."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return f"[{','.join(map(as_text, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{name!r}:{as_text(each)}" for name, each in value.items()) + "}"
    return repr(plain(value))


def nested_tuples(value: Any) -> Any:
    return tuple(map(nested_tuples, value)) if isinstance(value, list) else value


def _one_or_several(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _literal(label: Any) -> Hashable:
    """Any label but a number or text is matched to the states by its text."""
    label = plain(label)
    return label if type(label) in (str, int, float, bool) else str(label)
