"""What must not decide the answer: caps, starts, reuse, workers, global seeds and labels."""

import numpy as np
import pytest
import xarray as xr
from pitfalls.subjects import (
    ESTIMATORS,
    FEATURES,
    LINKS,
    OWN,
    SHORT_SEARCH,
    TABLES,
    TRUTH,
    X,
    answers,
    assert_finite,
    build,
    estimate,
    estimated,
    fit,
    fitted,
    grouping,
)
from tiers import long_except

import bnp_models as bnp

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings(SHORT_SEARCH)]
CAPS = {"views": "max_clusters"} | dict.fromkeys(OWN, "slots")


def blobs(k):
    truth = np.arange(20 * k) % k
    return 8 * np.eye(k)[truth] + np.random.default_rng(0).normal(size=(20 * k, k)), truth


@pytest.mark.parametrize("name", [*FEATURES, "own crp"])
def test_the_cap_is_not_the_answer(name):
    for cap in (10, 50):
        found = estimate(fit(build(name, **{CAPS.get(name, "max_features"): cap})))
        assert found.size == len(TRUTH)
        assert grouping(found) == grouping(TRUTH)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_estimators_cap_stops_it_and_never_shapes_its_answer(estimator):
    cap = "max_features" if estimator is bnp.BPMeans else "max_clusters"
    for most in (10, 20, 50):
        assert len(estimated(estimator, blobs(3)[0], **{cap: most}).components_) == 3
    with pytest.raises(ValueError, match=f"more than 2 .* Raise {cap}"):
        estimated(estimator, blobs(5)[0], **{cap: 2})


@pytest.mark.parametrize(
    ("name", "options", "cap"),
    [
        ("ibp", {"max_features": 2}, "max_features=2"),
        ("product", {"max_values": 2}, "max_values=2"),
        ("views", {"max_clusters": 2}, "max_clusters=2"),
        ("own crp", {"slots": 2}, "max_clusters=2"),
    ],
)
def test_a_binding_cap_warns_once_and_leaves_a_result_to_query(name, options, cap):
    with pytest.warns(bnp.CapWarning, match=rf"{cap} was reached in [\d.]+%.*Raise") as caught:
        idata = fit(build(name, blobs(5)[0], **options), chains=2)
    assert [each.category for each in caught].count(bnp.CapWarning) == 1
    assert idata.posterior["z"].max() == 1
    assert_finite(idata)


@pytest.mark.long
@pytest.mark.parametrize("name", [*FEATURES, "own crp"])
def test_the_start_does_not_matter(name):
    model = build(name, slots=50) if name in OWN else build(name)
    step = bnp.Gibbs(model=model)
    for start in (0 * TRUTH, np.arange(30), np.where(np.arange(30) < 20, 7, 42)):
        initvals = {"z": start if name in OWN else start[:, None]}
        if name == "ibp" and start.any():
            with pytest.raises(ValueError, match="starting value of 'z'"):
                fit(model, step=step, initvals=initvals)
        else:
            idata = fit(model, tune=300, step=step, initvals=initvals)
            assert grouping(estimate(idata)) == grouping(TRUTH)


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("mixture", TRUTH + 0.5, "be whole numbers"),
        ("mixture", TRUTH[1:], "have a label for each of 30 rows"),
        ("ibp", np.ones((30, 31), int), "have 30 rows and at most max_features=30"),
    ],
)
def test_a_start_that_cannot_be_stored_is_refused(name, start, message):
    with pytest.raises(ValueError, match=f"initvals for 'z' must {message}"):
        fit(build(name), initvals={"z": start})


def test_a_thinned_search_is_as_long_as_a_plain_one():
    model = build("own crp")
    thinned, plain = fit(model, 1, 8, thin=4), fit(model, 4, 32)
    np.testing.assert_array_equal(thinned.posterior["w"][0, -1], plain.posterior["w"][0, -1])


