"""Each move for hand-written likelihoods, alone, on a density written in NumPy."""

import functools
import math
from typing import NamedTuple

import numpy as np
import pytest
from reference import additive as ref
from reference.compare import assert_frequencies, assert_mean
from reference.features import state_of
from reference.partitions import canonical
from scipy import stats

import bnp_models as bnp
from bnp_models.models.own.labels import Binary, Labels, Partition, labels_of
from bnp_models.models.own.moves import rows
from bnp_models.models.own.moves.atoms import prior_spread, redraw_empty, slice_atoms
from bnp_models.models.own.moves.coupled import move_rows_singly
from bnp_models.models.own.moves.line import slice_step
from bnp_models.models.own.moves.relabel import restore_order, swap_slots
from bnp_models.models.own.moves.shared import Line, find_lines, update_shared
from bnp_models.models.own.moves.split_merge import split_merge
from bnp_models.models.own.moves.sweep import turns
from bnp_models.models.own.moves.target import Owners, State, Target
from bnp_models.moves.tally import new_tally

Y = np.array([-1.0, 1.4, 0.8, -0.2])
INF = math.inf
(COUNTS,) = new_tally()


class Case(NamedTuple):
    prior: Labels
    n: int
    n_features: int
    law: dict

    @property
    def labels(self):
        return (1,) if isinstance(self.prior, Binary) else tuple(range(self.prior.n_labels))

    def state_of(self, z):
        if isinstance(self.prior, Partition):
            return canonical(z[0])
        return state_of(np.transpose(z), not isinstance(self.prior, Binary))


def labels(z):
    kind, parameters = labels_of(z.owner.op), z.owner.op.named(z.owner.inputs)
    kind.condition_on(**{key: value.data[()] for key, value in parameters.items()})
    return kind


def matrices(kind, size, slots, most=INF):
    sparse, sizes = kind == "sparse", {"n": 3, "max_features": slots}
    if sparse:
        z = bnp.SparseCRPProduct.dist(0.8, 0.3, M=size, max_values=min(most, 99), **sizes)
    else:
        z = bnp.IBP.dist(0.8, 1.7, K=size, **sizes)
    law = ref.matrices(3, 0.8, 0.3 if sparse else 1.7, size, sparse, slots, most)
    return Case(labels(z), 3, slots, law)


def crp(c, d, slots):
    law = ref.crp(4, c, d, slots or 4, slots is None)
    return Case(labels(bnp.CRP.dist(c, d, n=4, max_clusters=slots)), 4, 1, law)


CASES = {
    "crp": crp(0.7, 0.3, 5),
    "capped crp": crp(-0.1, 0.6, 3),
    "ordered crp": crp(1.0, 0.0, None),
    "finite ibp": matrices("ibp", 2, 2),
    "capped ibp": matrices("ibp", INF, 3),
    "finite product": matrices("sparse", 3, 2),
    "capped product": matrices("sparse", INF, 2, most=5),
}


@pytest.fixture(autouse=True)
def _skip_some_empty_slots(monkeypatch):
    """These cases are so small that every slot would always get its turn."""
    monkeypatch.setattr(rows, "EMPTY_SLOTS", 1.5)


class Additive:
    def __init__(self, case, rng, means=0.0):
        self.y, self.rng, self.first = Y[: case.n], rng, case.labels[0]
        self.shape = (case.n_features, len(case.labels), 1, 1)
        self.means, self.features = means, np.arange(case.n_features)

    def sums(self, state):
        picked = state.atoms[self.features, state.z - self.first, 0, 0]
        return (picked * state.z if self.first else picked).sum(1)

    def terms(self, state):
        prior = -((state.atoms.ravel() - self.means) ** 2) / 2 - math.log(2 * math.pi) / 2
        return -((self.y - self.sums(state)) ** 2) / (2 * ref.NOISE**2), prior

    def draw_atoms(self, state):
        return (self.means + self.rng.normal(size=state.atoms.size)).reshape(self.shape)


def start(case, density, n_shared=0):
    n_atoms = math.prod(density.shape)
    owners = Owners(np.arange(case.n), np.zeros(case.n, int), np.arange(n_atoms))
    z = np.zeros((case.n, case.n_features), np.int64)
    state = State(z, np.zeros(density.shape), np.zeros(n_shared))
    return Target(density, owners, density.first), state


@np.errstate(all="ignore")
def run(case, move, n_draws, means=0.0, z=0):
    """Alternate a move with the reference's own exact draw of the atoms."""
    rng = np.random.default_rng(1)
    target, state = start(case, Additive(case, rng, means))
    state.z[:], seen = z, []

    @functools.cache
    def atoms_given(z):
        mean, covariance = ref.atom_posterior(Y[: case.n], z, case.labels, means)
        return mean, np.linalg.cholesky(covariance)

    for _ in range(n_draws):
        seen.append(tuple(map(tuple, state.z.T.tolist())))
        mean, root = atoms_given(seen[-1])
        state.atoms.flat = mean + root @ rng.normal(size=len(mean))
        move(rng, target, state, case.prior)
    return seen


