"""Which model to try when a predictive check fails."""

from collections.abc import Collection, Iterator

from bayesmc.data.windows import DURATION, POSITION, SEQUENCE
from bayesmc.models.base import Model
from bayesmc.report.predictive import Check

# From this many sequences on, differences between them are a likely cause.
_MANY_SEQUENCES = 10


def advice(kind: str, check: Check, model: Model, n_sequences: int, tried: Collection[str]) -> str:
    """The first remedy that is not `model` itself, nor among the models that were `tried`."""
    for name, why in _remedies(kind, check, model, n_sequences >= _MANY_SEQUENCES):
        if name != model.name and name not in tried:
            return f"Try {name}, {why}."
    return "The usual remedies were compared already. Look for a covariate that the data hold."


def _remedies(kind: str, check: Check, model: Model, is_panel: bool) -> Iterator[tuple[str, str]]:
    order = max(1, len(model.lags))
    # A model with many more parameters to a row goes back to few lags.
    short = min(order, 2)
    if not model.lags and not model.hidden_states and kind != "shares":
        yield "MC1", "in which the next state depends on the last"
    if kind == "runs" and DURATION not in model.groupings:
        groups = "by='position'," if model.groups == (POSITION,) else ""
        name = f"MC{short}({groups}covariates='log(duration)')"
        yield name, "in which staying depends on the time spent"
    if kind == "shares":
        if POSITION not in model.groupings:
            yield f"MC{order}(by='position')", "whose probabilities change over time"
        yield f"MC{short}(covariates='bs(position, df=5)')", "which changes smoothly over time"
    if kind == "triples":
        yield f"MC{max(2, order)}", "which gives each pattern of states its own row"
        yield f"MC{max(2, order) + 1}", "which looks further back"
    if kind == "agreement":
        lag = int(check.points[check.widest[1]])
        if is_panel and SEQUENCE not in model.groups:
            yield f"MC{order}(by='sequence')", "in which sequences differ"
        if not is_panel and lag > model.order > 0:
            lags = [*model.lags, lag]
            name = f"MTD{lag}" if len(lags) == lag else f"MTD(lags=[{','.join(map(str, lags))}])"
            yield name, f"which adds lag {lag}"
    if is_panel and model.unit != SEQUENCE:
        yield f"Mixture(MC{short},components=3)", "in which sequences are of several kinds"
    yield f"HMM{max(2, model.hidden_states + 1)}(order=1)", "which has regimes that nobody observes"
