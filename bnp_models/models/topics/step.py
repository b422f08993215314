"""The step for the topic model, and its list of moves."""

import math

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.block import BlockStep, Point
from bnp_models.bridge.graph import observed_values, require_private
from bnp_models.compiling import YES
from bnp_models.families.hyperpriors import encode
from bnp_models.inputs.arguments import POSITIVE
from bnp_models.models.topics.bags import as_mixture
from bnp_models.models.topics.likeness import merge_twins
from bnp_models.models.topics.tables import list_tables, redraw_tables
from bnp_models.models.topics.variables import SMOOTHING
from bnp_models.models.topics.words import draw_smoothing, new_topics, recount, redraw_words
from bnp_models.moves.partitions.franchise import Franchise
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.urn import Urn
from bnp_models.priors.hdp import read_franchise

USUAL_SWEEPS = 10
SWEEPS_PER_SEATING, SWEEPS_PER_TABLE_MOVE = 2, 10
PROPOSALS = 50  # To split or merge, with each move of the tables.
STARTING_TOPICS = 0.6, 1.3  # Times the root of the number of words, or the terms if they are fewer.
HELD_SWEEPS = 20  # Until topics take shape, the hyperparameters would follow the start's flat ones.
SEARCH_SHARE = 0.6  # Of tuning.
LEAST_TUNE = 50


class TopicStep(BlockStep):
    """Words, tables, split-merge and hyperparameters."""

    def __init__(
        self, model: pm.Model, offered: set[TensorVariable], words: TensorVariable
    ) -> None:
        inputs = words.owner.op.named(words.owner.inputs)
        z, self._words_name, self.n_terms = inputs["z"], words.name, words.owner.op.recipe.n_terms
        tables, self.documents, hypers = read_franchise(model, offered, z)
        require_private(model, [z, tables], [z, words])
        domains = dict.fromkeys(hypers, POSITIVE) | {"smoothing": SMOOTHING}
        hypers["smoothing"] = inputs["smoothing"]
        super().__init__(model, offered, [z, tables], hypers, domains)
        self.op, self.z_name, self.tables_name = z.owner.op, z.name, tables.name
        self.caps = [("max_topics", self.op.slots)] * (self.op.slots < self.op.n)
        self.encoded = {key: encode(prior)[0] for key, prior in self.priors.items()}
        self.franchise = Franchise(self.documents, self.op.slots)
        self.hypers, self.sweeps = dict.fromkeys(hypers, 1.0), USUAL_SWEEPS
        self.count_moves(z, ["split_merge"])
        self.read_data(model)
        self._take(self.topics.z, self.franchise.tables)
        self._sweep(1, learns=True)  # Compile now, or every worker would do it alone.
        self._move_tables()

    def observed(self, model: pm.Model) -> list[TensorVariable]:
        return [model[self._words_name]]

    def read_data(self, model: pm.Model) -> None:
        words = observed_values(model, model[self._words_name])
        if not np.all((words >= 0) & (words < self.n_terms) & (words % 1 == 0)):
            raise ValueError(f"{self._words_name!r} must hold terms from 0 to {self.n_terms - 1}.")
        self.topics = new_topics(words, self.n_terms, self.op.slots)

    def _take(self, z: np.ndarray, tables: np.ndarray) -> None:
        """Put the topics in the lowest slots, since the moves' time grows with the highest."""
        self.topics.z[:] = (np.cumsum(np.bincount(z) > 0) - 1)[z]
        recount(self.topics)
        self.franchise.load(tables, self.topics.z)

    def _sweep(self, n_sweeps: int, learns: bool) -> None:
        """Move the words given the top-level weights, and the hyperparameters given the tables."""
        rng, franchise, topics, hypers = self.rng, self.franchise, self.topics, self.hypers
        top, smoothing = hypers["concentration"], hypers["smoothing"]
        franchise.draw_shares(rng, top, hypers["group_concentration"])
        for _ in range(n_sweeps):
            redraw_words(rng, topics, franchise.group_sizes, franchise.shares, top, smoothing)
        franchise.seat(rng, topics.z)
        if learns:
            hypers |= franchise.learn(rng, hypers, self.encoded)
            if "smoothing" in self.encoded:
                prior, repeats = self.encoded["smoothing"], np.bincount(topics.n_kv)
                hypers["smoothing"] = draw_smoothing(rng, smoothing, prior, topics, repeats)

    def _move_tables(self) -> None:
        """Move whole tables, with the top-level weights integrated out."""
        rng, franchise, topics = self.rng, self.franchise, self.topics
        top, smoothing = self.hypers["concentration"], self.hypers["smoothing"]
        tables = list_tables(topics, franchise.tables, franchise.served.sum())
        redraw_tables(rng, topics, tables, franchise.served, top, smoothing)
        urn = Urn(0.0, np.full(self.op.slots + 1, top))
        split_merge(rng, *as_mixture(topics, tables, smoothing), urn, PROPOSALS, self.tally[0], YES)
        self._take(tables.z[franchise.tables], franchise.tables)

    def _start(self, z: np.ndarray) -> np.ndarray:
        """Return the user's labels, or else deal whole documents out among some topics."""
        if z.min() < 0 or z.max() >= self.op.slots:
            raise ValueError(f"The given labels do not fit in max_topics={self.op.slots} slots.")
        if not np.array_equal(z, self.op.start()):
            return z
        wanted = self.rng.uniform(*STARTING_TOPICS) * min(math.sqrt(len(z)), len(self.topics.first))
        n_topics = math.ceil(min(wanted, 0.7 * self.op.slots))
        return (self.rng.permutation(self.documents.max() + 1) % n_topics)[self.documents]

    def update(self, point: Point) -> tuple[Point, int]:
        self.hypers |= {key: float(value) for key, value in self.read_hypers(point).items()}
        z, tables = point[self.z_name], point[self.tables_name]
        if self.iteration == 0 and not self.resuming:
            z, tables = self._start(z), np.arange(len(z))
        self._take(z, tables)
        before, tuning = self.iteration * self.sweeps, self.n_tune * self.sweeps
        for made in range(0, self.sweeps, SWEEPS_PER_SEATING):
            now = min(made + SWEEPS_PER_SEATING, self.sweeps)
            settled = before + now > min(HELD_SWEEPS, tuning // 4)
            self._sweep(now - made, settled)
            if settled and (now % SWEEPS_PER_TABLE_MOVE == 0 or now == self.sweeps):
                self._move_tables()
                if before + now < SEARCH_SHARE * tuning:
                    self._take(merge_twins(self.topics), self.franchise.tables)
        values = {name: np.array(self.hypers[key]) for key, name in self.learned.items()}
        values[self.z_name] = self.topics.z.astype(self.op.dtype)
        values[self.tables_name] = self.franchise.tables.astype(point[self.tables_name].dtype)
        return values, int(bool(self.caps) and self.topics.sizes.all())

    def least_tune(self) -> int:
        return min(LEAST_TUNE, self.op.n // 20)
