"""Each move for hand-written likelihoods, alone, on a density that is written here."""

import functools
import math
from typing import NamedTuple

import numba
import numpy as np
import pytest
from reference import additive as ref
from reference.compare import assert_frequencies, assert_mean
from reference.features import state_of
from reference.partitions import canonical
from scipy import stats

import bnp_models as bnp
from bnp_models._jit import address_of
from bnp_models.models.own.labels import Binary, Partition, Restaurants, labels_of
from bnp_models.models.own.moves import sweep as moves
from bnp_models.models.own.moves.target import TERMS, Owners, State, Target, calling_python
from bnp_models.models.own.moves.tuning import Directions, Ridge, find_ridges, frame_of
from bnp_models.models.own.moves.weights import Weights

Y = np.array([-1.0, 1.4, 0.8, -0.2])
INF = math.inf
NOISE = ref.NOISE
# An atom has two standard normal coordinates. The rows feel one mix of them, and not the other.
FELT, UNFELT = np.array([[0.6, 0.8], [0.8, -0.6]])
SKEW_AXES = np.array([[[1.5, 0.9], [-0.3, 1.6]]])


class Case(NamedTuple):
    prior: Partition | Restaurants
    weights: Weights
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
    return kind, kind.condition_on(**{key: value.data[()] for key, value in parameters.items()})


def matrices(kind, size, slots, most=INF):
    sparse, sizes = kind == "sparse", {"n": 3, "max_features": slots}
    if sparse:
        z = bnp.SparseCRPProduct.dist(0.8, 0.3, M=size, max_values=min(most, 99), **sizes)
    else:
        z = bnp.IBP.dist(0.8, 1.7, K=size, **sizes)
    law = ref.matrices(3, 0.8, 0.3 if sparse else 1.7, size, sparse, slots, most)
    return Case(*labels(z), 3, slots, law)


def crp(c, d, slots):
    law = ref.crp(4, c, d, slots or 4, slots is None)
    return Case(*labels(bnp.CRP.dist(c, d, n=4, max_clusters=slots)), 4, 1, law)


CASES = {
    "crp": crp(0.7, 0.3, 5),
    "capped crp": crp(-0.1, 0.6, 3),
    "ordered crp": crp(1.0, 0.0, None),
    "finite ibp": matrices("ibp", 2, 2),
    "capped ibp": matrices("ibp", INF, 3),
    "finite product": matrices("sparse", 3, 2),
    "capped product": matrices("sparse", INF, 2, most=5),
}


@numba.njit
def likelihood(given):
    """With shared numbers, the atoms are moved by the first and scaled by exp of the second."""
    z, atoms, shared, first = given[0], given[1], given[2], given[4][0]
    found = np.empty(len(z))
    for i in range(len(z)):
        total = 0.0
        for f in range(z.shape[1]):
            for j in range(2 if z[i, f] >= first else 0):
                total += FELT[j] * atoms[f, z[i, f] - first, j, 0]
        total = shared[0] + math.exp(shared[1]) * total if len(shared) else total
        found[i] = -((Y[i] - total) ** 2) / (2 * NOISE**2)
    return (found,)


@numba.njit
def atom_prior(given):
    atoms, means = given[1].reshape(-1, 2), given[3]
    found = np.full(len(means), -math.log(2 * math.pi))
    for k in range(len(means)):
        for j in range(2):
            found[k] -= (atoms[k, j] - means[k] * FELT[j]) ** 2 / 2
    return (found,)


@numba.njit
def rest(given):
    return (np.full(1, -(given[2][0] ** 2 + given[2][1] ** 2) / 2),)


