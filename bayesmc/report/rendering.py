"""The templates, which escape all that they are given."""

import re
from functools import cache
from typing import Any
from unicodedata import bidirectional

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bayesmc.data.states import join_words, pluralise
from bayesmc.report.wording import chance, compact


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    made = Environment(
        loader=PackageLoader("bayesmc.report"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        finalize=_in_order,
    )
    made.filters.update(
        whole="{:,.0f}".format,
        chance=chance,
        compact=compact,
        pluralise=pluralise,
        join_words=join_words,
    )
    made.filters["breakable"] = _breakable
    return made


def _breakable(name: str) -> Markup:
    """A model's name, which may break at a bracket, a comma or a sign, and in no word."""
    return Markup("<wbr>").join(re.split(r"(?<=[,=+])|(?=\()", name))


def _in_order(value: Any) -> Any:
    """Labels in a row stay in their order, though some are written from right to left."""
    if type(value) is not str or value.isascii():
        return value
    if not any(bidirectional(character) in ("R", "AL") for character in value):
        return value
    return re.sub(r"^(?=.*(, | → ))|(?=, | → )", "\N{LEFT-TO-RIGHT MARK}", value)
