"""Kim and Zhang's Table 1, beside the same comparison made here."""

from dataclasses import replace
from typing import Any

import pandas as pd

from bayesmc import datasets
from bayesmc.comparison.compare import compare
from bayesmc.comparison.result import Comparison
from bayesmc.comparison.text import cell_text
from bayesmc.models.jpd import JPD

# As printed in "Joint Probability Distribution Model for High-Order Markov Chains".
TABLE_1 = pd.DataFrame.from_dict(
    {
        "MC1": (11, -413.3, 899.1),
        "MC2": (27, -374.9, 927.9),
        "MC3": (39, -346.2, 949.7),
        "MTD2": (11, -393.4, 859.3),
        "MTD3": (12, -393.2, 865.6),
        "JPD2": (24, -389.6, 937.4),
        "JPD3": (36, -407.4, 1052.2),
    },
    orient="index",
    columns=["paper_n_params", "paper_log_likelihood", "paper_bic"],
)
# The set-up of Berchtold and Raftery (2002), under which the MC and MTD rows come out.
CONDITION_ON = 14


def paper(**options: Any) -> Comparison:
    """Compare the paper's seven models on the Koeberg wind.

    Parameters
    ----------
    **options
        For `compare`. By default priors are flat, the first 14 values are conditioned on, and
        parameters are counted as the paper counts them.

    Returns
    -------
    Comparison
        Its table gains the printed figures, as `paper_n_params`, `paper_log_likelihood` and
        `paper_bic`.

    Examples
    --------
    >>> paper(posterior=False).table.loc["MTD2", ["bic", "paper_bic"]].round(1).tolist()
    [859.3, 859.3]
    """
    settings: dict[str, Any] = {
        "concentration": 1,
        "condition_on": CONDITION_ON,
        "parameter_count": "paper",
    }
    result = compare(datasets.koeberg(), list(TABLE_1.index), **settings | options)
    return replace(result, table=result.table.join(TABLE_1))


def is_paper(result: Comparison) -> bool:
    return "paper_bic" in result.table


def side_by_side(result: Comparison) -> pd.DataFrame:
    """Table 1 and our figures, as text."""
    titles = {"n_params": "p", "log_likelihood": "LL", "bic": "BIC"}
    return pd.DataFrame(
        {
            f"{source} {title}": [cell_text(column, v) for v in result.table[prefix + column]]
            for column, title in titles.items()
            for source, prefix in (("paper", "paper_"), ("our", ""))
        },
        result.table.index,
    )


def differences(result: Comparison) -> list[str]:
    """Why three of the printed figures do not come out."""
    ours, n = result.table, result.counts.n_obs
    whole = JPD(2).fit(datasets.koeberg())
    printed, found = TABLE_1["paper_log_likelihood"], ours["log_likelihood"]
    return [
        f"MC3: the printed BIC of {TABLE_1['paper_bic']['MC3']} does not follow from the paper's "
        f"own p and LL, which give {ours['bic']['MC3']:.1f}.",
        f"JPD2: {printed['JPD2']} is {found['JPD2'] - printed['JPD2']:.1f} below the maximum on "
        f"these {n} observations; it was probably computed on all {whole.n_obs}, where the "
        f"maximum is {whole.log_likelihood:.1f}.",
        f"JPD3: {printed['JPD3']} is no maximum. JPD3 contains JPD2 and cannot fit worse, so the "
        f"paper's optimiser stopped short of {found['JPD3']:.1f}.",
    ]