def start(case, rng, means=0.0, n_shared=0, parts=(likelihood, atom_prior, rest)):
    shape, n = (case.n_features, len(case.labels), 2, 1), case.n
    means = np.zeros(shape[0] * shape[1]) + means
    owners = Owners(np.arange(n), np.zeros(n, int), np.arange(len(means)))
    addresses, first = np.array([address_of(each, TERMS) for each in parts]), case.labels[0]
    target = Target(addresses, means, np.array([first]), owners, first)
    state = State(np.zeros((n, case.n_features), int), np.zeros(shape), np.zeros(n_shared))

    def draw(state):
        return (np.outer(means, FELT) + rng.normal(size=(len(means), 2))).reshape(shape)

    frame = frame_of(SKEW_AXES, np.arange(2.0 * n).reshape(n, 2, 1) / 2, np.eye(2)[None])
    lines = Directions(np.ones((n_shared, 3), bool), []).lines()
    # These cases are so small that, by default, every empty slot would always get its turn.
    return moves.Sweeper(target, draw, case.weights, frame, lines, empty_slots=1.5), state


def run(case, move, n_draws, means=0.0, z=0):
    """Alternate a move with the reference's own exact draw of the atoms."""
    rng = np.random.default_rng(1)
    sweeper, state = start(case, rng, means)
    state.z[:], seen = z, []

    @functools.cache
    def atoms_given(z):
        mean, covariance = ref.atom_posterior(Y[: case.n], z, case.labels, means)
        return mean, np.linalg.cholesky(covariance)

    for _ in range(n_draws):
        seen.append(tuple(map(tuple, state.z.T.tolist())))
        (mean, root), noise = atoms_given(seen[-1]), rng.normal(size=(2, state.atoms.size // 2))
        state.atoms.flat = np.outer(mean + root @ noise[0], FELT) + np.outer(noise[1], UNFELT)
        sweeper.make(rng, state, move)
    return seen


def check(case, move, n_draws=6000, precision=0.02):
    exact = ref.lumped(ref.joint(Y[: case.n], case.law, case.labels), case.state_of)
    states = list(map(functools.cache(case.state_of), run(case, move, n_draws)))
    assert_frequencies(states, exact, precision)


@pytest.mark.parametrize("name", CASES)
def test_tabulated_rows(name):
    check(CASES[name], moves.ROWS | moves.REORDER)


@pytest.mark.parametrize("name", ["capped crp", "ordered crp", "capped ibp", "capped product"])
def test_rows_one_at_a_time(name):
    check(CASES[name], moves.SINGLE_ROWS)


@pytest.mark.parametrize("name", ["capped crp", "ordered crp", "capped product"])
def test_split_merge(name):
    check(CASES[name], moves.SPLIT_MERGE | moves.REORDER, 12_000)


def test_a_wrong_weight_is_caught():
    wrong = CASES["crp"].weights._replace(base=crp(0.7, 0.0, 5).weights.base)
    with pytest.raises(AssertionError, match="!="):
        check(CASES["crp"]._replace(weights=wrong), moves.ROWS)


def test_a_frame_without_its_jacobian_is_caught(monkeypatch):
    whole = frame_of
    monkeypatch.setitem(
        globals(), "frame_of", lambda *given: whole(*given)._replace(log_volume=0.0)
    )
    with pytest.raises(AssertionError, match="!="):
        check(CASES["capped crp"], moves.SPLIT_MERGE)


def test_a_row_that_prefers_a_table_that_cannot_open_chooses_among_the_others():
    case, rng, seen = crp(1.0, 0.0, 3), np.random.default_rng(1), set()
    sweeper, state = start(case, rng)
    sweeper.prior, sweeper.empty_slots = case.weights._replace(base=np.array([1.0, 0, 0, 0])), 3.0
    state.atoms[0, 0] = 100
    for _ in range(20):
        sweeper.make(rng, state, moves.ROWS)
        seen |= set(state.z[:, 0])
    assert seen == {0}


@pytest.mark.parametrize(
    ("name", "z"), [("capped crp", [[0], [1], [1], [0]]), ("capped ibp", np.eye(3, dtype=int))]
)
def test_swaps_where_slots_have_different_priors(name, z):
    case, means = CASES[name], np.array([-0.6, 0.0, 0.6])
    seen = run(case, moves.SWAP, 5000, means, z)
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
    sweeper, state = start(case, rng)
    state.z[:] = np.transpose(z)
    for _ in range(10_000):
        sweeper.make(rng, state, moves.ATOMS)
        sweeper.redraw_empty(state)
        seen.append(state.atoms.reshape(-1, 2).copy())
    mean, covariance = ref.atom_posterior(Y[: case.n], z, case.labels)
    assert_mean(seen @ FELT, mean, 0.08)
    assert_mean((seen @ FELT - mean) ** 2, np.diag(covariance), 0.08)
    assert_mean((seen @ UNFELT) ** 2, 1, 0.08)


@functools.cache
def two_modes():
    def log_density(z, atoms, shared, floats, integers):
        x = shared[0] / floats[0]
        return np.logaddexp(-(x**2) / 2, -(((x - 4) / 0.3) ** 2) / 2)

    return calling_python(log_density)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e5])
