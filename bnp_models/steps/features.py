"""The Gibbs step for an IBP or a sparse product with nothing below it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bnp_models.families.hyperpriors import encode, typical
from bnp_models.inputs.arguments import DISCOUNT, POSITIVE
from bnp_models.kernels.features.rows import Moves, sweep_rows
from bnp_models.kernels.features.state import (
    Process,
    Scales,
    count_effects,
    new_structure,
    no_data,
    set_matrix,
)
from bnp_models.steps.block import BlockStep, Point
from bnp_models.steps.graph import require_private


class FeatureStep(BlockStep):
    """What the steps for feature matrices share: the prior, the labels and the caps."""

    hyper_order: tuple[str, ...] = ()  # In which the kernel takes and returns them.

    def __init__(
        self, model: Any, offered: set[Any], z: Any, owned: list[Any], scales: Mapping[str, Any]
    ) -> None:
        self.op, self.z_name = z.owner.op, z.name
        if z.ndim != 2:
            raise ValueError(f"The Gibbs step takes one matrix, but {z.name!r} is a batch of them.")
        self.shape_name = "discount" if self.op.sparse else "theta"
        hypers = dict(zip(("gamma", self.shape_name), z.owner.inputs[2:], strict=True)) | {**scales}
        domains = dict.fromkeys(hypers, POSITIVE) | {"discount": DISCOUNT}
        super().__init__(model, offered, [z, *owned], hypers, domains)
        self.caps = [("max_features", self.op.slots), ("max_values", self.op.most_effects)]
        self.structure = new_structure(self.op.n, self.op.slots)
        # Until a point is loaded, these serve only to compile, and must be possible values.
        self.hypers = dict.fromkeys(hypers, 0.5)
        self.hypers |= {key: float(typical(prior)) for key, prior in self.priors.items()}
        self.which = np.flatnonzero([key in self.priors for key in self.hyper_order])
        self.encoded = np.zeros((len(self.hyper_order), 3))
        for h in self.which:
            self.encoded[h] = encode(self.priors[self.hyper_order[h]])
        self._returned = np.empty(0)

    @property
    def process(self) -> Process:
        """The prior, at the current hyperparameters."""
        op, hypers = self.op, self.hypers
        return Process(
            op.sparse, hypers["gamma"], hypers[self.shape_name], op.size, op.most_effects
        )

    def load(self, point: Point) -> None:
        """Read the hyperparameters and the labels."""
        self.hypers |= {key: float(value) for key, value in self.read_hypers(point).items()}
        z = point[self.z_name]
        if self.iteration and np.array_equal(z, self._returned):
            return
        if z.min() < 0 or (z.max() > 1 and not self.op.sparse):
            possible = "whole numbers from 0" if self.op.sparse else "0 or 1"
            raise ValueError(
                f"The starting value of {self.z_name!r} has impossible labels; they are {possible}."
            )
        set_matrix(self.structure, z, self.op.sparse)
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
        values = {name: np.array(self.hypers[key]) for key, name in self.learned.items()}
        return values | {self.z_name: self._returned}

    @property
    def n_effects(self) -> int:
        """The number of tables, or of an IBP's features."""
        return count_effects(self.structure.n_values, self.op.sparse)

    @property
    def cap_reached(self) -> int:
        """Which of `caps` is full, from 1."""
        op = self.op
        if op.slots < op.size and self.structure.n_values.all():
            return 1
        return 2 * (op.sparse and op.n * op.slots > op.most_effects <= self.n_effects + 1)


class FeaturePriorStep(FeatureStep):
    """The row updates of the linear-Gaussian models, run on data with no columns."""

    def __init__(self, model: Any, offered: set[Any], z: Any) -> None:
        require_private(model, [z], [])
        super().__init__(model, offered, z, [], {})
        self.describe_labels(model, z)
        self.data = no_data(self.op.n)
        self.sweeps = 4
        self._sweep()  # Compile now, or every worker would do it alone.

    def _sweep(self) -> None:
        moves = Moves(pair_share=0.0)
        sweep_rows(self.rng, self.data, self.structure, self.process, Scales(1.0, 1.0), moves)

    def update(self, point: Point) -> tuple[Point, int]:
        self.load(point)
        for _ in range(self.sweeps):
            self._sweep()
        order = self.rng.permutation(self.op.slots)
        for array in self.structure:
            array[:] = array[order]
        return self.labels_and_hypers(), self.cap_reached
