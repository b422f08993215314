"""The moves between a wide table's cells and its scores. The mixture's own moves do the rest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models.families.likelihood import Group, Likelihood
from bnp_models.families.warps import Warp
from bnp_models.models.mixture.shear import Clustered, draw_shear
from bnp_models.models.mixture.shift_search import likeliest_effects
from bnp_models.models.mixture.wide import scores
from bnp_models.models.mixture.wide.basis import draw_basis
from bnp_models.models.mixture.wide.cells import in_chunks, read_cells, redraw_cells, start_cells
from bnp_models.models.mixture.wide.columns import (
    Regression,
    draw_columns,
    draw_loading_sd,
    move_bends,
)
from bnp_models.models.mixture.wide.pilot import pilot
from bnp_models.models.mixture.wide.scores import Bells, Evidence
from bnp_models.models.mixture.wide.weights import draw_weights, log_student
from bnp_models.moves.blocks import log_likelihood
from bnp_models.moves.draws import draw_posterior
from bnp_models.moves.hyperpriors import (
    LogNormalPrior,
    RootInverseGammaPrior,
    WishartPrior,
    encode,
    log_hyperprior,
    typical,
)
from bnp_models.moves.partitions.state import Clusters, count_sizes
from bnp_models.moves.partitions.urn import Urn, join, joining, leave
from bnp_models.moves.sampler import Priors, Values

FEWEST_BENDS, MOST_BENDS = 0.2, 3  # Proposals for a column, in an update.
BENT_CELLS = 40_000  # That an update can afford to bend.
BASIS_CHANCE = 0.3
LONE_SHEAR_CHANCE = 0.1  # With no covariates, it moves only the intercept.
MOST_QUICK = 10_000  # Cells. With more, one update costs as much as all the sweeps of a draw.
SPARSE = 0.25  # A row that lacks more of its cells has them summed out, or they would pin it.
SETTLING_ROUNDS = 10
WARP = [f"real_{name}" for name in Warp._fields]


class Wide(NamedTuple):
    """The priors that a wide model's factory fixed."""

    known_sd: np.ndarray  # Of the intercept and each covariate's effects, over a column's noise.
    noise: RootInverseGammaPrior
    loading: RootInverseGammaPrior
    warps: np.ndarray  # Each column's transform, with the bend at its usual value.


@compiled
def reseat(
    rng: np.random.Generator, clusters: Clusters, urn: Urn, used: np.ndarray, log_p: np.ndarray
) -> None:
    """Gibbs: move each row among the `used` slots, given rows by those of log likelihoods.

    A row that is alone stays.
    """
    z, sizes, weights = clusters.z, clusters.sizes, np.empty(len(used))
    for row in range(len(z)):
        if sizes[z[row]] > 1:
            leave(urn, sizes, row, z[row])
            for at, k in enumerate(used):
                weights[at] = joining(urn, sizes, row, k)
            z[row] = used[draw_posterior(rng, weights, log_p[row], len(used), False)]
            join(urn, sizes, row, z[row])


