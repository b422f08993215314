"""Each move of a table with latent cells, alone, against enumeration with quadrature."""

import math

import numpy as np
import pytest
import recorded
from cases import assert_views, likelihood_of
from reference import latent, views
from reference import mixtures as ref
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical, in_slots
from scipy import stats
from weights import process_of

from bnp_models._jit import address_of
from bnp_models.families.latent import latent_moves
from bnp_models.families.learned import learned_entries
from bnp_models.families.pooled.collapsed_rows import reseat_rows
from bnp_models.families.student import add_student
from bnp_models.models.mixture.sweep import settle
from bnp_models.models.views import sweep as views_sweep
from bnp_models.models.views.split_merge import PROPOSAL, Proposer, split_or_merge_views
from bnp_models.models.views.state import new_views
from bnp_models.moves.hyperpriors import LogNormalPrior, ShiftedLogNormalPrior, encode
from bnp_models.moves.normal import draw_between, log_between, quantile_between
from bnp_models.moves.partitions import state
from bnp_models.moves.partitions.base_measure import update_base
from bnp_models.moves.partitions.latent_cells import move_with_cells, redraw_cells
from bnp_models.moves.partitions.rows import reassign_rows
from bnp_models.moves.partitions.split_merge import split_merge
from bnp_models.moves.tally import new_tally
from bnp_models.priors.crp import CRPRV

C, D, INF, ROWS = 0.8, 0.25, np.inf, np.arange(4)
CASES = [(True, "scale"), (True, "exact"), (False, "scale")]
ENDS = [
    (-INF, INF),
    (-0.2, 0.1),
    (-INF, -4),
    (0.1, 2.5),
    (-1, INF),
    (1, 3),
    (35, 35.05),
    (-INF, -50),
]


class Chain:
    def __init__(self, monkeypatch, correlated, kind="scale", z=(0, 0, 1, 1)):
        recorded.record_by_hand(monkeypatch, kind)
        self.likelihood, _ = likelihood_of(
            recorded.FRAME, recorded.base(correlated), recorded.TYPES
        )
        self.clusters = state.new_clusters(4, 4, self.likelihood.n_stats, self.likelihood.n_atom)
        self.clusters.z[:], self.cells = z, self.likelihood.cells
        self.state = np.random.default_rng(7), self.likelihood.blocks, self.clusters
        settle(*self.state)
        state.sum_rows(*self.state[1:])

    def redraw_the_rest(self, cells=True):
        state.fill_missing(*self.state)
        if cells:
            redraw_cells(*self.state, self.cells)
        state.sum_rows(*self.state[1:])
        state.draw_atoms(*self.state)


def rows(chain, urn):
    reassign_rows(*chain.state, urn)


def jumps(chain, urn):
    split_merge(*chain.state, urn, 6, new_tally()[0])
    state.draw_atoms(*chain.state)


def collapsed(chain, urn):
    reseat_rows(*chain.state, urn, 0)
    state.draw_atoms(*chain.state)


def with_cells(chain, urn):
    for _ in range(6):
        move_with_cells(*chain.state, urn, chain.cells)
    state.sum_rows(*chain.state[1:])  # So that its own latent values count, and not new ones.
    state.draw_atoms(*chain.state)


def exact_joint(correlated, kind="scale"):
    return ref.joint(ROWS, latent.marginal(recorded.table(correlated, kind)[:, 0]), C, D)


def compare(chain, move, exact, d=D, cells=True):
    visited, urn = [], CRPRV.urn(4, 4, C, d)
    for _ in range(24_000):
        move(chain, urn)
        chain.redraw_the_rest(cells)
        visited.append(canonical(chain.clusters.z))
    reached = {z: p for z, p in exact.items() if move in (rows, jumps) or max(z) == 1}
    assert_frequencies(visited, normalise(reached))


