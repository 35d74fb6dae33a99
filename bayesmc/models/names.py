"""Read a model's name, such as MTD2 or MC1(by=position), back into the model."""

import ast
import re
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import signature
from typing import Any, NamedTuple

from bayesmc.data.windows import PERIOD
from bayesmc.errors import InputError
from bayesmc.models.base import Model
from bayesmc.models.registry import FAMILIES

_EXAMPLES = (
    "Models are named like MC1, MTD2, JPD3, MC1(by=position), MTD(lags=[1,2,24]) or "
    "MC1(covariates='male + age')."
)


class Spelling(NamedTuple):
    """A family, and those of its settings that a name gives."""

    family: Any
    settings: dict[str, Any]

    def model(self) -> Model:
        settings = {
            n: v.model() if isinstance(v, Spelling) else v for n, v in self.settings.items()
        }
        return self.family(**settings)


def as_models(models: Any) -> list[Model]:
    """Models from models and names; a string may hold several names, with commas between."""
    if isinstance(models, Model):
        return [models]
    if isinstance(models, str):
        return [spelling.model() for spelling in read_names(models)]
    if isinstance(models, Iterable):
        return [model for item in models for model in as_models(item)]
    raise InputError(f"{models!r} is not a model. {_EXAMPLES}")


def as_model(model: Any) -> Model:
    models = as_models(model)
    if len(models) != 1:
        raise InputError(f"Name one model, not {model!r}. {_EXAMPLES}")
    return models[0]


class ByName[T](dict[str, T]):
    """A dict by model name, which also takes the model itself or any spelling of its name."""

    def _key(self, key: Any) -> Any:
        if super().__contains__(key):
            return key
        try:
            return as_model(key).name
        except InputError:
            return key

    def __getitem__(self, key: Any) -> T:
        return super().__getitem__(self._key(key))

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(self._key(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return super().get(self._key(key), default)


def read_names(text: str) -> list[Spelling]:
    """What each name in `text` spells out. Nothing in it is run."""
    if re.search(r"^\s*[A-Za-z]+-\d", text):
        raise InputError(f"{text!r} has a negative order; an order is 0 or more.")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        return [_spelling(node) for node in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise InputError(f"Cannot read the model name {text!r}. {_EXAMPLES}") from None


def _spelling(node: ast.expr) -> Spelling:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    family, order = _family(ast.unparse(call.func))
    given = [_spelling(a) if isinstance(a, ast.Name | ast.Call) else _value(a) for a in call.args]
    keywords = {
        str(k.arg): (_formula if k.arg == "covariates" else _value)(k.value) for k in call.keywords
    }
    return Spelling(
        family, dict(**signature(family).bind_partial(*given).arguments, **order, **keywords)
    )


def _family(word: str) -> tuple[Any, dict[str, int]]:
    """The family that `word` opens with, and the setting that any digits after it give."""
    stem = word.rstrip("0123456789")
    # A family's own name may end in digits.
    for end in range(len(word), len(stem) - 1, -1):
        if family := FAMILIES.get(word[:end].casefold()):
            return family, {family.numbered_by: int(word[end:])} if word[end:] else {}
    near = get_close_matches(stem.casefold(), FAMILIES, 1)
    hint = f" Did you mean {FAMILIES[near[0]].__name__}{word[len(stem) :]}?" if near else ""
    names = ", ".join(family.__name__ for family in FAMILIES.values())
    raise InputError(f"Unknown model {word!r}: the families are {names}.{hint} {_EXAMPLES}")


def _formula(node: ast.expr) -> Any:
    """A formula needs no quotes if Python could read it."""
    return _value(node) if isinstance(node, ast.Constant | ast.List) else ast.unparse(node)


def _value(node: ast.expr) -> Any:
    """A literal, where a bare word is text."""
    if isinstance(node, ast.Name | ast.Attribute):
        word = ast.unparse(node)
        return {"true": True, "false": False}.get(word, word)
    if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in ("lead", PERIOD):
        return f"{name}({','.join(str(_value(argument)) for argument in node.args)})"
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    return ast.literal_eval(node)
