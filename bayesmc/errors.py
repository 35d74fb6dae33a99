"""The error that users can cause, and checks of plain arguments."""

from numbers import Integral


class InputError(ValueError):
    """Input that bayesmc cannot use. The message names the cause and the way out.

    Examples
    --------
    >>> try:
    ...     bmc.MC(-1)
    ... except bmc.InputError as error:
    ...     print(error)
    The order must be a whole number of 0 or more, not -1.
    """


class TooLarge(InputError):
    """A sum over unknown states that is past a limit."""


def whole_number(name: str, value: object, least: int = 0) -> int:
    """Return `value` as an int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    return int(value)


def one_of(name: str, value: object, *choices: object) -> None:
    """Refuse a `value` that is not among `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