@pytest.mark.parametrize("move", [rows, jumps, with_cells])
@pytest.mark.parametrize("case", CASES)
def test_move_matches_enumeration(monkeypatch, move, case):
    compare(Chain(monkeypatch, *case), move, exact_joint(*case))


def test_the_collapsed_move_matches_enumeration(monkeypatch):
    compare(Chain(monkeypatch, True), collapsed, exact_joint(True))


@pytest.mark.parametrize(("move", "fault"), [(with_cells, {"d": 0.6}), (rows, {"cells": False})])
def test_a_wrong_weight_and_frozen_cells_are_caught(monkeypatch, move, fault):
    with pytest.raises(AssertionError, match="!="):
        compare(Chain(monkeypatch, True), move, exact_joint(True), **fault)


@pytest.mark.thorough
def test_the_joint_move_with_an_outcome(monkeypatch):
    chain, outcome, visited = (
        Chain(monkeypatch, True),
        np.random.default_rng(3).normal(size=(4, 4)),
        [],
    )
    for _ in range(24_000):
        with_cells(chain, CRPRV.urn(4, 4, C, D)._replace(outcome=outcome))
        chain.redraw_the_rest()
        visited.append(tuple(chain.clusters.z.tolist()))
    exact = in_slots(exact_joint(True), outcome)
    assert_frequencies(visited, normalise({z: p for z, p in exact.items() if set(z) == {0, 1}}))


@pytest.mark.parametrize("correlated", [True, False])
def test_a_cluster_beyond_the_ends_shifts_with_its_cells(monkeypatch, correlated):
    """The last row is at both ceilings."""
    chain, found = Chain(monkeypatch, correlated, z=[0, 0, 0, 1]), []
    at = chain.likelihood.atom_index["cluster_location"]
    for _ in range(24_000):
        chain.redraw_the_rest()
        before = chain.clusters.atoms[1, at]
        state.fill_missing(*chain.state)
        redraw_cells(*chain.state, chain.cells)
        found.append([*chain.clusters.atoms[1, at], *(chain.clusters.atoms[1, at] != before)])
    exact = np.average(recorded.atoms(correlated)[0], 0, recorded.table(correlated)[3, 0])
    assert_mean(found, [*exact, 1, 1], 0.03)


@pytest.mark.parametrize("case", CASES)
def test_cells_alone_give_the_posterior_of_an_atom_and_of_a_source(monkeypatch, case):
    chain, found = Chain(monkeypatch, *case, z=0), []
    blocks, at = chain.likelihood.blocks, chain.likelihood.atom_index["cluster_location"]
    for _ in range(24_000):
        chain.redraw_the_rest()
        found.append([*chain.clusters.atoms[0, at], *(blocks.x[-1, [0, 2]] == 0)])
    whole, ordinary = recorded.table(*case).transpose(1, 0, 2)
    exact = [*recorded.atoms(case[0])[0].T, *(ordinary / np.maximum(whole, 1e-300))[[0, 2]]]
    assert_mean(found, np.average(exact, 1, whole.prod(0)), 0.02)


def hyper_draws(chain, name, prior, draws=12_000):
    learned, found = learned_entries(chain.likelihood, {name: prior}), []
    learned.updates["chance"] = 1
    for _ in range(draws):
        update_base(*chain.state, learned._replace(updates=learned.updates[:2]))
        found.append(chain.likelihood.get(name, 1))
        state.draw_atoms(*chain.state)
        chain.redraw_the_rest()
    return np.log(found)


def evidence(table):
    return latent.marginal(table)([0, 1]) * latent.marginal(table)([2, 3])


@pytest.mark.thorough
@pytest.mark.parametrize("case", CASES[1:])
def test_bends_match_quadrature(monkeypatch, case):
    nodes, shares = np.polynomial.hermite_e.hermegauss(7)
    logs = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    tables = (recorded.table(*case, tuple(np.exp(each)), 20_000)[:, 0] for each in logs)
    exact = np.average(logs, 0, np.outer(shares, shares).ravel() * list(map(evidence, tables)))
    assert_mean(
        hyper_draws(Chain(monkeypatch, *case), "real_bend", LogNormalPrior(1, 1)), exact, 0.025
    )


