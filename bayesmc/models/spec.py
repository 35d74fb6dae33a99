"""A model as a small frozen value: its settings, their checks, and its name."""

from collections.abc import Hashable, Iterable
from dataclasses import KW_ONLY, dataclass, fields
from difflib import get_close_matches
from typing import Any, ClassVar, Self

import numpy as np

from bayesmc.arrays import Floats
from bayesmc.data.states import plain
from bayesmc.data.windows import Key, lags_from, ordered_keys
from bayesmc.errors import InputError

_ARRAYS = (list, tuple, np.ndarray)


@dataclass(frozen=True, repr=False)
class Spec:
    """The settings that every family has."""

    family: ClassVar[str]
    lowest_order: ClassVar[int] = 1

    order: int = None  # type: ignore[assignment]
    _: KW_ONLY
    lags: tuple[int, ...] = None  # type: ignore[assignment]
    concentration: Any = 1.0
    absorbing: tuple[Hashable, ...] = ()
    forbidden: tuple[tuple[Hashable, Hashable], ...] = ()

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        names = [field.name for field in fields(cls) if field.init]
        for name in settings:
            if name not in names:
                near = "".join(f" Did you mean {n}?" for n in get_close_matches(name, names, 1))
                raise InputError(
                    f"{cls.family} has no setting {name!r}; it takes {', '.join(names)}.{near}"
                )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        lags = lags_from(self.order, self.lags)
        priors = (value for name, value in vars(self).items() if name.endswith("concentration"))
        if (
            isinstance(self.lags, _ARRAYS)
            and tuple(self.lags) != lags
            and any(isinstance(p, _ARRAYS) for p in priors)
        ):
            raise InputError(
                f"A prior given as an array follows the lags in increasing order. Write "
                f"lags={list(lags)}, and order the array to match."
            )
        if len(lags) < self.lowest_order:
            raise InputError(
                f"{self.family} needs an order of 1 or more; MC(0) is the model without memory."
            )
        self._set(order=max(lags, default=0), lags=lags)
        if self.concentration is not None and not isinstance(self.concentration, str):
            self._set(concentration=frozen_concentration("concentration", self.concentration))
        pairs = _several(self.forbidden)
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            raise InputError('forbidden takes pairs of states, such as [("sick", "new")].')
        self._set(
            absorbing=tuple(map(_literal, _several(self.absorbing))),
            forbidden=tuple((_literal(a), _literal(b)) for a, b in pairs),
        )

    def _set(self, **settings: Any) -> None:
        for name, value in settings.items():
            object.__setattr__(self, name, value)

    @property
    def groups(self) -> tuple[str, ...]:
        """The groupings that the next state depends on."""
        return ()

    @property
    def keys(self) -> tuple[Key, ...]:
        """The columns of a context: groupings, then lags from the oldest."""
        return ordered_keys([*self.groups, *self.lags])

    @property
    def count_keys(self) -> tuple[Key, ...]:
        """The keys of the counts that the likelihood needs."""
        return self.keys

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults, apart from the order and lags."""
        return {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.init
            and field.name not in ("order", "lags")
            and getattr(self, field.name) != field.default
        }

    def replace(self, **changes: Any) -> Self:
        """The same family with some settings changed."""
        return type(self)(**self._changed(changes))

    def _changed(self, changes: dict[str, Any]) -> dict[str, Any]:
        return ({} if "order" in changes else {"lags": self.lags}) | self.settings | changes

    @property
    def name(self) -> str:
        """A short form such as MC2 or MTD(lags=[1,2,24]), which `compare` and `--models` read."""
        order, settings = self._written()
        return f"{self.family}{order}" + f"({','.join(settings)})" * bool(settings)

    def __repr__(self) -> str:
        order, settings = self._written()
        return f"{self.family}({', '.join(filter(None, [order, *settings]))})"

    def _written(self) -> tuple[str, list[str]]:
        plain_order = self.order == len(self.lags)
        settings = self.settings if plain_order else {"lags": self.lags} | self.settings
        order = str(self.order) if plain_order else ""
        return order, [f"{name}={_text(value)}" for name, value in settings.items()]


def frozen_concentration(name: str, value: Any) -> Any:
    """A positive number or array as a float or nested tuples."""
    if hasattr(value, "to_numpy"):
        raise InputError(
            f"{name} is read by position, not by label. Put it in the order of the data's states "
            "and of increasing lags, and pass its .to_numpy()."
        )
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number or an array of numbers, not {value!r}."
        ) from None
    if not array.size or not (np.isfinite(array) & (array > 0)).all():
        raise InputError(f"{name} must be above 0 and finite; 1 is the flat prior.")
    return float(array) if not array.ndim else tuple(frozen_concentration(name, a) for a in array)


def broadcast_concentration(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    try:
        return np.broadcast_to(np.asarray(value, dtype=float), shape)
    except ValueError:
        raise InputError(
            f"{name} must be a number, or an array that fits the shape {shape} that these data "
            f"give; it is {value if isinstance(value, str) else np.shape(value)!r}."
        ) from None


def _several(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _literal(label: Any) -> Hashable:
    """A label that a name can spell. Any other is matched to the states by its text."""
    label = plain(label)
    return label if type(label) in (str, int, float, bool) else str(label)


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(_text, value))}]"
    return repr(plain(value))
