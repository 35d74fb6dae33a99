"""What the report of a comparison holds. The templates say how it looks."""

import platform
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmc.comparison import paper
from bayesmc.comparison.noise import LEAST_DIFFERENCE
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.text import cell_text, sections
from bayesmc.data.display import facts
from bayesmc.errors import InputError
from bayesmc.files import PathLike, replacing
from bayesmc.inference.criteria import GOOD_K
from bayesmc.progress import progress
from bayesmc.report import predictive, ranking
from bayesmc.report.chart_layout import Curves, Scale
from bayesmc.report.estimates import Estimates
from bayesmc.report.model_section import ModelSection
from bayesmc.report.rendering import render
from bayesmc.version import __version__

_STATES = 20
_PACKAGES = ("numpy", "scipy", "numba", "pymc", "pytensor", "nutpie", "arviz")


class Ranking(NamedTuple):
    """A chart of how far each model is behind the best; places are in percent."""

    criterion: str
    axis: str
    scale: Scale
    rows: list[dict[str, Any]]


def write_report(result: Comparison, path: PathLike) -> None:
    with replacing(path) as draft, progress("Writing the report"):
        draft.write_text(page(result), encoding="utf-8", errors="backslashreplace")


def page(result: Comparison) -> str:
    """The whole report, as HTML."""
    checker = None
    if result.posteriors and result.data is not None:
        fitted = (result.fits | result.posteriors).values()
        checker = predictive.Checker(
            result.data, [each.model for each in fitted], result.options.random_seed
        )
    # A search leaves many models that lost on the way, and checks are slow.
    verdict = result.verdict
    leaders = (verdict.recommended, verdict.loo, verdict.bic, "MC0", "MC1")
    models = [
        ModelSection.of(
            name,
            Estimates(result.fits.get(name), result.posteriors.get(name)),
            checker if result.search is None or name in leaders else None,
        )
        for name in result.table.index
        if name in result.fits or name in result.posteriors
    ]
    leader = verdict.recommended
    shown = [c for c in ranking.available(result) if c in ("loo", "bic", "holdout")]
    return render(
        "report.html",
        result=result,
        verdict=verdict,
        leader=next((m for m in models if m.name == leader), next(iter(models), None)),
        models=models,
        checker=checker,
        facts=[] if result.data is None else facts(result.data),
        states=_states(result),
        tables=sections(result.table.drop(columns=paper.TABLE_1.columns, errors="ignore")),
        rankings=[_ranking(result, criterion) for criterion in shown],
        parameters=_parameters(result),
        priors=_priors(result),
        paper=_paper(result) if paper.is_paper(result) else None,
        limits={"elpd": LEAST_DIFFERENCE, "pareto_k": GOOD_K, "p": predictive.LEVEL},
        versions={"bayesmc": __version__, "Python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
    )


def _states(result: Comparison) -> list[dict[str, Any]]:
    """The commonest states, in their own order."""
    counts, own = result.counts, result.counts.space.own
    scored = np.bincount(counts.target, counts.count, len(own))
    totals = (scored if result.data is None else result.data.state_counts)[: len(own)]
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
    scale = Scale.linear(low, high, LEAST_DIFFERENCE if criterion == "loo" else 0)
    frame = frame.assign(at=scale(frame["behind"].to_numpy()), label=frame.index)
    frame = frame.assign(low=scale(low.to_numpy()), high=scale(high.to_numpy()))
    frame["note"] = [cell_text(column, value) for value in frame["behind"]]
    return Ranking(criterion, axis, scale, frame.to_dict("records"))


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