def check(case, move, n_draws=3000, precision=0.02):
    exact = ref.lumped(ref.joint(Y[: case.n], case.law, case.labels), case.state_of)
    states = list(map(functools.cache(case.state_of), run(case, move, n_draws)))
    assert_frequencies(states, exact, precision)


def each_feature(move, reorder=True):
    def on_all(rng, target, state, prior):
        for f, visit in turns(rng, state):
            move(rng, target, state, prior, f, visit)
            if prior.ordered and reorder:
                restore_order(rng, target, state, f)

    return on_all


@pytest.mark.parametrize("name", CASES)
def test_tabulated_rows(name):
    check(CASES[name], each_feature(rows.redraw_holders if "ibp" in name else rows.reseat_rows))


@pytest.mark.parametrize("name", ["capped crp", "capped ibp", "capped product"])
def test_rows_one_at_a_time(name):
    check(
        CASES[name], each_feature(functools.partial(move_rows_singly, counts=COUNTS), reorder=False)
    )


@pytest.mark.parametrize(("name", "n_draws"), [("capped crp", 9000), ("capped product", 3000)])
def test_split_merge(name, n_draws):
    move = functools.partial(split_merge, spread=np.full((1, 1), 3.0), counts=COUNTS)
    check(CASES[name], each_feature(move), n_draws, precision=0.025)


def test_a_wrong_weight_is_caught(monkeypatch):
    prior, without_discount = CASES["crp"].prior, crp(0.7, 0.0, 5).prior
    monkeypatch.setattr(prior, "weights", without_discount.weights)
    with pytest.raises(AssertionError, match="!="):
        check(CASES["crp"], each_feature(rows.reseat_rows))


@pytest.mark.parametrize(
    ("name", "z"), [("capped crp", [[0], [1], [1], [0]]), ("capped ibp", np.eye(3, dtype=int))]
)
def test_swaps_where_slots_have_different_priors(name, z):
    case, means = CASES[name], np.array([-0.6, 0.0, 0.6])
    seen = run(case, functools.partial(swap_slots, counts=COUNTS), 5000, means, z)
    alike = {z: p for z, p in case.law.items() if case.state_of(z) == case.state_of(seen[0])}
    exact = ref.lumped(ref.joint(Y[: case.n], alike, case.labels, means), tuple)
    assert_frequencies(seen, exact, precision=0.02)


@pytest.mark.parametrize(
    ("name", "z"),
    [
        ("capped crp", ((0, 2, 2, 0),)),
        ("capped ibp", ((1, 1, 0), (0, 0, 0), (0, 1, 1))),
        ("finite product", ((0, 1, 1), (0, 0, 0))),
    ],
)
def test_atoms(name, z):
    case, rng, seen = CASES[name], np.random.default_rng(1), []
    target, state = start(case, Additive(case, rng))
    state.z[:] = np.transpose(z)
    for _ in range(1800):
        redraw_empty(target, state)
        for f in range(case.n_features):
            slice_atoms(rng, target, state, f, prior_spread(target, state))
        seen.append(state.atoms.flatten())
    mean, covariance = ref.atom_posterior(Y[: case.n], z, case.labels)
    assert_mean(seen, mean, 0.08)
    assert_mean((seen - mean) ** 2, np.diag(covariance), 0.08)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e5])
def test_the_line_sampler_weighs_two_modes_in_any_units(unit):
    def log_density(x):
        return np.logaddexp(-((x / unit) ** 2) / 2, -(((x / unit - 4) / 0.3) ** 2) / 2)

    rng, seen = np.random.default_rng(1), [0.0]
    for _ in range(3000):
        seen.append(seen[-1] + slice_step(rng, lambda step: log_density(seen[-1] + step)))
    assert_mean(np.array(seen) / unit, 4 * 0.3 / 1.3, 0.15)


class NotCentred(Additive):
    """The atoms are scaled by exp(shared[1]) and moved by shared[0], both standard normal."""

    def sums(self, state):
        return state.shared[0] + np.exp(state.shared[1]) * super().sums(state)

    def rest(self, state):
        return -(state.shared**2).sum() / 2


@np.errstate(all="ignore")
def test_ridges_are_found_and_keep_the_posterior():
    case, rng, z = CASES["crp"], np.random.default_rng(1), ((0, 3, 3, 0),)
    target, state = start(case, NotCentred(case, rng), n_shared=2)
    state.z[:], state.atoms.flat, state.shared[:] = np.transpose(z), rng.normal(size=5), (0.2, 0.4)
    ridges = find_lines(target, state)[2:]
    assert ridges == [Line(1, (0, 0), scales=True), Line(0, (0, 0), log_unit=1)]
    seen = []
    for _ in range(1500):
        update_shared(rng, target, state, ridges)
        slice_atoms(rng, target, state, 0, np.ones((1, 1)))
        seen.append(state.shared.copy())
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 31)] * 2), -1).reshape(-1, 2)
    weights = [ref.evidence(Y, z, case.labels, m, math.exp(s)) for m, s in grid]
    exact = np.average(grid, 0, weights * stats.norm.pdf(grid).prod(1))
    assert_mean(seen, exact, 0.04)