class FactorLayer:
    """Its state is the latent cells `y`, and the columns' coefficients, noise and transforms.

    The scores and the weights are the last cells of the `likelihood` that it is given.
    """

    # The search keeps the pilot's scores. Drawn ones would side with whatever clusters there are.
    waits_for_search = True

    def __init__(self, wide: Wide, groups: Sequence[Group], priors: Priors) -> None:
        *others, self.columns, own = groups
        self.wide, self.priors, self.size = wide, priors, len(own.columns)
        self.other_positions = [j for group in others for j in group.positions]
        self.is_slow = False
        self.groups: Sequence[Group] = renumbered([*others, own])

    def read(self, data: Values) -> np.ndarray:
        """Take in the data. Return the table that the mixture's moves see."""
        table, columns = data["table"], self.columns
        self.seen = read_cells(columns.columns, table, columns.positions)
        known = data.get("covariates", table[:, :0])
        self.design = np.vstack([np.ones(len(table)), (known - known.mean(0)).T])
        missing = self.seen.missing()
        self.is_slow = missing.size > MOST_QUICK
        self.redrawn = np.flatnonzero(self.seen.is_latent | missing.any(1))
        self.sparse = np.flatnonzero(missing.mean(0) > SPARSE)
        self.present = ~missing[:, self.sparse].T
        self.first_warps, sizes = self.wide.warps.copy(), (self.size, self.size)
        given = self.seen, self.first_warps, self.design, sizes, "real_bend" in self.priors
        self.first_scores = pilot(*given).scores
        return np.hstack([table[:, self.other_positions], self.first_scores.T])

    def _take(self, values: Values, warps: np.ndarray) -> None:
        self.warps, self.df, self.loading_sd = warps, float(values["real_df"]), values["loading_sd"]
        self.y = np.empty((len(warps), self.design.shape[1]))
        start_cells(self.seen, warps, self.y)

    def _given_warps(self, values: Values) -> np.ndarray:
        return np.column_stack([np.broadcast_to(values[key], len(self.wide.warps)) for key in WARP])

    def start(self, rng: np.random.Generator, values: Values, likelihood: Likelihood) -> None:
        """Begin at the pilot's scores, with columns that suit them."""
        warps = self._given_warps(values)
        if "real_bend" in self.priors:
            warps[:, 0] = self.first_warps[:, 0]
        self._take(values, warps)
        self.loading_sd = np.asarray(typical(self.wide.loading))
        own = self._own_cells(likelihood)
        own[:-1], own[-1] = self.first_scores, 1.0
        if len(known := self.design[1:]):
            own[:-1] -= likeliest_effects(rng, own[:-1].T, known.T).T @ known
        for _ in range(SETTLING_ROUNDS):
            self.move_columns(rng, own, 1.0)
            self.move_cells(rng, own)

    def resume(
        self, rng: np.random.Generator, values: Values, likelihood: Likelihood, clusters: Clusters
    ) -> None:
        """Begin at a posterior draw, and draw what it does not store."""
        self._take(values, self._given_warps(values))
        self.noise_sd, intercept = values["noise_sd"], values["intercept"] - self.warps[:, 3]
        effects = values.get("covariate_effects", np.empty((0, len(intercept))))
        self.coefficients = np.vstack([intercept, effects, values["loadings"]])
        for _ in range(5 * SETTLING_ROUNDS if len(self.redrawn) else 1):
            self.move_rows(rng, likelihood, clusters, None, False)
            self.move_cells(rng, self._own_cells(likelihood))

    def _own_cells(self, likelihood: Likelihood) -> np.ndarray:
        return likelihood.blocks.x[-self.size - 1 :]

    def update(
        self, rng: np.random.Generator, likelihood: Likelihood, clusters: Clusters, urn: Urn | None
    ) -> None:
        """Make every move, from current atoms. With no `urn` the labels stay."""
        own = self._own_cells(likelihood)
        self.move_rows(rng, likelihood, clusters, urn, "real_df" in self.priors)
        self.move_cells(rng, own)
        self.move_columns(rng, own, np.clip(BENT_CELLS / self.y.size, FEWEST_BENDS, MOST_BENDS))
        shared = self.priors.get("score_covariance")
        if isinstance(shared, WishartPrior) and rng.random() < BASIS_CHANCE:
            self.change_basis(rng, likelihood, clusters, shared)
        if len(self.design) > 1 or rng.random() < LONE_SHEAR_CHANCE:
            self.shear(rng, likelihood, clusters)

    def _bells(self, likelihood: Likelihood, atoms: np.ndarray) -> Bells:
        packed, location = (likelihood.atom_index[key] for key in self.groups[-1].family.atoms)
        return Bells.of(atoms[:, location], scores.unpacked(atoms[:, packed], self.size))

    def _evidence(self) -> Evidence:
        """Take drawn cells as seen, except in the sparse rows."""
        (y, design, noise), n = (self.y, self.design, self.noise_sd**-2), len(self.design)
        known, loadings = self.coefficients[:n], self.coefficients[n:]
        scaled = self.coefficients * noise
        cross, gram = scaled @ y, scaled @ self.coefficients.T
        shared = gram[:, :n] @ design
        squares = np.einsum("jn,jn,j->n", y, y, noise) + (design * (shared - 2 * cross)[:n]).sum(0)
        pull, information = (cross - shared)[n:].T.copy(), gram[None, n:, n:]
        pattern, n_cells = np.zeros(len(pull), int), np.full(len(pull), float(len(y)))
        if len(rows := self.sparse):
            left, precisions = y[:, rows].T - design[:, rows].T @ known, self.present * noise
            pull[rows], squares[rows] = (
                left * precisions @ loadings.T,
                (left**2 * precisions).sum(1),
            )
            pattern[rows], n_cells[rows] = 1 + np.arange(len(rows)), self.present.sum(1)
            information = np.vstack([information, scores.information_of(precisions, loadings)])
        return Evidence(information, pattern, pull, squares, n_cells)

    def move_rows(
        self,
        rng: np.random.Generator,
        likelihood: Likelihood,
        clusters: Clusters,
        urn: Urn | None,
        moves_df: bool,
    ) -> None:
        """Update the labels and df with weights and scores summed out, and then draw those.

        The missing cells of sparse rows are summed out too, so `move_cells` must come next.
        """
        count_sizes(clusters)
        used, evidence, rows = np.flatnonzero(clusters.sizes), self._evidence(), clusters.rows
        bells, n_cells = self._bells(likelihood, clusters.atoms[used]), evidence.n_cells
        distance, half_log_det = scores.measure(evidence, bells)
        if urn is not None:
            log_p = log_student(distance, n_cells, self.df) - half_log_det
            log_p += _other_terms(likelihood, clusters.atoms[used])
            log_p += urn.outcome[used] if len(urn.outcome) else 0
            reseat(rng, clusters, urn, used, np.ascontiguousarray(log_p.T))
        labels = used.searchsorted(clusters.z)
        if moves_df:
            self._move_df(rng, distance[labels, rows], n_cells)
        own = self._own_cells(likelihood)
        own[-1] = draw_weights(rng, distance[labels, rows], n_cells, self.df)
        noise = rng.standard_normal((len(rows), self.size)) / np.sqrt(own[-1])[:, None]
        own[:-1] = scores.scores_at(evidence, bells, rows, labels, noise).T

    def _move_df(self, rng: np.random.Generator, distance: np.ndarray, n_cells: np.ndarray) -> None:
        prior = encode(self.priors["real_df"])[0]

        def log_density(df: float) -> float:
            total = log_hyperprior(prior, math.log(df))
            return total + log_student(distance, n_cells, df).sum()

        now = log_density(self.df)
        for width in (1.0, min(4 / len(distance) ** 0.5, 1.0)):
            new = log_density(df := self.df * math.exp(width * rng.standard_normal()))
            if -rng.standard_exponential() < new - now:
                self.df, now = df, new

    def move_cells(self, rng: np.random.Generator, own: np.ndarray) -> None:
        """Draw the latent and the missing cells, given the scores and weights in `own`."""
        regressors, row_sd = np.vstack([self.design, own[:-1]]), own[-1] ** -0.5
        for columns in in_chunks(self.redrawn, len(row_sd)):
            means = self.coefficients[:, columns].T @ regressors
            redraw_cells(rng, self.seen, columns, self.warps, means, self.noise_sd, row_sd, self.y)

    def move_columns(self, rng: np.random.Generator, own: np.ndarray, bends: float) -> None:
        """Propose so many `bends` for a column, and draw the columns and the loadings' scales."""
        regressors, sd = np.vstack([self.design, own[:-1]]), [self.wide.known_sd, self.loading_sd]
        regression = Regression.on(regressors, own[-1], np.concatenate(sd), self.wide.noise)
        if isinstance(prior := self.priors.get("real_bend"), LogNormalPrior):
            for made in range(math.ceil(bends)):
                chosen = np.flatnonzero(rng.random(len(self.y)) < bends - made)
                move_bends(rng, regression, self.seen, prior, chosen, self.warps, self.y)
        self.coefficients, self.noise_sd = draw_columns(rng, regression, self.y)
        loadings = self.coefficients[-self.size :] / self.noise_sd
        self.loading_sd = draw_loading_sd(rng, loadings, self.wide.loading)

    def change_basis(
        self,
        rng: np.random.Generator,
        likelihood: Likelihood,
        clusters: Clusters,
        shared: WishartPrior,
    ) -> None:
        """Trade the scores against the loadings. No cell's fit changes."""
        loadings, covariance = (
            self.coefficients[-self.size :],
            likelihood.get("score_covariance", 2),
        )
        basis = draw_basis(rng, loadings / self.noise_sd, covariance, self.wide.loading, shared)
        scored, atoms, used = (
            self._own_cells(likelihood)[:-1],
            clusters.atoms,
            np.unique(clusters.z),
        )
        scored[:], loadings[:] = basis @ scored, np.linalg.inv(basis).T @ loadings
        self.loading_sd = draw_loading_sd(rng, loadings / self.noise_sd, self.wide.loading)
        root = basis @ np.linalg.cholesky(covariance)
        likelihood.set("score_covariance", root @ root.T)
        packed, location = (likelihood.atom_index[key] for key in self.groups[-1].family.atoms)
        roots = basis @ scores.unpacked(atoms[used][:, packed], self.size)
        roots = np.linalg.cholesky(roots @ roots.mT)
        atoms[np.ix_(used, packed)] = roots[:, *np.tril_indices(self.size)]
        atoms[np.ix_(used, location)] = atoms[used][:, location] @ basis.T

    def shear(self, rng: np.random.Generator, likelihood: Likelihood, clusters: Clusters) -> None:
        """Trade the scores against the intercept and the effects. No cell's fit changes."""
        own, (used, labels) = (
            self._own_cells(likelihood),
            np.unique(clusters.z, return_inverse=True),
        )
        precision, n = self._bells(likelihood, clusters.atoms[used]).precision, len(self.design)
        clustered = Clustered(
            own[:-1], own[-1], labels, precision, likelihood.get("score_kappa", 0).item()
        )
        scaled, variances = self.coefficients / self.noise_sd, self.wide.known_sd[:, None] ** 2
        gram = scaled @ scaled[n:].T
        prior = gram[n:] / variances[..., None], -gram[:n] / variances
        shear, locations = draw_shear(rng, clustered, self.design, *prior)
        own[:-1] -= shear.T @ self.design
        self.coefficients[:n] += shear @ self.coefficients[n:]
        clusters.atoms[np.ix_(used, likelihood.atom_index["cluster_location"])] = locations

    def values(self) -> Values:
        """Return its variables, as the model has them."""
        n = len(self.design)
        return {
            "intercept": self.coefficients[0] + self.warps[:, 3],
            "covariate_effects": self.coefficients[1:n],
            "loadings": self.coefficients[n:],
            "noise_sd": self.noise_sd,
            "loading_sd": self.loading_sd,
            "real_bend": self.warps[:, 0],
            "real_df": np.asarray(self.df),
        }


def renumbered(groups: Sequence[Group]) -> list[Group]:
    """Return some groups, for a table that has just their columns, in their order."""
    ends = np.cumsum([len(group.columns) for group in groups], dtype=int).tolist()
    pairs = zip(groups, ends, strict=True)
    return [g._replace(positions=tuple(range(end - len(g.columns), end))) for g, end in pairs]


def _other_terms(likelihood: Likelihood, atoms: np.ndarray) -> np.ndarray:
    """Return the log likelihood of the columns that have no loadings, as clusters by rows."""
    blocks = likelihood.blocks
    others, found = (
        blocks._replace(layout=blocks.layout[:-1]),
        np.zeros((len(atoms), len(blocks.x.T))),
    )
    if len(others.layout):
        for atom, out in zip(atoms, found, strict=True):
            log_likelihood(others, atom, blocks.x, out)
    return found
