"""The templates, which escape all that they are given."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bayesmc.data.states import join_words, pluralise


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
    made.filters.update(
        whole="{:,.0f}".format, chance=chance, pluralise=pluralise, join_words=join_words
    )
    return made


def chance(value: float) -> str:
    """A probability or weight, in which a small value does not pass for zero."""
    return f"{value:z.3f}" if 5e-4 <= abs(value) < 0.01 else f"{value:z.2f}"