def test_degrees_of_freedom_stay_above_their_floor_and_match_quadrature(monkeypatch):
    nodes, shares = np.polynomial.hermite_e.hermegauss(7)
    values, weights = 2 + np.exp(nodes), []
    for df, share in zip(values, shares, strict=True):
        atoms = latent.draw_atoms(**recorded.COMMON, **recorded.STUDENT | {"df": df}, draws=40_000)
        table = [recorded.likelihood(atoms, *row)[0] for row in recorded.FRAME.itertuples()]
        weights.append(share * evidence(table))
    found = hyper_draws(Chain(monkeypatch, True), "real_df", ShiftedLogNormalPrior(3.0, 2.0))
    assert found.min() > math.log(2)
    assert_mean(found, np.average(np.log(values), weights=weights), 0.01)


@pytest.mark.thorough
def test_views_match_enumeration(monkeypatch):
    likelihood, rng, visited = Chain(monkeypatch, False).likelihood, np.random.default_rng(1), []
    blocks, process = likelihood.blocks, process_of(True, 1.2, 0.4, INF, 0, 4)
    each, learned = new_views(blocks, 2, 4), learned_entries(likelihood, {})
    proposer = Proposer(np.zeros((2, 2)), blocks.prior, address_of(split_or_merge_views, PROPOSAL))
    moves = views_sweep.Moves(1, 2, 1, *latent_moves(likelihood.cells))
    views_sweep.draw_view_atoms(rng, blocks, each)
    for _ in range(24_000):
        given = process, encode(None), learned, proposer, moves, 2, new_tally(4)
        views_sweep.sweep(rng, blocks, each, *given)
        visited.append(views.state_of(each.z.T, each.slot_of))
    marginals, drawn = [], recorded.atoms(False)
    for hidden in ("dose", "mark"):
        frame = recorded.FRAME.assign(**{hidden: np.nan})
        marginals.append(
            latent.marginal([recorded.likelihood(drawn, *r)[0] for r in frame.itertuples()])
        )
    law = views.joint(np.column_stack([ROWS, ROWS]), marginals, views.prior(4, 2, 1.2, 0.4, INF))
    assert_views(visited, normalise(law))


@pytest.mark.parametrize(("a", "b"), ENDS)
def test_the_normal_between_two_ends(a, b):
    rng, law = np.random.default_rng(0), stats.truncnorm(float(a), float(b))
    a, b, middle = float(a), float(b), law.median()
    assert stats.kstest([draw_between(rng, a, b) for _ in range(4000)], law.cdf).pvalue > 1e-4
    exact = stats.norm.logpdf(middle) - law.logpdf(middle)
    assert log_between(a, b) == pytest.approx(exact, abs=1e-4)
    assert quantile_between(a, b, 0.8) == pytest.approx((exact, law.ppf(0.8)), abs=1e-3)


@pytest.mark.parametrize("noise", [1.0, 1e-9])
def test_rows_with_few_gaps_and_with_many_have_scipys_density(noise):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(9, 8))
    scale, centre = root @ root.T + noise * np.eye(9), rng.normal(size=9)
    x = centre + rng.normal(size=(60, 8)) @ root.T
    x[(rng.random(x.shape) < np.linspace(0.1, 0.9, 60)[:, None]) & (np.arange(9) > 1)] = np.nan
    x[:, 0], found, exact = np.nan, np.zeros(60), []
    add_student(centre, scale, 5.0, x.T.copy(), found)
    for row in x:
        seen = ~np.isnan(row)
        exact.append(stats.multivariate_t(centre[seen], scale[seen][:, seen], 5).logpdf(row[seen]))
    np.testing.assert_allclose(found, exact, rtol=1e-6)