@pytest.mark.parametrize("name", [*FEATURES, *long_except(OWN, "own ibp")])
def test_a_reused_step_repeats_a_fresh_one_whatever_numpys_seed(name):
    model = build(name)
    step = bnp.Gibbs(model=model)
    first = fit(model, 10, 20, chains=2, step=step)
    fit(model, 3, 0, step=step, random_seed=2)
    np.random.seed(7)  # noqa: NPY002
    again = fit(model, 10, 20, chains=2, step=step)
    xr.testing.assert_equal(first.posterior.to_dataset(), again.posterior.to_dataset())
    np.testing.assert_equal(answers(first), answers(again))
    assert np.random.random() == np.random.RandomState(7).random()  # noqa: NPY002
    moving = again.posterior["w" if name in OWN else "gamma"].values.reshape(20, -1)
    assert len(np.unique(moving, axis=0)) == 20


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators_neither_use_nor_disturb_numpys_seed(estimator):
    x = np.random.default_rng(0).normal(size=(60, 3))
    fits = []
    for seed in (1, 2):
        np.random.seed(seed)  # noqa: NPY002
        fits.append(estimator(6.0, n_init=1, random_state=0).fit(x).components_)
        estimator(6.0, n_init=1).fit(x)
        assert np.random.random() == np.random.RandomState(seed).random()  # noqa: NPY002
    np.testing.assert_array_equal(*fits)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_can_unpickle_every_step(method):
    """One model holds them all, as starting a worker takes longer than these chains do."""
    with build("own crp", X[:8]) as model:
        for name in FEATURES:
            build(name, LINKS[:8, :8] if name == "network" else X[:8], name=name)
    step = bnp.Gibbs(model=model)
    alone = fit(model, 5, 5, chains=2, step=step).posterior
    apart = fit(model, 5, 5, chains=2, step=step, cores=2, mp_ctx=method).posterior
    xr.testing.assert_equal(alone.to_dataset(), apart.to_dataset())
    assert not any(np.array_equal(*apart[f"{name}::gamma"].values) for name in FEATURES)


@pytest.mark.parametrize("name", [*FEATURES, *OWN])
def test_the_estimate_comes_from_all_draws(name):
    idata = fitted(name).copy(deep=True)
    z = idata.posterior["z"].values
    z[0, [0, -1]] = z[0, [0, -1]][:, np.random.default_rng(0).permutation(30)]
    assert grouping(estimate(idata)) == grouping(TRUTH)


@pytest.mark.parametrize("name", TABLES)
def test_the_order_of_slots_changes_no_query(name):
    idata = fitted(name)
    other = idata.copy(deep=True)
    draws = {key: value.values[0] for key, value in other.posterior.data_vars.items()}
    z = draws["z"]
    if name == "mixture":
        z[:] = other.posterior.sizes["cluster"] - 1 - z
        for key in (key for key in draws if "cluster" in other.posterior[key].dims):
            draws[key][:] = draws[key][:, ::-1].copy()
    else:
        for own, effects in zip(z, draws["effects"], strict=True) if name == "product" else ():
            ends = np.cumsum(own.max(0)[own.any(0)] + 1)
            effects[: ends[-1]] = np.concatenate(np.split(effects[: ends[-1]], ends)[::-1])
        z[:] = z[..., ::-1].copy()
        if name == "ibp":
            draws["effects"][:] = draws["effects"][:, ::-1].copy()
        if name == "views":
            draws["view"][:] = np.where(draws["view"] < 0, -1, z.shape[-1] - 1 - draws["view"])
    before, after = answers(idata), answers(other)
    for key in ("summary", "estimate", "similarity", "left out"):
        np.testing.assert_allclose(after[key], before[key], atol=1e-8, err_msg=key)
    before, after = (bnp.predict(each, X[:4]) for each in (idata, other))
    xr.testing.assert_allclose(before, after, atol=1e-8)


@pytest.mark.parametrize("name", OWN)
def test_labels_do_not_leak_from_a_hand_written_model(name):
    idata, rng = fitted(name), np.random.default_rng(0)
    other = idata.copy(deep=True)
    for z, w in zip(other.posterior["z"].values[0], other.posterior["w"].values[0], strict=True):
        order = rng.permutation(len(w))
        z[:], w[:] = np.argsort(order)[z] if z.ndim == 1 else z[:, order], w[order]
    np.testing.assert_equal(answers(other), answers(idata))
