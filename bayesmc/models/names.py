"""Read a model's name, such as MTD2 or MC1(by=position), back into the model."""

import ast
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import bayesmc
from bayesmc.errors import InputError
from bayesmc.models.base import Model

FAMILIES = ("MC", "MTD", "MTDg", "JPD", "Backoff", "Mixture")
_EXAMPLES = "Models are named like MC1, MTD2, JPD3, MC1(by=position) or MTD(lags=[1,2,24])."


def as_models(models: Any) -> list[Model]:
    """Models from models and names; a string may hold several names, with commas between."""
    if isinstance(models, Model):
        return [models]
    if isinstance(models, str):
        return _parse(models)
    if isinstance(models, Iterable):
        return [model for item in models for model in as_models(item)]
    raise InputError(f"{models!r} is not a model. {_EXAMPLES}")


def as_model(model: Any) -> Model:
    models = as_models(model)
    if len(models) != 1:
        raise InputError(f"Name one model, not {model!r}. {_EXAMPLES}")
    return models[0]


def _parse(text: str) -> list[Model]:
    if re.search(r"^\s*[A-Za-z]+-\d", text):
        raise InputError(f"{text!r} has a negative order; an order is 0 or more.")
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        return [_model(node) for node in (tree.elts if isinstance(tree, ast.Tuple) else [tree])]
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError):
        raise InputError(f"Cannot read the model name {text!r}. {_EXAMPLES}") from None


def _model(node: ast.expr) -> Model:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    word = ast.unparse(call.func)
    stem = word.rstrip("0123456789")
    families = {family.casefold(): family for family in FAMILIES}
    if stem.casefold() not in families:
        near = get_close_matches(stem.casefold(), families, 1)
        hint = f" Did you mean {families[near[0]]}{word[len(stem) :]}?" if near else ""
        raise InputError(
            f"Unknown model {word!r}: the families are {', '.join(FAMILIES)}.{hint} {_EXAMPLES}"
        )
    order = [int(word[len(stem) :])] if stem != word else []
    arguments = [_model(a) if isinstance(a, ast.Name | ast.Call) else _value(a) for a in call.args]
    settings = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    return getattr(bayesmc, families[stem.casefold()])(*order, *arguments, **settings)


def _value(node: ast.expr) -> Any:
    """A literal, where a bare word is text."""
    if isinstance(node, ast.Name | ast.Attribute):
        word = ast.unparse(node)
        return {"true": True, "false": False}.get(word, word)
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    return ast.literal_eval(node)
