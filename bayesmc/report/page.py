"""What the report of a comparison or of one result holds. The templates say how it looks."""

import platform
from importlib.metadata import version
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmc.comparison import paper
from bayesmc.comparison.noise import LEAST_DIFFERENCE
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.splits import coverage
from bayesmc.comparison.text import best_first, cell_text, overview, sections
from bayesmc.data.counts import Counts
from bayesmc.data.display import facts
from bayesmc.data.sequences import Sequences
from bayesmc.data.source import Source
from bayesmc.errors import InputError
from bayesmc.files import PathLike, replacing
from bayesmc.inference.criteria import GOOD_K
from bayesmc.models.base import Model
from bayesmc.progress import progress
from bayesmc.report import ranking
from bayesmc.report.chart_layout import Curves, Scale
from bayesmc.report.estimates import Estimates
from bayesmc.report.model_section import ModelSection
from bayesmc.report.predictive import LEAST_MISFIT, LEVEL, Checker
from bayesmc.report.process_section import ProcessSection
from bayesmc.report.rendering import render
from bayesmc.report.wording import glossary
from bayesmc.results.posterior import EXTERNAL
from bayesmc.results.result import Result
from bayesmc.version import __version__

_STATES = 20
_PACKAGES = ("numpy", "scipy", "numba", "pymc", "pytensor", "nutpie", "arviz")


class Ranking(NamedTuple):
    """A chart of how far each model is behind the best; places are in percent."""

    criterion: str
    axis: str
    scale: Scale
    rows: list[dict[str, Any]]


def write_report(found: Comparison | Result, path: PathLike, data: Sequences | None = None) -> None:
    with replacing(path) as draft, progress("Writing the report"):
        own = _of_comparison(found) if isinstance(found, Comparison) else _of_result(found, data)
        draft.write_text(_page(found, own), encoding="utf-8", errors="backslashreplace")


