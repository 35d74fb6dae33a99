"""How results print in Jupyter: plain tables, which also read where styles are stripped."""

from bayesmc.comparison.result import Comparison
from bayesmc.comparison.text import sections
from bayesmc.report.estimates import Estimates
from bayesmc.report.hidden import emissions
from bayesmc.report.rendering import render
from bayesmc.results.result import Result

_CONTEXTS, _STATES = 10, 8


def result_html(result: Result) -> str:
    estimates = Estimates.of(result)
    counts = estimates.counts
    if k := result.model.hidden_states:
        cells = emissions(result.predictor, _CONTEXTS, _STATES)
        n_contexts = k * result.predictor.hidden_counts.shape[1]
    else:
        cells = estimates.transitions(estimates.commonest(_CONTEXTS), _STATES)
        n_contexts = len(counts.contexts)
    return render(
        "result.html",
        lines=repr(result).splitlines(),
        cells=cells,
        n_contexts=n_contexts,
        n_states=counts.space.n_to,
        is_mixture=estimates.is_mixture,
    )


def comparison_html(result: Comparison) -> str:
    return render("comparison.html", result=result, tables=sections(result.table))
