"""What a reader is told, and how messages name it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Self

from bayesmc.errors import InputError, one_of, whole_number

LAYOUTS = ("long", "wide", "lines", "fasta", "counts", "matrix")

type Name = str | int


def option(name: str, value: object = None) -> str:
    """An option as both Python and the command line spell it."""
    flag = name.replace("_", "-")
    if value is None:
        return f"{name}= (--{flag})"
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}={value!r} (--{flag} {value if str(value).isalnum() else repr(value)})"


def as_list(value: Any) -> list[Any]:
    """One value or many as a list; None is no value."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


@dataclass(frozen=True)
class Options:
    """The options of `read`, which describes them."""

    state: Name | None = None
    id: Name | Iterable[Name] | None = None
    time: Name | None = None
    until: Name | None = None
    columns: str | Iterable[Name] | None = None
    context: Name | Iterable[Name] | None = None
    frequency: Name | None = None
    weights: Name | None = None
    layout: str | None = None
    states: Iterable[Hashable] | None = None
    missing: Any = None
    case: str | None = None
    bins: Any = None
    split_on: str | None = None
    start: bool | None = None
    end: bool | None = None
    step: Any = None
    carry: bool = False
    timeout: Any = None
    collapse: bool = False
    dayfirst: bool | None = None
    date_format: str | None = None
    header: bool | None = None
    skip: int | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: Name | None = None

    def __post_init__(self) -> None:
        one_of("layout", self.layout, None, *LAYOUTS)
        one_of("case", self.case, None, "fold", "keep")
        one_of("decimal", self.decimal, None, ".", ",")
        for name in ("header", "dayfirst", "start", "end", "carry", "collapse"):
            if not isinstance(getattr(self, name), bool | None):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if not isinstance(self.weights, str | int | None):
            raise InputError("weights names a column. For an array, use Sequences(data, weights=).")
        if self.skip is not None:
            whole_number("skip", self.skip)
        for name in ("split_on", "date_format", "separator", "encoding"):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be text, not {getattr(self, name)!r}.")
        for name in ("states", "columns"):
            value = getattr(self, name)
            if value is not None and not isinstance(value, str):
                if not isinstance(value, Iterable) or not (listed := tuple(value)):
                    raise InputError(f"{name} must list one or more names, not {value!r}.")
                object.__setattr__(self, name, listed)
        if self.separator is not None and (len(self.separator) != 1 or self.separator > "~"):
            raise InputError(f"separator must be one ASCII character, not {self.separator!r}.")
        for name in ("step", "until", "timeout", "carry"):
            value = getattr(self, name)
            if value is not None and value is not False and self.time is None:
                raise InputError(f"{name} needs a time column: name it with {option('time')}.")
        if sum([self.until is not None, bool(self.carry), self.timeout is not None]) > 1:
            raise InputError(
                "Give only one of until, carry and timeout: a row is a spell, a change that holds "
                "till the next, or an event of a visit."
            )
        if self.columns is not None and (self.state, self.time, self.context) != (None,) * 3:
            raise InputError(
                f"{option('columns')} reads a sequence from each row, so it does not go with "
                "state, time or context, which read an observation from each row. Give one kind."
            )

    @classmethod
    def of(cls, given: dict[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        for name in given.keys() - set(known):
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, 1))
            raise InputError(f"There is no option {name}.{hint} There are {', '.join(known)}.")
        return cls(**given)

    @property
    def is_wide(self) -> bool:
        return self.columns is not None or self.layout == "wide"

    @property
    def needs_whole_sequences(self) -> bool:
        return self.until is not None or self.timeout is not None or self.carry or self.collapse

    @property
    def times_and_amounts(self) -> list[Name]:
        return [
            name
            for name in (self.time, self.until, self.frequency, self.weights)
            if name is not None
        ]

    def is_id(self, column: str) -> bool:
        named = ",".join(map(str, as_list(self.id))).casefold()
        return column.casefold() in [named, *named.split(",")]

    @property
    def names(self) -> list[str]:
        """Every column name that the options mention."""
        named = (
            self.state,
            self.id,
            self.time,
            self.until,
            self.columns,
            self.context,
            self.frequency,
            self.weights,
        )
        whole = [str(name) for value in named for name in as_list(value)]
        parts = [part for name in whole for part in name.replace(":", ",").split(",") if part]
        return list(dict.fromkeys(whole + parts))
