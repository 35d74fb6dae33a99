"""Numbers as the page and the plots write them, and what the page's terms mean."""

from collections.abc import Iterable
from typing import Any

_FAMILIES = {
    "MC": "A Markov chain: each pattern of the latest states has its own next-state probabilities. "
    "The digit says how many states it looks back on, so MC0 has no memory.",
    "MTD": "A mixture transition distribution: each of the latest states has a say through one "
    "shared matrix, with a weight for each lag. It needs far fewer parameters than a full chain.",
    "MTDg": "A mixture transition distribution with a matrix of its own for each lag.",
    "JPD": "A joint probability model: each lag has a matrix, and their rows are multiplied.",
    "HMM": "A hidden Markov model: the process moves among regimes that nobody observes. The digit "
    "says how many there are.",
    "Backoff": "A chain that leans on shorter patterns wherever a long one is rare.",
    "Mixture": "The sequences are of several kinds, and each kind has its own chain.",
}
_ALWAYS = {
    "context": "The latest states, oldest first, after any groups: all that the model looks at.",
    "MAP": "The single best estimate. Unless a model states a prior, it is maximum likelihood.",
    "BIC": "The fit at the MAP, with a charge for each parameter. Lower is better.",
}
_POSTERIOR = {
    "posterior": "All the parameter values that the data and the prior leave plausible.",
    "LOO, elpd": "Leave-one-out cross-validation predicts each observation from all the others. "
    "Its score, the elpd, is the sum of their log probabilities. Higher is better.",
    "strength": "How many observations a prior is worth when it pulls a row towards the row of a "
    "shorter context, or of all groups together.",
    "exact, psis, integrated": "How LOO was computed: in closed form; by Pareto-smoothed "
    "importance sampling; or with the rows of the matrix integrated out.",
}


def glossary(models: Iterable[Any], has_posteriors: bool) -> dict[str, str]:
    families = {type(model).__name__ for model in models}
    own = {name: meaning for name, meaning in _FAMILIES.items() if name in families}
    return own | _ALWAYS | (_POSTERIOR if has_posteriors else {})


def chance(value: float) -> str:
    """A probability or weight, which does not pass for 0 or 1 if it is only near."""
    is_near_end = 5e-4 <= abs(value) < 0.01 or 0.99 < value <= 0.9995
    return f"{value:z.3f}" if is_near_end else f"{value:z.2f}"


def compact(count: float) -> str:
    """A count in at most five characters."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if float(f"{count:.3g}") >= max(size, 1e4):
            return f"{count / size:.3g}{suffix}"
    return f"{count:,.0f}"
