"""What every Gibbs step does alike: PyMC's step contract, hyperparameters, and the cap."""

import math
from collections.abc import Container, Mapping, Sequence

import numpy as np
import pymc as pm
from pymc import Model
from pymc.stats.convergence import SamplerWarning, WarningType
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models.bridge.graph import Reader, children
from bnp_models.bridge.learned import LearnedRV
from bnp_models.bridge.pymc_internals import PlainStep
from bnp_models.bridge.structure import StructureRV
from bnp_models.bridge.workers import end_with_parent
from bnp_models.errors import CapWarning, ConvergenceWarning
from bnp_models.families.hyperpriors import Hyperprior
from bnp_models.inputs.arguments import Domain, check_choice, check_count
from bnp_models.inputs.format import ACCEPTANCE_STATISTIC, ROWS_STATISTIC, SPARSE_STATISTIC
from bnp_models.moves.tally import new_tally

Point = dict[str, np.ndarray]
TRIAL_DRAWS, MOST_FULL = 40, 10  # A run stops if more of its first draws fill a default cap.


class BlockStep(PlainStep):
    """A step that owns some discrete structure and the parameters that it integrates out.

    All of a chain's state is in the point, so one instance can run chain after chain.
    """

    name = "bnp"
    has_fast_start = fast_start = sweeps_given = False
    resuming = False  # Whether chains start from a posterior draw, which must then be kept whole.
    stops_at_caps = True  # Not where the data were drawn under the same caps.
    op: StructureRV  # Of the labels, if there are `caps`.
    caps: Sequence[tuple[str, int]] = ()  # The arguments that limit storage, with their values.

    def __init__(
        self,
        model: pm.Model,
        offered: set[TensorVariable],
        owned: list[TensorVariable],
        hypers: Mapping[str, TensorVariable],
        domains: Mapping[str, Domain],
    ) -> None:
        """Claim `owned`, and each of `hypers` with a default prior that only this block uses."""
        block = {*owned, *self.observed(model)}
        sources = {key: set(ancestors([v], blockers=model.basic_RVs)) for key, v in hypers.items()}
        self.learned: dict[str, str] = {}
        self.priors: dict[str, Hyperprior] = {}
        for key, rv in hypers.items():
            if tangled := sources[key].intersection(owned):
                raise ValueError(f"{key} depends on {tangled.pop().name!r}, which it must not.")
            ours = rv in offered and isinstance(rv.owner.op, LearnedRV)
            one_role = sum(rv in each for each in sources.values()) == 1
            if ours and one_role and set(children(model, rv)) <= block:
                self.learned[key], self.priors[key] = rv.name, rv.owner.op.recipe.prior
        self.vars = [model.rvs_to_values[rv] for rv in [*owned, *map(hypers.get, self.learned)]]
        self.reader = Reader(model, {k: v for k, v in hypers.items() if k not in self.learned})
        self.domains = domains
        self.stats: dict[str, bool | float] = {}  # Each draw records them as they then stand.
        self.declare("cap_reached", np.int8)
        self.declare("warning", SamplerWarning, None)
        self.count_moves(owned[0], ())
        self.rng = np.random.default_rng()
        self.log_warnings = True
        self.sweeps = self.thin = 1
        self.setup_chain(self.rng, 0, 0)

    def flag(self, name: str, value: bool = True) -> None:
        """Record a fact about the model in the statistics, which even ``pm.sample`` keeps."""
        self.stats[name] = value
        self.declare(name, bool)

    def count_moves(
        self, z: TensorVariable, moves: Sequence[str], unused: Container[str] = ()
    ) -> None:
        """Give each Metropolis move a line of `tally`, and a statistic for its acceptance rate."""
        self.tally = new_tally(len(moves))
        self._rates = {
            ACCEPTANCE_STATISTIC.format(z.name, m): at
            for at, m in enumerate(moves)
            if m not in unused
        }
        for name in self._rates:
            self.declare(name, np.float64)

    def describe_labels(self, model: Model, z: TensorVariable) -> None:
        """Record what the draws of hand-written labels do not show."""
        rows = model.named_vars_to_dims.get(z.name, [None])[0] or f"{z.name}_dim_0"
        self.flag(ROWS_STATISTIC.format(z.name, rows))
        if z.owner.op.many_valued:  # With two values, it would look like an IBP.
            self.flag(SPARSE_STATISTIC.format(z.name))

    def observed(self, model: pm.Model) -> list[TensorVariable]:
        """Return the observed variables whose density this step accounts for."""
        return []

    def read_data(self, model: pm.Model) -> None:
        """Take in the model's present data, without compiling."""

    def configure(self, sweeps: int | None = None, thin: int = 1, start: str = "default") -> None:
        """Set how many times each move runs between two stored draws, and where chains start."""
        self.fast_start = check_choice("start", start, ("default", "mad-bayes")) == "mad-bayes"
        if self.fast_start and not self.has_fast_start:
            raise ValueError(
                "start='mad-bayes' is for dp_mixture, mfm_mixture, hdp_mixture and "
                "ibp_linear_gaussian."
            )
        chosen = self.sweeps if sweeps is None else check_count("sweeps", sweeps)
        self.thin, self.sweeps_given = check_count("thin", thin), sweeps is not None
        self.sweeps = chosen * self.thin

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Begin a chain."""
        super().setup_chain(rng, tune, draws)
        end_with_parent()
        self.tune = tune > 0
        self.n_tune, self.n_draws, self.iteration = tune, draws, 0
        self._caps_reached: list[int] = []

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

    def update(self, point: Point) -> tuple[Point, int]:
        """Return new values of this step's variables, and which of `caps` is full, from 1."""
        raise NotImplementedError

    def least_tune(self) -> int:
        """Return the tuning that the step's search needs. Sweeps alone cover a handful of rows."""
        return 0

    def is_default_cap(self, code: int) -> bool:
        """Tell whether a "cap_reached" statistic names a cap that the user did not choose."""
        return code > 0 and self.caps[code - 1][0] in self.op.default_caps

    def _refuse_a_default_cap(self) -> None:
        """Stop a run whose answer would be a cap that nobody chose."""
        full = [code for code in self._caps_reached if self.is_default_cap(code)]
        if len(full) > MOST_FULL and self.stops_at_caps and not self.resuming:
            argument, cap = self.caps[full[-1] - 1]
            raise ValueError(
                f"The default cap {argument}={cap} is full, so it would become the answer. Pass a "
                f"larger {argument}. Only bnp.sample raises a default by itself: a factory's, if "
                "it has none of your variables below it and the draws stay under 4 GB."
            )

    def problems(self, tune: int, caps_reached: np.ndarray) -> list[Warning]:
        """Return what the user should be told of a run with this "cap_reached" statistic."""
        found: list[Warning] = [
            CapWarning(
                f"The cap {argument}={cap} was reached in {100 * share:.3g}% of the draws, so the "
                f"posterior is cut off there. Raise {argument}."
            )
            for code, (argument, cap) in enumerate(self.caps, start=1)
            if (share := np.mean(caps_reached == code))
        ]
        if tune < (needed := math.ceil(self.least_tune() / self.thin)) and not self.resuming:
            message = (
                f"With tune={tune} the search for the structure was cut short, and chains may be "
                "stuck far from the answer unless you started them there. "
                f"Use tune={needed} or more."
            )
            found.append(ConvergenceWarning(message))
        return found

    def step(self, point: Point) -> tuple[Point, list[dict[str, object]]]:
        """Make one draw."""
        self.tally.fill(0)
        values, cap = self.update(point)
        stats: dict[str, object] = {"cap_reached": cap, **self.stats}
        lines = self.tally.tolist()
        for name, line in self._rates.items():
            proposed, accepted = lines[line]
            stats[name] = accepted / proposed if proposed else math.nan
        self.iteration += 1
        warning = None
        if not self.tune:
            self._caps_reached.append(cap)
            if len(self._caps_reached) == TRIAL_DRAWS:
                self._refuse_a_default_cap()
            if self.log_warnings and len(self._caps_reached) == self.n_draws:
                found = self.problems(self.n_tune, np.array(self._caps_reached))
                if text := " ".join(map(str, found)):
                    warning = SamplerWarning(WarningType.BAD_PARAMS, text, "warn")
        return point | values, [stats | {"warning": warning}]