def test_the_line_sampler_weighs_two_modes_in_any_units(unit):
    rng, seen = np.random.default_rng(1), []
    sweeper, state = start(CASES["crp"], rng, unit, 1, [two_modes()] * 3)
    sweeper.lines = Directions(np.array([[False, False, True]]), []).lines()
    for _ in range(3000):
        sweeper.make(rng, state, moves.SHARED)
        seen.append(state.shared[0])
    assert_mean(np.array(seen) / unit, 4 * 0.3 / 1.3, 0.15)


def ridges(sweeper, state):
    """A line that scales a number of each atom, and one that shifts another."""
    changes = np.ones((2, 3), bool)
    lines = Directions(changes, [Ridge(1, 0, scales=True), Ridge(0, 1, log_unit=1)]).lines()
    return lines._replace(records=lines.records[2:], slopes=lines.slopes[2:])


def pulled(sweeper, state):
    directions = Directions(np.ones((2, 3), bool), [])
    directions.steps = np.array([[0.5, 0.2], [-0.1, 0.4]])
    lines = directions.lines(np.random.default_rng(2).normal(size=(2, 4, 2, 1)))
    return lines._replace(records=lines.records[:2], slopes=lines.slopes[:2])


def tuned(sweeper, state):
    return Directions(np.ones((2, 3), bool), []).refit(sweeper.target, state, sweeper.frame)


@pytest.mark.parametrize("choose", [ridges, pulled, tuned])
def test_any_lines_keep_the_posterior(choose):
    case, rng, z, seen = CASES["crp"], np.random.default_rng(1), ((0, 3, 3, 0),), []
    sweeper, state = start(case, rng, n_shared=2)
    state.z[:], state.atoms.flat, state.shared[:] = np.transpose(z), rng.normal(size=10), (0.2, 0.4)
    sweeper.lines = choose(sweeper, state)
    for _ in range(12_000):
        sweeper.make(rng, state, moves.SHARED | moves.ATOMS)
        seen.append(state.shared.copy())
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 5, 31)] * 2), -1).reshape(-1, 2)
    weights = [ref.evidence(Y, z, case.labels, m, math.exp(s)) for m, s in grid]
    exact = np.average(grid, 0, weights * stats.norm.pdf(grid).prod(1))
    assert_mean(seen, exact, 0.04)


def test_ridges_are_found():
    def not_centred(z, atoms, shared, floats, integers):
        return -((Y - shared[0] - np.exp(shared[1]) * atoms[0, z[:, 0], 1, 0]) ** 2)

    rng = np.random.default_rng(1)
    sweeper, state = start(CASES["crp"], rng, 0.0, 2, [calling_python(not_centred)] * 3)
    state.z[:, 0], state.atoms.flat, state.shared[:] = (0, 3, 3, 0), rng.normal(size=10), (0.2, 0.4)
    assert find_ridges(sweeper.target, state) == [Ridge(1, 1, True), Ridge(0, 1, log_unit=1)]
