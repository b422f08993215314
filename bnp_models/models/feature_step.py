"""What the steps for features share."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import BlockStep, Point
from bnp_models.families.hyperpriors import ENCODED, encode, typical
from bnp_models.inputs.arguments import POSITIVE
from bnp_models.moves.features.process import Process
from bnp_models.moves.features.state import count_effects, new_structure, set_matrix


class FeatureStep(BlockStep):
    """What the steps for feature matrices share: the prior, the labels and the caps."""

    hyper_order: tuple[str, ...] = ()  # In which the kernel takes and returns them.
    metropolis: tuple[str, ...] = ()  # The moves that have an acceptance rate.

    def __init__(
        self,
        model: pm.Model,
        offered: set[TensorVariable],
        z: TensorVariable,
        owned: list[TensorVariable],
        scales: Mapping[str, TensorVariable],
    ) -> None:
        self.op, self.z_name = z.owner.op, z.name
        if z.ndim != 2:
            raise ValueError(f"The Gibbs step takes one matrix, but {z.name!r} is a batch of them.")
        hypers = self.op.named(z.owner.inputs) | {**scales}
        domains = dict.fromkeys(scales, POSITIVE) | self.op.domains
        super().__init__(model, offered, [z, *owned], hypers, domains)
        self.count_moves(z, self.metropolis)
        self.caps = self.op.caps
        self.structure = new_structure(self.op.n, self.op.slots, self.op.n_blank)
        # Until a point is loaded, these serve only to compile, and must be possible values.
        self.hypers = dict.fromkeys(hypers, 0.5)
        self.arrays: dict[str, np.ndarray] = {}  # The hyperparameters that are not one number.
        self._take({key: np.asarray(typical(prior)) for key, prior in self.priors.items()})
        self.which = np.flatnonzero([key in self.priors for key in self.hyper_order])
        self.encoded = np.zeros(len(self.hyper_order), ENCODED)
        for h in self.which:
            self.encoded[h] = encode(self.priors[self.hyper_order[h]])[0]
        self._returned = np.empty(0)

    @property
    def process(self) -> Process:
        """The prior, at the current hyperparameters."""
        return self.op.process_at(**{key: self.hypers[key] for key in self.op.domains})

    def _take(self, values: Mapping[str, np.ndarray]) -> None:
        for key, value in values.items():
            if np.ndim(value):
                self.arrays[key] = value
            else:
                self.hypers[key] = float(value)

    def load(self, point: Point) -> None:
        """Read the hyperparameters and the labels."""
        self._take(self.read_hypers(point))
        z = point[self.z_name]
        if self.iteration and np.array_equal(z, self._returned):
            return
        if z.min() < 0 or (z.max() > 1 and not self.op.many_valued):
            possible = "whole numbers from 0" if self.op.many_valued else "0 or 1"
            raise ValueError(
                f"The starting value of {self.z_name!r} has impossible labels; they are {possible}."
            )
        set_matrix(self.structure, z)
        if self.n_effects > self.op.most_effects:
            raise ValueError(
                f"The starting value of {self.z_name!r} has more than max_values tables."
            )

    def adopt(self, drawn: np.ndarray) -> None:
        """Take the learned hyperparameters from what a kernel returned."""
        self.hypers |= {self.hyper_order[h]: float(drawn[h]) for h in self.which}

    def labels_and_hypers(self) -> Point:
        """Return the labels and the learned hyperparameters as the model holds them."""
        self._returned = self.structure.z.T.astype(self.op.dtype, order="C")
        hypers = self.hypers | self.arrays
        values = {name: np.array(hypers[key]) for key, name in self.learned.items()}
        return values | {self.z_name: self._returned}

    @property
    def n_effects(self) -> int:
        """The number of tables, or of an IBP's features."""
        return count_effects(self.structure.n_values, self.op.n_blank)

    @property
    def cap_reached(self) -> int:
        """Which of `caps` is full, from 1."""
        return self.op.cap_reached(self.structure.n_values)
