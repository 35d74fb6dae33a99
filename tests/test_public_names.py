"""Every public name has a real signature and a full docstring, and the manual lists it."""

import inspect

import pytest
from numpydoc.validate import validate

import bayesmc as bmc
from bayesmc.chain.completion import Completion
from tests.manual import PAGES

# numpydoc's checks: a docstring with a summary, and sections that are known and in order; each
# parameter, in order and described; what is returned; and an example.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02", "PR03", "PR07", "RT01", "RT03", "EX01"}
OBJECTS = [getattr(bmc, name) for name in bmc.__all__ if name != "datasets"]
OBJECTS += [bmc.datasets.koeberg]


def full_name(value):
    return f"{value.__module__}.{value.__qualname__}"


def members(kind):
    """Each public member, under the class that first declares it."""
    for name in dir(kind):
        owner = next((c for c in kind.__mro__[::-1] if name in vars(c)), object)
        if not name.startswith("_") and owner.__module__.startswith("bayesmc"):
            yield f"{full_name(owner)}.{name}", getattr(owner, name)


MEMBERS = dict(pair for c in [*filter(inspect.isclass, OBJECTS), Completion] for pair in members(c))
CALLABLES = [
    *map(full_name, OBJECTS),
    *(n for n, v in MEMBERS.items() if inspect.ismethod(v) or inspect.isfunction(v)),
]


@pytest.mark.parametrize("name", CALLABLES)
def test_a_callable_passes_numpydoc(name):
    assert [message for code, message in validate(name)["errors"] if code in CHECKS] == []


def test_every_property_says_what_it_is():
    described = {n: v.__doc__ for n, v in MEMBERS.items() if hasattr(v, "__get__")}
    assert [name for name, text in described.items() if not text] == []


@pytest.mark.parametrize("family", [bmc.Model, bmc.MC, bmc.MTD, bmc.MTDg, bmc.JPD, bmc.Backoff])
def test_a_family_has_a_real_signature_and_is_its_own_class(family):
    assert list(inspect.signature(family).parameters)[:2] == ["order", "lags"]
    assert type(family(2)) is family


def test_models_and_results_show_only_what_the_manual_lists():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    learned = bmc.MC(1, concentration="learn")
    assert type(learned) is bmc.MC
    compared = bmc.compare("aababb", ["MC1"])
    shown = [learned, bmc.MTD(2), bmc.JPD(2), bmc.MTDg(2), bmc.Backoff(2), bmc.Mixture("MC1", 2)]
    shown += [compared, compared.fits["MC1"], post := compared.posteriors["MC1"], post.markov_chain]
    names = {name for value in shown for name in dir(value) if not name.startswith("_")}
    spellings = ("`{}`", "`{}(", "`{}=", ".{}`", ".{}(")
    assert {n for n in names if not any(s.format(n) in text for s in spellings)} == set()
