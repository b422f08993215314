"""The linear models' moves with continuous terms, each alone, against dense Gaussian algebra."""

import functools

import numpy as np
import pytest
from cases import GAPS_3D
from linear_cases import (
    GAMMA,
    IBPS,
    INTERCEPT_SD,
    MODELS,
    PRODUCTS,
    SCALES,
    SLOTS,
    STATES,
    assert_states,
    posterior_of,
    put,
    repeated,
    state_in,
)
from reference import features as ref
from reference.compare import assert_mean, normalise
from scipy import special, stats

from bnp_models.models.linear import terms
from bnp_models.models.linear.joint import log_joint
from bnp_models.models.linear.rows import Moves, sweep_rows
from bnp_models.models.linear.summed_factors import on_principal_axes, scores_summed_out
from bnp_models.moves.hyperpriors import GammaPrior, LogNormalPrior, encode

pytestmark = pytest.mark.thorough

LOADINGS = np.array([[1.2, 0.9, -0.4], [0.5, 0.6, 0.7]])
TABLES = {"whole": np.nan_to_num(GAPS_3D, nan=0.4) + 0.3, "gaps": GAPS_3D + 0.3}
SOME = [IBPS[1], IBPS[2], PRODUCTS[1]]


@functools.cache
def exact(name, table="whole"):
    """Return the states' posterior, and the law of the scores given each state."""
    sparse, shape, size, intercept = MODELS[name]
    law, x = ref.prior(4, GAMMA, shape, size, sparse, SLOTS), TABLES[table]
    shared = ref.overlaps(list(law), 4, sparse)
    cells = ref.cell_covariances(shared, *SCALES, LOADINGS, INTERCEPT_SD if intercept else None)
    joint = ref.cell_densities(x, cells) * list(law.values())
    return normalise(dict(zip(law, joint, strict=True))), *ref.score_laws(x, cells, LOADINGS)


def with_factors(name, table="whole"):
    posterior, missing = posterior_of(name), np.isnan(TABLES[table])
    data = posterior.data._replace(
        x=np.nan_to_num(TABLES[table]),
        missing=missing,
        incomplete=missing.any(1),
        loadings=LOADINGS.copy(),
        scores=np.zeros((2, 4)),
    )
    return posterior._replace(data=data)


def assert_posterior(states, scores, name, table="whole"):
    law, means, covariances = exact(name, table)
    p, scores = np.array(list(law.values())), np.array(scores)
    assert_states(states, law)
    assert_mean(scores, p @ means, 0.02)
    assert_mean(scores**2, p @ (means**2 + covariances.diagonal(0, 1, 2)), 0.03)


@pytest.mark.parametrize(("table", "turned"), [("whole", True), ("whole", False), ("gaps", True)])
@pytest.mark.parametrize("name", SOME)
def test_row_updates_with_the_scores_summed_out(name, table, turned):
    posterior, rng, states, scores = with_factors(name, table), np.random.default_rng(1), [], []
    for _ in range(16_000):
        with on_principal_axes(posterior) if turned else np.errstate() as given:
            sweep_rows(rng, *(given if turned else posterior), Moves())
        states.append(state_in(posterior))
        scores.append(posterior.data.scores.T.ravel())
    assert_posterior(states, scores, name, table)
    data = posterior.data
    whole = np.where(data.missing, np.nan, data.x + data.scores.T @ LOADINGS)
    np.testing.assert_allclose(whole, TABLES[table], atol=1e-9)


@pytest.mark.parametrize("name", SOME)
def test_the_joint_with_the_scores_summed_out(name):
    posterior, rng, gaps = with_factors(name), np.random.default_rng(2), []
    for state, p in list(exact(name)[0].items())[::11]:
        if len(set(state)) == len(state):
            put(posterior, state)
            posterior.data.scores[:] = rng.normal(size=(2, 4))  # They must not matter.
            posterior.data.x[:] = TABLES["whole"] - posterior.data.scores.T @ LOADINGS
            with scores_summed_out(rng, posterior) as summed:
                gaps.append(log_joint(summed) - np.log(p))
    assert len(gaps) > 20
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize(
    ("name", "proposal"),
    [(IBPS[2], "recombine"), (PRODUCTS[1], "split_or_merge_tables")],
)
def test_scores_are_redrawn_after_a_move_on_whole_features(name, proposal):
    (law, means, covariances), rng = exact(name), np.random.default_rng(3)
    posterior, move, states, scores = with_factors(name), repeated(proposal), [], []
    known, roots, misfits = list(law), np.linalg.cholesky(covariances), []
    place = {state: at for at, state in enumerate(known)}
    for at in rng.choice(len(law), 8000, p=list(law.values())):
        put(posterior, known[at], rng.permutation(SLOTS))
        start = (means[at] + roots[at] @ rng.standard_normal(8)).reshape(4, 2)
        posterior.data.scores[:], posterior.data.x[:] = start.T, TABLES["whole"] - start @ LOADINGS
        with scores_summed_out(rng, posterior) as summed:
            move(rng, summed)
        states.append(state_in(posterior))
        scores.append(posterior.data.scores.T.ravel())
        if (end := place[states[-1]]) != at:
            misfits.append(np.linalg.solve(roots[end], scores[-1] - means[end]))
    assert_posterior(states, scores, name)
    assert_mean(np.square(misfits), 1, 0.05)  # The scores suit the new features, not the old.
    np.testing.assert_allclose(
        posterior.data.x + scores[-1].reshape(4, 2) @ LOADINGS, TABLES["whole"]
    )


