"""What every Gibbs step does alike: PyMC's step contract, hyperparameters, and the cap."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pymc.stats.convergence import SamplerWarning, WarningType
from pymc.step_methods.compound import BlockedStep, StepMethodState

from bnp_models.distributions.learned import LearnedRV
from bnp_models.families.hyperpriors import Hyperprior
from bnp_models.inputs.arguments import Domain, check_count
from bnp_models.steps.graph import Reader, children

Point = dict[str, np.ndarray]


class BlockStep(BlockedStep):
    """A step that owns some discrete structure and the parameters that it integrates out.

    All of a chain's state is in the point, so one instance can run chain after chain.
    """

    name = "bnp"
    _state_class = StepMethodState
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {"warning": (SamplerWarning, None)}

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Skip PyMC's constructor, which needs a model context even to unpickle a step."""
        step = object.__new__(cls)
        step.stats_dtypes = [{"warning": SamplerWarning}]
        return step

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __init__(
        self,
        model: Any,
        offered: set[Any],
        owned: list[Any],
        hypers: Mapping[str, Any],
        domains: Mapping[str, Domain],
    ) -> None:
        """Claim `owned`, and each of `hypers` with a default prior that only this block uses."""
        block = set(owned) | {child for rv in owned for child in children(model, rv)}
        block |= set(self.observed(model))
        self.learned: dict[str, str] = {}
        self.priors: dict[str, Hyperprior] = {}
        for key, rv in hypers.items():
            ours = rv in offered and isinstance(rv.owner.op, LearnedRV)
            if ours and set(children(model, rv)) <= block:
                self.learned[key], self.priors[key] = rv.name, rv.owner.op.recipe.prior
        self.vars = [model.rvs_to_values[rv] for rv in [*owned, *map(hypers.get, self.learned)]]
        self.reader = Reader(model, {k: v for k, v in hypers.items() if k not in self.learned})
        self.domains = domains
        self.rng = np.random.default_rng()
        self.log_warnings = True
        self.sweeps = 1
        self.setup_chain(self.rng, 0, 0)

    def observed(self, model: Any) -> list[Any]:
        """Return the observed variables whose density this step accounts for."""
        return []

    def configure(self, sweeps: int | None = None, thin: int = 1) -> None:
        """Set how many times each move runs between two stored draws."""
        chosen = self.sweeps if sweeps is None else check_count("sweeps", sweeps)
        self.sweeps = chosen * check_count("thin", thin)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Begin a chain."""
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        self.n_tune, self.n_draws, self.iteration, self.n_capped = tune, draws, 0, 0

    def read_hypers(self, point: Point) -> dict[str, np.ndarray]:
        """Return the hyperparameters that may have changed since this step last ran."""
        values = self.reader(point)
        for key, value in values.items():
            if not np.all(self.domains[key].contains(value)):
                raise ValueError(
                    f"{key} must be {self.domains[key].description}, but its prior gave {value}."
                )
        values |= {key: point[name] for key, name in self.learned.items()}
        return values | self.reader.constants if self.iteration == 0 else values

    def update(self, point: Point) -> tuple[Point, bool]:
        """Return new values of this step's variables, and whether they reach the cap."""
        raise NotImplementedError

    def closing_message(self) -> str | None:
        """Return what the user should be told at the end of a chain."""
        return None

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Make one draw."""
        values, capped = self.update(point)
        self.iteration += 1
        self.n_capped += capped and not self.tune
        warning = None
        if self.log_warnings and self.iteration == self.n_tune + self.n_draws:
            message = self.closing_message()
            warning = message and SamplerWarning(WarningType.BAD_PARAMS, message, "warn")
        return point | values, [{"warning": warning}]
