"""What the samplers of feature matrices share: the prior, the labels and the caps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from bnp_models.moves.features.process import Process
from bnp_models.moves.features.state import count_effects, new_structure, set_matrix
from bnp_models.moves.hyperpriors import ENCODED, encode
from bnp_models.moves.sampler import Priors, Sampler, Values


class FeaturePrior(Protocol):
    """What a sampler needs of a prior over features. ``priors/features.py`` explains each part."""

    n: int
    slots: int
    size: float
    most_effects: int
    n_blank: int
    many_valued: bool
    process_at: Callable[..., Process]

    @property
    def domains(self) -> Mapping[str, object]: ...
    def cap_reached(self, n_values: np.ndarray) -> int: ...


class FeatureSampler(Sampler):
    """A sampler of the labels "z", and of the hyperparameters that have `priors`."""

    hyper_order: tuple[str, ...] = ()  # In which the kernel takes and returns them.

    def __init__(self, prior: FeaturePrior, priors: Priors, moves: Sequence[str] = ()) -> None:
        super().__init__(moves)
        self.prior, self.priors = prior, priors
        self.structure = new_structure(prior.n, prior.slots, prior.n_blank)
        self.hypers = dict.fromkeys([*prior.domains, *self.hyper_order], 1.0)
        self.which = np.flatnonzero([key in priors for key in self.hyper_order])
        self.encoded = np.zeros(len(self.hyper_order), ENCODED)
        for h in self.which:
            self.encoded[h] = encode(priors[self.hyper_order[h]])[0]
        self._returned = np.empty(0)

    @property
    def process(self) -> Process:
        """The prior, at the current hyperparameters."""
        return self.prior.process_at(**{key: self.hypers[key] for key in self.prior.domains})

    @property
    def n_effects(self) -> int:
        """The number of tables, or of an IBP's features."""
        return count_effects(self.structure.n_values, self.prior.n_blank)

    def load(self, values: Values) -> None:
        self.hypers |= {key: float(values[key]) for key in self.hypers if key in values}
        z = values["z"]
        if self.done and np.array_equal(z, self._returned):
            return
        starting = f"The starting value of {self.name('z')}"
        if z.min() < 0 or (z.max() > 1 and not self.prior.many_valued):
            possible = "whole numbers from 0" if self.prior.many_valued else "0 or 1"
            raise ValueError(f"{starting} has impossible labels; they are {possible}.")
        set_matrix(self.structure, z)
        if self.n_effects > self.prior.most_effects:
            raise ValueError(f"{starting} has more than max_values tables.")

    def adopt(self, drawn: np.ndarray) -> None:
        """Take the learned hyperparameters from what a kernel returned."""
        self.hypers |= {self.hyper_order[h]: float(drawn[h]) for h in self.which}

    def values(self, like: Values) -> Values:
        self._returned = self.structure.z.T.astype(like["z"].dtype, order="C")
        return {key: np.array(value) for key, value in self.hypers.items()} | {"z": self._returned}

    def full_cap(self) -> int:
        return self.prior.cap_reached(self.structure.n_values)
