"""The settings of a comparison, checked once."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from bayesmc.errors import InputError, one_of, whole_number
from bayesmc.models.base import Model
from bayesmc.models.settings import as_concentration


@dataclass(frozen=True)
class Options:
    """The keywords of `compare` that decide its result."""

    concentration: Any = None
    gaps: str = "drop"
    condition_on: int | None = None
    parameter_count: str = "free"
    posterior: bool = True
    method: str = "auto"
    leave_out: str = "auto"
    folds: int = 10
    holdout: float | None = None
    split: str = "auto"
    horizon: int = 1
    top: int = 1
    sensitivity: bool = False
    draws: int = 1000
    tune: int = 1000
    chains: int = 4
    random_seed: int = -1

    def __post_init__(self) -> None:
        object.__setattr__(self, "concentration", as_concentration(self.concentration))
        one_of("gaps", self.gaps, "drop", "sum")
        one_of("method", self.method, "auto", "pymc")
        one_of("parameter_count", self.parameter_count, "free", "paper")
        one_of("leave_out", self.leave_out, "auto", "transition", "sequence")
        one_of("split", self.split, "auto", "time", "sequence", "end")
        whole_number("folds", self.folds, 2)
        for name in ("horizon", "top", "draws", "tune", "chains"):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))
        if self.holdout is None:
            if self.split != "auto" or self.horizon != 1 or self.top != 1:
                raise InputError("split, horizon and top apply to held-out data: give holdout too.")
        elif not (isinstance(self.holdout, Real) and 0 < self.holdout < 1):
            raise InputError(
                f"holdout is a share between 0 and 1, such as 0.3, not {self.holdout}."
            )
        if not self.posterior and (self.leave_out == "sequence" or self.sensitivity):
            raise InputError("leave_out and sensitivity need posteriors, and this is MAP only.")

    def with_prior(self, model: Model) -> Model:
        """`model` under this comparison's concentration, if it takes one and states none."""
        if self.concentration is None or getattr(model, "concentration", 1) is not None:
            return model
        return model.replace(concentration=self.concentration)

    def with_gaps(self, model: Model) -> Model:
        """`model`, summing over gaps if this comparison does and the model has lags."""
        if self.gaps == "drop" or not model.lags:
            return model
        if "gaps" not in model.settings:
            raise InputError(f'{model.name} cannot sum over gaps. Leave it out, or gaps="sum".')
        return model.replace(gaps="sum")

    @property
    def sampler(self) -> str:
        """The `method` of `sample`. With "pymc", exact posteriors are drawn by NUTS too."""
        return "nuts" if self.method == "pymc" else "auto"

    @property
    def sampling(self) -> dict[str, Any]:
        """The keywords for `Model.sample`."""
        return {name: getattr(self, name) for name in ("draws", "tune", "chains", "random_seed")}

    @property
    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}
