"""The linear models' scores given one known state, against enumeration. No chain is run.

A row's density is the joint of every state that adds it, over the joint of the state without it.
"""

import functools
import math

import numpy as np
import pytest
import xarray as xr
from cases import NAN
from reference import features as ref
from reference.compare import assert_mean

import bnp_models as bnp
from bnp_models.results.format import FORMAT_VARIABLE
from bnp_models.results.queries.averaging import predictive_of

GAMMA, THETA, DISCOUNT, SCALES = 0.3, 1.4, 0.3, (0.5, 1.0)
FLAT = (0.0, 300.0)  # With a flat intercept, centring over N rows or N + 1 is the same model.
MODELS = {
    "ibp, K = 3": (False, 3, None),
    "ibp, infinite, intercept": (False, math.inf, FLAT),
    "product, M = 3": (True, 3, FLAT),
    "product, infinite": (True, math.inf, FLAT),
}
# The last row has a feature and a table of its own, which leaving it out closes.
STATES = {False: ((0, 0, 1), (0, 1, 1)), True: ((0, 0, 1), (0, 1, 2))}
WHOLE, NEW = np.array([[-1, 1.6], [-0.6, 0.9], [0.7, -1.8]]), np.array([[0.6, -0.9], [NAN, 0.4]])
GAPPY = np.where([[0, 0], [0, 1], [0, 0]], NAN, WHOLE)
MOST = 6  # Features. The states with more change no density by as much as the tolerance.
TOLERANCE = 1e-4


def result(name, x, n_draws, gamma=GAMMA):
    """Write a result whose draws all have one state, with effects from their conditional law."""
    sparse, size, intercept = MODELS[name]
    options = {"gamma": gamma, "noise_sd": SCALES[0], "effect_sd": SCALES[1], "max_features": 3}
    options |= {"intercept_prior": intercept}
    if sparse:
        model = bnp.sparse_crp_product(x, M=size, discount=DISCOUNT, **options)
    else:
        model = bnp.ibp_linear_gaussian(
            x, K=size, theta=THETA, intercept=bool(intercept), **options
        )
    draws = {rv.name: np.zeros((n_draws, *rv.type.shape), rv.dtype) for rv in model.free_RVs}
    rng, state, slots = np.random.default_rng(1), STATES[sparse], [0, 2]
    centres, effects = ref.draw_effects(rng, x, state, sparse, *SCALES, intercept, n_draws)
    draws["z"][:, :, slots] = np.transpose(state)
    draws["effects"][:, range(effects.shape[1]) if sparse else slots] = effects
    if intercept:
        draws["intercept"][:] = centres

    def group(arrays, first=()):
        dims = {key: tuple(model.named_vars_to_dims[key]) for key in arrays}
        coords = {dim: list(model.coords[dim]) for each in dims.values() for dim in each}
        return xr.Dataset({key: (first + dims[key], arrays[key]) for key in arrays}, coords)

    groups = {
        "posterior": group({key: each[None] for key, each in draws.items()}, ("chain", "draw")),
        "observed_data": group({"y": x}),
        "constant_data": group({FORMAT_VARIABLE: model[FORMAT_VARIABLE].get_value()}),
    }
    return xr.DataTree.from_dict(groups)


@functools.cache
def prior(name, n):
    sparse, size, _ = MODELS[name]
    return ref.prior(n, GAMMA, DISCOUNT if sparse else THETA, size, sparse, MOST)


@functools.cache
def extensions(name, state, n, row):
    """Return the prior of the states of `n` rows in which all but `row` are in `state`."""
    sparse = MODELS[name][0]
    return {s: p for s, p in prior(name, n).items() if ref.without_row(s, row, sparse) == state}


def density(name, state, x, row):
    """Return that of one row of `x`, given the other rows and their `state`."""
    (sparse, _, intercept), n = MODELS[name], len(x)
    longer = ref.joint(x, extensions(name, state, n, row), sparse, *SCALES, intercept)
    given = {state: prior(name, n - 1)[state]}
    shorter = ref.joint(np.delete(x, row, 0), given, sparse, *SCALES, intercept)
    return sum(longer.values()) / shorter[state]


def new_densities(name, x):
    return [density(name, STATES[MODELS[name][0]], np.vstack([x, row]), 3) for row in NEW]


def left_out_density(name, x, row):
    sparse = MODELS[name][0]
    return density(name, ref.without_row(STATES[sparse], row, sparse), x, row)


@pytest.mark.parametrize("name", MODELS)
def test_new_rows(name):
    found = np.exp(bnp.score(result(name, WHOLE, 1), NEW))
    np.testing.assert_allclose(found, new_densities(name, WHOLE), TOLERANCE)


@pytest.mark.parametrize("name", MODELS)
def test_rows_left_out(name):
    exact = [left_out_density(name, WHOLE, row) for row in range(3)]
    np.testing.assert_allclose(np.exp(bnp.score(result(name, WHOLE, 1))), exact, TOLERANCE)


@pytest.mark.parametrize("name", MODELS)
def test_a_row_with_a_missing_cell_left_out(name):
    found = np.exp(bnp.score(result(name, GAPPY, 1))[1])
    np.testing.assert_allclose(found, left_out_density(name, GAPPY, 1), TOLERANCE)


def compare_with_a_missing_cell(name, idata):
    """Each draw fills the cell in afresh, so only the mean of their densities is exact."""
    densities = np.exp(predictive_of(idata, None).log_densities(NEW, None))
    assert_mean(densities / new_densities(name, GAPPY), 1, 0.02)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "product, M = 3"])
def test_new_rows_given_a_table_with_a_missing_cell(name):
    compare_with_a_missing_cell(name, result(name, GAPPY, 1500))


@pytest.mark.parametrize("name", MODELS)
def test_a_wrong_gamma_is_caught(name):
    found = np.exp(bnp.score(result(name, WHOLE, 1, 1.05 * GAMMA), NEW))
    assert not np.allclose(found, new_densities(name, WHOLE), TOLERANCE, 0)


def test_a_cell_filled_from_wrong_effects_is_caught():
    idata = result("product, infinite", GAPPY, 1500)
    idata.posterior["effects"].values[:] *= 0.5
    with pytest.raises(AssertionError, match="!="):
        compare_with_a_missing_cell("product, infinite", idata)