def _page(found: Comparison | Result, own: dict[str, Any]) -> str:
    data, leader, has_posteriors = own["data"], own["leader"], own["has_posteriors"]
    process = None
    if leader is not None:
        process = ProcessSection.of(leader.name, leader.estimates.result, data, own["checker"])
    return render(
        "report.html",
        **own,
        counts=found.counts,
        source=found.source,
        process=process,
        facts=[] if data is None else facts(data),
        states=_states(found.counts, data),
        terms=glossary([each.estimates.result.model for each in own["models"]], has_posteriors),
        limits={"elpd": LEAST_DIFFERENCE, "pareto_k": GOOD_K, "p": LEVEL, "misfit": LEAST_MISFIT},
        versions={"bayesmc": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
    )


def _of_comparison(result: Comparison) -> dict[str, Any]:
    checker, verdict = None, result.verdict
    if result.data is not None:
        fitted = (result.fits | result.posteriors).values()
        checker = Checker(result.data, [each.model for each in fitted], result.options.random_seed)
    # A search leaves many models that lost on the way, and checks are slow.
    leaders = (verdict.recommended, verdict.loo, verdict.bic, "MC0", "MC1")
    models = [
        ModelSection.of(
            name,
            Estimates(result.fits.get(name), result.posteriors.get(name)),
            checker if result.posteriors and (result.search is None or name in leaders) else None,
            result.table.index,
        )
        for name in best_first(result.table).index
        if name in result.fits or name in result.posteriors
    ]
    shown = [c for c in ranking.available(result) if c in ("loo", "bic", "holdout")]
    table = result.table.drop(columns=paper.TABLE_1.columns, errors="ignore")
    return {
        "comparison": result,
        "verdict": verdict,
        "data": result.data,
        "has_posteriors": bool(result.posteriors),
        "has_checks": bool(result.posteriors),
        "leader": next(
            (m for m in models if m.name == verdict.recommended), next(iter(models), None)
        ),
        "models": models,
        "checker": checker,
        "coverage": result.coverage,
        "overview": overview(table),
        "tables": sections(table),
        "rankings": [_ranking(result, criterion) for criterion in shown],
        "parameters": _parameters(result),
        "priors": _priors(result),
        "paper": _paper(result) if paper.is_paper(result) else None,
        "code": _code(result.source, f"result = {result.call}"),
    }


def _of_result(result: Result, data: Sequences | None) -> dict[str, Any]:
    seed = result.settings.get("random_seed", 0)
    checker = None if data is None else Checker(data, [result.model], seed)
    section = ModelSection.of(result.model.name, Estimates.of(result, with_fit=True), checker)
    return {
        "comparison": None,
        "result": result,
        "lines": repr(result).splitlines(),
        "data": data,
        "has_posteriors": bool(result.predictor.shape),
        "has_checks": data is not None,
        "leader": section,
        "models": [section],
        "checker": checker,
        "coverage": {"scored": result.n_obs} if data is None else coverage(data, result.counts),
        "paper": None,
        "code": _code(result.source, f"result = {_call(result)}"),
    }


def _code(source: Source, call: str) -> str:
    """A whole script, where it is known how the data were read."""
    reading = f"data = {source.call}" if source.call else "# data: your sequences"
    if source.call and not source.name:
        reading = f"# source: your table\n{reading}"
    return f"import bayesmc\n\n{reading}\n{call}"


def _call(result: Result) -> str:
    model, method = result.model, "sample" if result.predictor.shape else "fit"
    # Inside a mixture's own text, its chain goes by its name.
    text = repr(model)
    for chain in (value for value in model.settings.values() if isinstance(value, Model)):
        text = text.replace(chain.name, repr(chain.name), 1)
    text = f"bayesmc.{text}" if type(model).__module__.startswith("bayesmc") else text
    if result.method == EXTERNAL:
        return f"{text}.from_idata(data, idata)"
    usual = signature(getattr(model, method)).parameters
    settings = {"condition_on": result.counts.condition_on} | result.settings
    changed = [
        f", {name}={value!r}"
        for name, value in settings.items()
        if name != "scored_keys" and (name not in usual or value != usual[name].default)
    ]
    return f"{text}.{method}(data{''.join(changed)})"


def _states(counts: Counts, data: Sequences | None) -> list[dict[str, Any]]:
    """The commonest states, in their own order."""
    own = counts.space.own
    totals = (counts.boundaries.totals if data is None else data.state_counts)[: len(own)]
    kept = np.sort(np.argsort(-totals, kind="stable")[:_STATES])
    shares, widths = totals / max(1, totals.sum()), 100 * totals / max(1, totals.max())
    return [
        {"label": str(own[i]), "count": totals[i], "share": shares[i], "width": widths[i].round(1)}
        for i in kept
    ]


def _ranking(result: Comparison, criterion: str) -> Ranking:
    frame = ranking.rank(result, criterion)
    column, _, axis = ranking.CRITERIA[criterion]
    reach = 2 * frame["error"].fillna(0)
    low, high = frame["behind"] - reach, frame["behind"] + reach
    scale = ranking.scale(frame, criterion)
    frame = frame.assign(at=scale(frame["behind"].to_numpy()), label=frame.index)
    frame = frame.assign(low=scale(low.to_numpy()), high=scale(high.to_numpy()))
    frame["note"] = [cell_text(column, value) for value in frame["behind"]]
    return Ranking(criterion, scale.titled(axis), scale, frame.to_dict("records"))


def _parameters(result: Comparison) -> dict[str, Any]:
    frame = ranking.parameters(result)
    scale = Scale.counting(frame.to_numpy())
    rows = [
        {
            "label": name,
            "note": f"{cell_text('p_loo', effective)} / {cell_text('n_params', nominal)}",
            "nominal": None if np.isnan(nominal) else scale(nominal),
            "effective": None if np.isnan(effective) else scale(effective),
        }
        for name, nominal, effective in frame.itertuples()
    ]
    return {"scale": scale, "rows": rows}


def _priors(result: Comparison) -> dict[str, pd.DataFrame] | None:
    """The elpd of each model under each concentration, and its place among the models."""
    try:
        elpd = ranking.by_concentration(result)
    except InputError:
        return None
    return {"elpd": elpd, "place": elpd.rank(ascending=False, method="min").fillna(0)}


def _paper(result: Comparison) -> dict[str, Any]:
    """Table 1 beside ours, and Figure 1 on the same observations."""
    best = result.fits["JPD2"]
    history = best.model.fit(best.counts, method="paper", progressbar=False).history
    assert history is not None
    steps = np.arange(0, len(history), 4)
    lines = np.array([history[steps], np.full(len(steps), best.log_likelihood)])
    names = ["the paper's learning rule", f"the maximum, {best.log_likelihood:.1f}"]
    return {
        "table": paper.side_by_side(result),
        "differences": paper.differences(result),
        "figure": Curves.of(("step", "log-likelihood"), list(map(str, steps)), names, lines),
        "history": history,
    }
