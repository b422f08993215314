"""The hidden Markov model's sampler."""

from collections.abc import Sequence

import numpy as np

from bnp_models._jit import RNG, Job, Kernel, address_of, job
from bnp_models.families.latent import is_coarse, recover_cells
from bnp_models.families.learned import learned_kernels
from bnp_models.families.likelihood import Group
from bnp_models.models.hmm.chain import (
    HYPERS,
    Learning,
    count_steps,
    draw_top_level,
    new_chain,
)
from bnp_models.models.hmm.lags import cells as lagged
from bnp_models.models.hmm.lags.gaps import move_with_gaps
from bnp_models.models.hmm.latent_rows import move_with_cells
from bnp_models.models.hmm.search import regroup, stretches
from bnp_models.models.hmm.split_merge import split_merge
from bnp_models.models.hmm.sweep import MOVE, SEARCH, SPLIT_MERGE, Effort, sweep
from bnp_models.models.mixture.families_sampler import RESUMING_ROUNDS, FamiliesSampler
from bnp_models.models.mixture.sweep import SWEEPS_PER_SLOW_MOVE, settle
from bnp_models.moves.blocks import BLOCKS
from bnp_models.moves.hyperpriors import GammaPrior, encode
from bnp_models.moves.partitions.base_measure import LEARNED
from bnp_models.moves.partitions.latent_cells import REDRAW, redraw_cells
from bnp_models.moves.partitions.state import CLUSTERS, count_sizes, fill_missing, new_clusters
from bnp_models.moves.sampler import Priors, Schedule, Values
from bnp_models.processes.labels import by_first_appearance
from bnp_models.processes.sticky import in_order, top_weights

CELLS_PER_DRAW, MOST_SWEEPS = 8000, 4  # A short series gets several sweeps in a draw.
FEW_CELLS, TINY_SWEEPS = 150, 10  # A tiny one gets more, with every move in each.
ROWS_PER_PROPOSAL, MOST_PROPOSALS = 2000, 6  # And several proposals to split or merge.


