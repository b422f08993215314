"""What the samplers share whose likelihood is a table of conjugate families."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from bnp_models._jit import Job
from bnp_models.families.latent import latent_kernels, latent_moves, recover_cells
from bnp_models.families.learned import learned_entries, learned_kernels
from bnp_models.families.likelihood import Group, Likelihood
from bnp_models.moves.partitions.base_measure import Learned
from bnp_models.moves.partitions.state import Clusters, count_sizes
from bnp_models.moves.partitions.urn import Urn
from bnp_models.moves.sampler import Priors, Sampler, Values

RESUMING_ROUNDS = 50


class Layer(Protocol):
    """What stands between a table and the cells that are clustered: covariates, or factors."""

    groups: Sequence[Group]  # Of the table that `read` returns.
    waits_for_search: bool
    is_slow: bool  # Whether one update is enough for all the sweeps of a draw.

    def read(self, data: Values) -> np.ndarray: ...
    def start(self, rng: np.random.Generator, values: Values, likelihood: Likelihood) -> None: ...
    def resume(
        self, rng: np.random.Generator, values: Values, likelihood: Likelihood, clusters: Clusters
    ) -> None: ...
    def update(
        self, rng: np.random.Generator, likelihood: Likelihood, clusters: Clusters, urn: Urn | None
    ) -> None: ...
    def values(self) -> Values: ...


type MakeLayer = Callable[[Sequence[Group], Priors], Layer]


class FamiliesSampler(Sampler):
    """A sampler of some labels, the atoms below them, and the base measure's defaults.

    Its data is "table", and `parameters` names those of the prior over the labels.
    """

    def __init__(
        self,
        groups: Sequence[Group],
        parameters: Iterable[str],
        moves: Sequence[str],
        data: Values,
        priors: Priors,
        layer: MakeLayer | None = None,
    ) -> None:
        super().__init__(moves)
        self.layer = layer(groups, priors) if layer else None
        self.groups, self.priors = self.layer.groups if self.layer else groups, priors
        self.prior_hypers: dict[str, float | np.ndarray] = dict.fromkeys(parameters, 0.5)
        self.read(data)
        self.base_priors = {k: v for k, v in priors.items() if k in self.likelihood.hyper_index}

    def kernels(self) -> list[Job]:
        learned = learned_kernels(self.likelihood, self.base_priors)
        return latent_kernels(self.likelihood.cells) + learned + self.likelihood.kernels()

    def read(self, data: Values) -> None:
        self.likelihood = Likelihood(
            self.groups, self.layer.read(data) if self.layer else data["table"]
        )
        self._entries: Learned | None = None
        self._latent_moves: tuple[int, int] | None = None

    @property
    def entries(self) -> Learned:
        """The base measure's hyperparameters that this sampler updates."""
        if self._entries is None:
            self._entries = learned_entries(self.likelihood, self.base_priors)
        return self._entries

    @property
    def latent_moves(self) -> tuple[int, int]:
        """The addresses of the two moves of latent cells, with 0 for one that is not needed."""
        self._latent_moves = self._latent_moves or latent_moves(self.likelihood.cells)
        return self._latent_moves

    def __getstate__(self) -> dict[str, object]:
        # Addresses mean nothing in another process.
        return self.__dict__ | {"_entries": None, "_latent_moves": None}

    def load_hypers(self, values: Values) -> bool:
        """Take every hyperparameter. Tell whether the prior over labels may have changed."""
        base = values.keys() & self.likelihood.hyper_index
        if given := base - self.priors.keys():
            for group in self.groups:
                names = {h: group.hyper_name(h) for h in group.family.hypers()}
                theirs = {h: values[name] for h, name in names.items() if name in given}
                group.family.check(theirs, len(group.columns))
        for key in base:
            self.likelihood.set(key, values[key])
        changed = self.done == 0
        for key in values.keys() & self.prior_hypers:
            value = values[key]
            now = value.astype(float) if value.ndim else float(value)
            changed |= bool(value.ndim or now != self.prior_hypers[key])
            self.prior_hypers[key] = now
        return changed

    def start_cells(self, values: Values) -> None:
        """Give a new chain its first cells."""
        self.likelihood.reset()
        self.likelihood.renew_cells()
        if self.layer:
            self.layer.start(self.rng, values, self.likelihood)
            self._entries = None  # They hold the cells' arrays, and the shifts may be new.

    def load_clusters(self, values: Values, clusters: Clusters) -> None:
        """Take a mixture's labels and atoms. A chain that resumes must draw its latent values."""
        if self.done == 0:
            self.likelihood.reset()
        self.likelihood.renew_cells()
        clusters.z[:] = values["z"]
        for key, index in self.likelihood.atom_index.items():
            clusters.atoms[:, index] = values[key]
        if self.done == 0:
            count_sizes(clusters)
            likelihood = self.likelihood
            if self.layer:
                self.layer.resume(self.rng, values, likelihood, clusters)
                self._entries = None
            recover_cells(self.rng, likelihood.blocks, clusters, likelihood.cells, RESUMING_ROUNDS)

    def parameters(self, atoms: np.ndarray, like: Values) -> Values:
        """Return `atoms` by name, and the learned hyperparameters."""
        likelihood = self.likelihood
        likelihood.note_cells()
        values = {key: atoms.take(index, axis=1) for key, index in likelihood.atom_index.items()}
        values |= {key: likelihood.get(key, like[key].ndim) for key in self.base_priors}
        values |= self.layer.values() if self.layer else {}
        return values | {key: np.asarray(value) for key, value in self.prior_hypers.items()}
