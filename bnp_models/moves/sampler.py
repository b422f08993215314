"""What every sampler provides. A sampler works on plain arrays, and knows nothing of PyMC.

A chain's state is a dictionary of `Values`, named by their roles: "z", "effects", "noise_sd". One
schedule runs every sampler. It takes a `start`, gives the first part of tuning to a `search`, which
need not be exact, and from then on makes only the exact `sweep`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bnp_models._jit import Job
from bnp_models.moves.hyperpriors import Hyperprior
from bnp_models.moves.tally import new_tally

type Values = dict[str, np.ndarray]
type Priors = Mapping[str, Hyperprior]  # Of the hyperparameters that a sampler learns.

USUAL_TUNE = 1000


class Schedule(NamedTuple):
    """How much of tuning goes to the search. The rest lets the chain forget it."""

    share: float = 0.0
    most: float = math.inf  # Draws. Tuning that is longer than usual raises it in proportion.
    least_tune: int = 0  # With less, the user is told that the search was cut short.
    usual_tune: int = USUAL_TUNE  # Of `bnp.sample`.
    most_thin: int = 4  # That its run may reach by itself.

    def search_draws(self, tune: int) -> float:
        """Return the length of the search."""
        return min(self.share * tune, self.most * max(tune / USUAL_TUNE, 1))


class Draws(NamedTuple):
    """Several draws, along the first axis of every array."""

    values: Values
    tally: np.ndarray
    full_cap: np.ndarray


class Sampler:
    """One chain at a time. Call `begin`, and then `draw` for each draw."""

    schedule = Schedule()
    has_fast_start = fast_start = False  # Whether chains can, and do, start from MAD-Bayes.
    sweeps = 1  # In a draw.
    sweeps_given = False
    # Whether a draw is so quick that the Python around it matters. Such a sampler is not loaded
    # with its own last draw, and may be copied to run in threads.
    is_quick = False
    thin = 1  # The factor that `sweeps` includes.

    def __init__(self, moves: Sequence[str] = ()) -> None:
        """`moves` names the Metropolis moves, each of which has a row in `tally`."""
        self.tally = new_tally(len(moves))
        self.names: Mapping[str, str] = {}  # Of the model's variables, by their roles.
        self.counted = {move: row for row, move in enumerate(moves)}
        self.rng, self.tune, self.done, self.resuming = np.random.default_rng(), 0, 0, False

    def begin(self, rng: np.random.Generator, tune: int, resuming: bool = False) -> None:
        """Begin a chain. If it is `resuming`, its first values are a posterior draw."""
        self.rng, self.tune, self.done, self.resuming = rng, tune, 0, resuming

    def draw(self, values: Values, is_last: bool = False) -> Values:
        """Make one draw. Hyperparameters that are not learned or changed are given only once."""
        if self.done == 0 and not self.resuming:
            self.start(values)
        elif not is_last:
            self.load(values)
        if self.done <= self.tune:
            self.adapt()
        if self.done < (length := self.schedule.search_draws(self.tune)):
            self.search(self.done / length)
        else:
            self.sweep()
        self.done += 1
        return self.values(values)

    def name(self, role: str) -> str:
        """Return what the user calls a variable, quoted for a message."""
        return repr(self.names.get(role, role))

    def kernels(self) -> list[Job]:
        """List the kernels that take long to compile, with the slowest at either end."""
        return []

    def read(self, data: Values) -> None:
        """Take in the data. Calibration calls this again with each simulated data set."""
        raise NotImplementedError

    def start(self, values: Values) -> None:
        """Take a chain's first values. A model may replace default ones by a better start."""
        self.load(values)

    def load(self, values: Values) -> None:
        """Take the present values, which other samplers may have changed."""
        raise NotImplementedError

    def adapt(self) -> None:
        """Choose how exact moves are made. The last call is just before the first kept draw."""

    def search(self, progress: float) -> None:
        """Look for the posterior's main mode, with `progress` from 0 to 1."""
        raise NotImplementedError

    def sweep(self) -> None:
        """Make every exact move `sweeps` times."""
        raise NotImplementedError

    def values(self, like: Values) -> Values:
        """Return a copy of the state and the learned hyperparameters, shaped `like` the last."""
        raise NotImplementedError

    def many(self, n: int, like: Values) -> Draws:
        """Make a quick sampler's next `n` draws, after its first kept one. Only this may follow."""
        raise NotImplementedError

    def signs_of_settling(self) -> np.ndarray:
        """Return numbers that labels do not affect, by which a quick sampler's tuning is judged."""
        raise NotImplementedError

    def full_cap(self) -> int:
        """Return which of the prior's caps is full, from 1, or else 0."""
        raise NotImplementedError
