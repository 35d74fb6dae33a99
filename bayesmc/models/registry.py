"""The families that have been defined, by name."""

from typing import Any

from bayesmc.models.settings import with_checks

# By name in lower case. A class of the user's that is defined again, as in a notebook, takes over.
FAMILIES: dict[str, Any] = {}


def register(family: Any) -> None:
    """Let names and saved files reach `family`."""
    taken = FAMILIES.get(family.__name__.casefold())
    if taken and taken.__module__.startswith("bayesmc.") and taken.__module__ != family.__module__:
        raise TypeError(f"{taken.__name__} is a family of bayesmc. Give yours another name.")
    FAMILIES[family.__name__.casefold()] = family
    family.__init__ = with_checks(family.__init__, family.__name__)
