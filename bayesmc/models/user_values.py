"""Check the parameters that a user's own PyMC code supplies, as tensors or as draws."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from bayesmc.arrays import Floats, normalised
from bayesmc.data.counts import Counts
from bayesmc.data.states import listing, portable_labels
from bayesmc.errors import InputError
from bayesmc.inference.draws import Draws, Values
from bayesmc.models.zeros import UNMASKED
from bayesmc.results.posterior import EXTERNAL

# Wide enough for single precision.
TOLERANCE = 1e-5


def check_names(model: Any, caller: str, given: Iterable[str]) -> None:
    if set(given) != set(model.parameters):
        wanted = " and ".join(f"{name}=" for name in model.parameters)
        raise InputError(
            f"{model.name}.{caller} takes {wanted or 'what the class lists in parameters'}, "
            f"and was given {', '.join(given) or 'nothing'}."
        )


def check_probabilities(values: Floats, what: str) -> None:
    if not (values.min() >= 0 and np.allclose(values.sum(axis=-1), 1, atol=TOLERANCE)):
        raise InputError(f"{what} must lie between 0 and 1 and sum to 1, and they do not.")


def shape_of(estimator: Any, dims: tuple[str, ...]) -> tuple[int | None, ...]:
    """The lengths of `dims` on the estimator's counts; None for a dim of the user's own."""
    coords = estimator.coords(dims)
    return tuple(len(coords[dim]) if dim in coords else None for dim in dims)


def every_context_index(counts: Counts, contexts: Any) -> Any:
    """The place of each of `contexts` among all that are possible, oldest state first."""
    places = counts.space.n_from ** np.arange(len(counts.lags))[::-1]
    return counts.space.from_index(contexts) @ places


def fitted_rows(counts: Counts, rows: Any, n_rows: int) -> Any:
    """Those of `rows` whose contexts occur, if there is one for every possible context."""
    n_possible = counts.space.n_from ** len(counts.lags)
    if counts.levels or n_rows != n_possible or n_rows == len(counts.contexts):
        return rows
    return rows[..., every_context_index(counts, counts.contexts), :]


def draws_from(estimator: Any, idata: Any) -> Draws:
    """The draws in `idata`, which ArviZ or PyMC made."""
    if "posterior" not in getattr(idata, "children", ()):
        raise InputError("idata must be what pm.sample returns: a DataTree with a posterior group.")
    posterior = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    shape, needed = (posterior.sizes["chain"], posterior.sizes["draw"]), estimator.needed_draws()
    values = {
        name: np.array(array).reshape(prod(shape), *array.shape[2:])
        for name, array in posterior.items()
        if not name.endswith(UNMASKED)
    }
    latent = {}
    for name, dims in needed.items():
        if name not in values:
            raise InputError(
                f"{estimator.model.name} needs draws of {listing(needed)}, and idata has "
                f"{listing(values)}. Give your variables those names, or keep them with "
                f"pm.Deterministic({name!r}, ...)."
            )
        _check_labels(estimator, name, dims, posterior[name])
        given = values[name] = values[name].astype(float)
        if "context" in dims and given.ndim > len(dims):
            values[name] = fitted_rows(estimator.context_counts, given, given.shape[-2])
            if values[name] is not given:
                latent["every_row"] = _with_zeros(given, estimator.moves)
        _check_values(name, values[name], dims, shape_of(estimator, dims))
    others = posterior[[name for name in values if name not in needed]]
    dims, coords = _other_labels(estimator, others)
    draws = Draws(EXTERNAL, shape, values, _divergences(idata), 0, latent, dims, coords, False)
    return estimator.adopt(draws)


def _other_labels(estimator: Any, others: Any) -> tuple[Values, Values]:
    """The dims and coords of the user's `others`. A dim of ours with another length is renamed."""
    ours = estimator.coords(others.dims)
    clashes = [dim for dim in ours if others.sizes.get(dim, len(ours[dim])) != len(ours[dim])]
    others = others.rename({dim: f"{dim}_own" for dim in clashes})
    own = others.indexes.keys() - ours.keys() - {"chain", "draw"}
    dims = {name: array.dims[2:] for name, array in others.items()}
    return dims, {dim: others.indexes[dim].tolist() for dim in own}


def _with_zeros(every_row: Floats, moves: Any) -> Floats:
    if moves is None:
        return every_row
    return normalised(every_row * np.tile(moves, (every_row.shape[-2] // len(moves), 1)))


def _divergences(idata: Any) -> Values:
    if "sample_stats" not in idata.children or "diverging" not in idata["sample_stats"]:
        return {}
    return {"diverging": idata["sample_stats"]["diverging"].transpose("chain", "draw").values}


def _check_labels(estimator: Any, name: str, dims: tuple[str, ...], array: Any) -> None:
    """Draws are read by position, so refuse labels that say that the order is another."""
    given = array.dims[2:]
    if given != dims and set(given) == set(dims):
        raise InputError(f"{name} has the dims {given}, and needs them in the order {dims}.")
    coords = estimator.coords(dims)
    for dim, own in zip(given, dims, strict=False):
        labels = [str(label) for label in array[dim].values]
        wanted = [str(label) for label in portable_labels(coords.get(own, ()))]
        is_numbered = labels == [str(number) for number in range(len(labels))]
        if labels != wanted and sorted(labels) == sorted(wanted) and not is_numbered:
            raise InputError(
                f"{name} has its {dim} in the order {listing(labels)}, and the data have "
                f"{listing(wanted)}. Use the data's order in your model's coords."
            )


def _check_values(name: str, draws: Floats, dims: tuple[str, ...], shape: tuple[Any, ...]) -> None:
    found = draws.shape[1:]
    if len(found) != len(shape) or any(b and a != b for a, b in zip(found, shape, strict=True)):
        message = (
            f"Each draw of {name} needs the shape {shape}, for {', '.join(dims) or 'a number'}"
        )
        if "context" in dims:
            message += ", or a row for every possible context"
        message += f"; it has {found}."
        if found[1:] == shape:
            message += " A Posterior cannot hold a parameter that varies in time or by sequence."
        raise InputError(message)
    if not np.isfinite(draws).all():
        raise InputError(f"The draws of {name} hold NaN or infinity, as an interrupted run's do.")
