"""The topic model's sampler: words, pairs of topics, tables, split-merge and hyperparameters."""

from collections.abc import Iterator

import numpy as np

from bnp_models._jit import Job, job
from bnp_models.models.topics.bags import as_mixture
from bnp_models.models.topics.likeness import merge_twins
from bnp_models.models.topics.ridge import slide_pair
from bnp_models.models.topics.start import first_labels
from bnp_models.models.topics.tables import Tables, list_tables, redraw_tables
from bnp_models.models.topics.words import draw_smoothing, new_topics, recount, redraw_words
from bnp_models.moves.blocks import BLOCKS
from bnp_models.moves.hyperpriors import encode
from bnp_models.moves.partitions.franchise import CONCENTRATIONS, Franchise
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.partitions.state import CLUSTERS
from bnp_models.moves.partitions.urn import URN, Urn
from bnp_models.moves.sampler import Priors, Sampler, Schedule, Values

SWEEPS_PER_SEATING, SWEEPS_PER_TABLE_MOVE = 2, 10
PROPOSALS = 50  # To split or merge, with each move of the tables.
HELD_SWEEPS = 20  # Until topics take shape, the hyperparameters would follow the start's flat ones.


class TopicSampler(Sampler):
    """Its data is "words", and its state is each word's topic "z" and its table in "tables"."""

    sweeps = 10

    def __init__(
        self, documents: np.ndarray, n_terms: int, slots: int, data: Values, priors: Priors
    ) -> None:
        super().__init__(["split_merge", "ridge"])
        self.documents, self.n_terms, self.slots = documents, n_terms, slots
        self.schedule = Schedule(share=0.6, least_tune=min(50, len(documents) // 20))
        self.encoded = {key: encode(prior)[0] for key, prior in priors.items()}
        self.franchise = Franchise(documents, slots)
        self.hypers = dict.fromkeys([*CONCENTRATIONS, "smoothing"], 1.0)
        self.read(data)

    def kernels(self) -> list[Job]:
        rng, topics, counts = self.rng, self.topics, self.franchise.served
        return [
            job(slide_pair, rng, topics, counts, self.franchise.shares, 1.0, counts),
            job(split_merge, rng, BLOCKS, CLUSTERS, URN, PROPOSALS, counts),
            job(redraw_tables, rng, topics, Tables(counts, counts, counts), counts, 1.0, 1.0),
            job(redraw_words, rng, topics, counts, self.franchise.shares, 1.0, 1.0),
        ]

    def read(self, data: Values) -> None:
        words = data["words"]
        if not np.all((words >= 0) & (words < self.n_terms) & (words % 1 == 0)):
            raise ValueError(f"The observed words must hold terms from 0 to {self.n_terms - 1}.")
        self.topics = new_topics(words, self.n_terms, self.slots)

    def _take(self, z: np.ndarray, tables: np.ndarray) -> None:
        """Put the topics in the lowest slots, since the moves' time grows with the highest."""
        self.topics.z[:] = (np.cumsum(np.bincount(z) > 0) - 1)[z]
        recount(self.topics)
        self.franchise.load(tables, self.topics.z)

    def load(self, values: Values) -> None:
        self.hypers |= {key: float(values[key]) for key in self.hypers if key in values}
        self._take(values["z"], values["tables"])

    def start(self, values: Values) -> None:
        """Keep the user's labels, or else deal whole documents out among some topics."""
        z = values["z"]
        if z.min() < 0 or z.max() >= self.slots:
            raise ValueError(f"The given labels do not fit in max_topics={self.slots} slots.")
        if np.all(z == self.slots - 1):  # The default.
            z = first_labels(self.rng, self.documents, self.topics.words, 0.7 * self.slots)
        self.load(values | {"z": z, "tables": np.arange(len(z))})

    def _move_words(self, n_sweeps: int) -> None:
        """Move the words given the top-level weights, and then draw their tables."""
        rng, franchise, topics, hypers = self.rng, self.franchise, self.topics, self.hypers
        top, smoothing = hypers["concentration"], hypers["smoothing"]
        franchise.draw_shares(rng, top, hypers["group_concentration"])
        for _ in range(n_sweeps):
            redraw_words(rng, topics, franchise.group_sizes, franchise.shares, top, smoothing)
        slide_pair(rng, topics, franchise.group_sizes, franchise.shares, smoothing, self.tally[1])
        franchise.seat(rng, topics.z)

    def _learn(self) -> None:
        """Draw the hyperparameters given the tables."""
        rng, topics, hypers = self.rng, self.topics, self.hypers
        hypers |= self.franchise.learn(rng, hypers, self.encoded)
        if "smoothing" in self.encoded:
            prior, repeats = self.encoded["smoothing"], np.bincount(topics.n_kv)
            hypers["smoothing"] = draw_smoothing(rng, hypers["smoothing"], prior, topics, repeats)

    def _move_tables(self) -> None:
        """Move whole tables, with the top-level weights integrated out."""
        rng, franchise, topics = self.rng, self.franchise, self.topics
        top, smoothing = self.hypers["concentration"], self.hypers["smoothing"]
        tables = list_tables(topics, franchise.tables, franchise.served.sum())
        redraw_tables(rng, topics, tables, franchise.served, top, smoothing)
        urn = Urn(0.0, np.full(self.slots + 1, top))
        split_merge(rng, *as_mixture(topics, tables, smoothing), urn, PROPOSALS, self.tally[0])
        self._take(tables.z[franchise.tables], franchise.tables)

    def _turns(self) -> Iterator[tuple[int, bool]]:
        """Move the words. After each turn, yield the sweeps so far and whether tables are due."""
        for made in range(0, self.sweeps, SWEEPS_PER_SEATING):
            now = min(made + SWEEPS_PER_SEATING, self.sweeps)
            self._move_words(now - made)
            yield now, now % SWEEPS_PER_TABLE_MOVE == 0 or now == self.sweeps

    def sweep(self) -> None:
        for _, tables_due in self._turns():
            self._learn()
            if tables_due:
                self._move_tables()

    def search(self, progress: float) -> None:
        held = min(HELD_SWEEPS, self.tune * self.sweeps // 4) - self.done * self.sweeps
        for now, tables_due in self._turns():
            if now > held:
                self._learn()
                if tables_due:
                    self._move_tables()
                    self._take(merge_twins(self.topics), self.franchise.tables)

    def values(self, like: Values) -> Values:
        hypers = {key: np.array(value) for key, value in self.hypers.items()}
        return hypers | {"z": self.topics.z.copy(), "tables": self.franchise.tables.copy()}

    def full_cap(self) -> int:
        return int(self.slots < len(self.documents) and self.topics.sizes.all())
