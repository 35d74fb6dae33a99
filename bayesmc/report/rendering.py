"""The templates, which escape all that they are given."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    made = Environment(
        loader=PackageLoader("bayesmc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    made.filters.update(whole="{:,.0f}".format, chance=chance, counted=counted, listed=listed)
    return made


def chance(value: float) -> str:
    """A probability or weight, in which a small value does not pass for zero."""
    return f"{value:z.3f}" if 5e-4 <= abs(value) < 0.01 else f"{value:z.2f}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def counted(n: float, noun: str) -> str:
    return f"{n:,.0f} {noun}{'' if n == 1 else 's'}"
