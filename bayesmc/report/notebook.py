"""How results print in Jupyter: plain tables, which also read where styles are stripped."""

from typing import TYPE_CHECKING

from bayesmc.report.estimates import Estimates
from bayesmc.report.rendering import render

if TYPE_CHECKING:
    from bayesmc.comparison.result import Comparison

_CONTEXTS, _STATES = 10, 8


def result_html(estimates: Estimates) -> str:
    counts = estimates.counts
    cells = estimates.transitions(estimates.commonest(_CONTEXTS), _STATES)
    return render(
        "result.html",
        lines=repr(estimates.result).splitlines(),
        cells=cells,
        n_contexts=len(counts.contexts),
        n_states=counts.space.n_to,
        is_mixture=estimates.is_mixture,
    )


def comparison_html(result: "Comparison") -> str:
    from bayesmc.comparison.text import sections

    return render("comparison.html", result=result, tables=sections(result.table))