class SequenceSampler(FamiliesSampler):
    """Its state is "z", "sticks" and the families' atoms. It keeps the rows in their sequences."""

    schedule = Schedule(share=0.5, most=100, usual_tune=500, most_thin=8)

    def __init__(
        self,
        sequences: np.ndarray,
        slots: int,
        groups: Sequence[Group],
        data: Values,
        priors: Priors,
    ) -> None:
        self.order, starts = in_order(sequences)
        super().__init__(groups, HYPERS, ["split_merge"], data, priors)
        likelihood, n_rows = self.likelihood, len(starts)
        self.chain, self.has_lags = new_chain(starts, slots), groups[-1].family.serial
        self.clusters = new_clusters(n_rows, slots, likelihood.n_stats, likelihood.n_atom)
        encoded = [encode(priors.get(key, GammaPrior(1, 1))) for key in HYPERS]
        self.learning = Learning(np.isin(HYPERS, list(priors)), np.concatenate(encoded))
        cells = n_rows * (2 + len(likelihood.raw))
        self.sweeps = min(max(CELLS_PER_DRAW // cells, 1), MOST_SWEEPS)
        self.period = SWEEPS_PER_SLOW_MOVE
        if cells <= FEW_CELLS:
            self.sweeps, self.period = TINY_SWEEPS, 1
        self.proposals = min(1 + ROWS_PER_PROPOSAL // n_rows, MOST_PROPOSALS)

    def read(self, data: Values) -> None:
        super().read({"table": data["table"][self.order]})
        cells, has_lags = self.likelihood.cells, self.groups[-1].family.serial
        self.redraw: Kernel | None = redraw_cells if cells.latent.any() else None
        self.move: Kernel | None = move_with_cells if is_coarse(cells) else None
        if has_lags:
            has_gaps = np.isnan(cells.raw_low[self.likelihood.warped]).any()
            self.redraw = lagged.redraw_cells if self.redraw or has_gaps else None
            self.move = move_with_gaps if has_gaps else None

    def kernels(self) -> list[Job]:
        given = self.chain, self.learning, LEARNED, (0, 0), Effort(0, 0, 0, 0, 0, 0), self.tally[0]
        own = (
            (split_merge, SPLIT_MERGE),
            (regroup, SEARCH),
            (self.redraw, REDRAW),
            (self.move, MOVE),
        )
        jobs = [Job(kernel, signature.args) for kernel, signature in own if kernel]
        jobs += learned_kernels(self.likelihood, self.base_priors) + self.likelihood.kernels()
        return [*jobs, job(sweep, RNG, BLOCKS, CLUSTERS, *given)]

    def _take_path(self, z: np.ndarray) -> None:
        self.chain.hypers[:] = [self.prior_hypers[key] for key in HYPERS]
        self.clusters.z[:] = z
        count_sizes(self.clusters)
        count_steps(self.chain, self.clusters.z)

    def start_cells(self, values: Values) -> None:
        super().start_cells(values)
        if self.has_lags:
            blocks, mean = self.likelihood.blocks, self.likelihood.get("real_mean", 1)
            x = blocks.x[blocks.layout[-1]["x_from"] :]
            lagged.start_cells(x, len(mean), self.chain.starts, mean)

    def start(self, values: Values) -> None:
        self.load_hypers(values)
        self.start_cells(values)
        z, slots = by_first_appearance(values["z"][self.order]), len(self.chain.b)
        if z.max() >= slots:
            raise ValueError(f"The given labels do not fit in max_clusters={slots} slots.")
        self._take_path(z if z.any() else stretches(self.rng, len(z), slots))
        self.chain.b[:] = self.clusters.sizes / len(z)
        draw_top_level(self.rng, self.chain, self.clusters.sizes, self.learning)
        settle(self.rng, self.likelihood.blocks, self.clusters)

    def load(self, values: Values) -> None:
        self.load_hypers(values)
        if self.done == 0:
            self.start_cells(values)
        self.likelihood.renew_cells()
        self._take_path(values["z"][self.order])
        lengths = values["sticks"] / self.chain.hypers[0] * (self.clusters.sizes > 0)
        self.chain.b[:], self.chain.log_rest[0] = top_weights(lengths), -lengths.sum()
        for key, index in self.likelihood.atom_index.items():
            self.clusters.atoms[:, index] = values[key]
        if self.done == 0:
            self._recover_cells()

    def _recover_cells(self) -> None:
        """Draw the weights, missing cells and latent values, which a result does not store."""
        given, cells = (self.rng, self.likelihood.blocks, self.clusters), self.likelihood.cells
        if self.redraw is not lagged.redraw_cells:
            return recover_cells(*given, cells, RESUMING_ROUNDS)
        start = cells._replace(raw_low=lagged.with_open_gaps(cells.raw_low, cells.raw_high))
        lagged.redraw_cells(*given, start)
        for _ in range(RESUMING_ROUNDS):
            fill_missing(*given)
            lagged.redraw_cells(*given, cells)

    def _run(self, turns: tuple[int, int], search: Kernel | None) -> None:
        own = (self.redraw, REDRAW), (self.move, MOVE), (search, SEARCH)
        moves = (address_of(kernel, signature) if kernel else 0 for kernel, signature in own)
        effort = Effort(address_of(split_merge, SPLIT_MERGE), self.proposals, self.period, *moves)
        state = self.likelihood.blocks, self.clusters, self.chain, self.learning, self.entries
        sweep(self.rng, *state, turns, effort, self.tally[0])
        self.prior_hypers.update(zip(HYPERS, self.chain.hypers.tolist(), strict=True))

    def sweep(self) -> None:
        # A draw of few sweeps makes the slow moves by chance, so that every draw is alike.
        first = int(self.rng.integers(SWEEPS_PER_SLOW_MOVE))
        self._run((first, first + self.sweeps), None)

    def search(self, progress: float) -> None:
        self._run((0, max(self.sweeps, SWEEPS_PER_SLOW_MOVE)), regroup)

    def values(self, like: Values) -> Values:
        clusters, chain = self.clusters, self.chain
        z, used = np.empty_like(clusters.z), by_first_appearance(clusters.z)
        z[self.order], slots = used, np.empty(used.max() + 1, int)
        slots[used] = clusters.z
        atoms, sticks = np.zeros_like(clusters.atoms), self.rng.standard_exponential(len(chain.b))
        atoms[: len(slots)], log_b = clusters.atoms[slots], np.log(chain.b[slots])
        log_left = np.logaddexp.accumulate([*chain.log_rest, *log_b[:0:-1]])[::-1]
        sticks[: len(slots)] = np.logaddexp(0, log_b - log_left) * chain.hypers[0]
        return self.parameters(atoms, like) | {"z": z, "sticks": sticks}

    def full_cap(self) -> int:
        return int(len(self.chain.b) < len(self.order) and self.clusters.sizes.all())