FACTOR_PRIOR, UNIT_PRIOR = GammaPrior(np.full(2, 1.5), 1.2), LogNormalPrior(np.full(3, 0.8), 0.5)
COVARIATE, COVARIATE_SD = np.array([-1.0, 0.2, 1.5, -0.7]), 0.7


def uniforms_after(name, chosen, own_units, factor_prior=FACTOR_PRIOR, runs=6000):
    """Draw everything from the prior, and update. Each result's prior cdf must still be uniform."""
    posterior, rng, found = posterior_of(name), np.random.default_rng(4), []
    sparse, _, _, intercept = MODELS[name]
    noise_sd, state = 1.0 if own_units else SCALES.noise_sd, STATES[sparse]
    put(posterior, state)
    values = [np.equal(z, v) for z in state for v in range(1 - sparse, max(z) + 1)]
    fixed = np.array(values, float) - intercept * np.mean(values, axis=1, keepdims=True)
    fixed = np.vstack([np.ones((int(intercept), 4)), fixed])
    fixed_sd = [INTERCEPT_SD] * intercept + [SCALES.effect_sd] * len(values)
    priors = encode(UNIT_PRIOR if own_units else None), encode(factor_prior)
    for _ in range(runs):
        units = rng.lognormal(np.log(0.8), 0.5, 3) if own_units else np.ones(3)
        sd = np.append(COVARIATE_SD, rng.gamma(1.5, 1 / 1.2, 2))
        lines = np.vstack([COVARIATE, rng.normal(size=(2, 4))])
        own = terms.Terms(lines, rng.normal(0, sd[:, None], (3, 3)), sd, 1, units)
        x = rng.normal(fixed.T @ rng.normal(0, np.c_[fixed_sd], (len(fixed), 3)), noise_sd)
        whole, before = (x + lines.T @ own.coefficients) * units, np.append(lines, sd)
        given = posterior._replace(
            data=posterior.data._replace(x=x), scales=SCALES._replace(noise_sd=noise_sd)
        )
        effects = terms.update_terms(rng, given, own, *priors, np.array(chosen, int))
        assert np.abs((x + lines.T @ own.coefficients) * units - whole).max() < 1e-8
        normals = [
            effects / np.c_[fixed_sd],
            own.coefficients / sd[:, None],
            lines[1:],
            (x - fixed.T @ effects) / noise_sd,
            np.log(units / 0.8)[: 3 * own_units] / 0.5,
        ]
        squares = [special.chdtr(each.size, np.sum(each**2)) for each in normals[:4]]
        cdfs = special.ndtr(np.concatenate([each.ravel() for each in normals]))
        moved = not np.array_equal(before, np.append(lines, sd))
        found.append([moved, *cdfs, *squares, *special.gammainc(1.5, 1.2 * sd[1:])])
    return np.array(found)[:, 0], np.array(found)[:, 1:]


def assert_uniform(values):
    least = stats.ks_1samp(values, stats.uniform.cdf, axis=0).pvalue.min()
    assert least > 1e-3 / values.shape[1], "not uniform"


@pytest.mark.parametrize("move", terms.MOVES)
@pytest.mark.parametrize("name", [IBPS[1], PRODUCTS[0]])
def test_each_move_on_a_factor(name, move):
    moved, values = uniforms_after(name, [terms.MOVES.index(move)], False)
    assert moved.mean() > 0.8
    assert_uniform(values)


@pytest.mark.parametrize("chosen", [[], range(4)], ids=["alone", "with every move"])
def test_each_columns_noise_and_the_coefficients(chosen):
    assert_uniform(uniforms_after(IBPS[2], chosen, True)[1])


@pytest.mark.parametrize("move", terms.MOVES[1:])
def test_a_wrong_prior_on_the_loadings_scale_is_caught(move):
    wrong = FACTOR_PRIOR._replace(shape=FACTOR_PRIOR.shape + 1)  # A forgotten Jacobian.
    with pytest.raises(AssertionError, match="not uniform"):
        assert_uniform(uniforms_after(IBPS[1], [terms.MOVES.index(move)], False, wrong)[1])
