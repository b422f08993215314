"""Awkward data: its units, its shape, its columns, and what holds it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pitfalls.subjects import (
    ESTIMATORS,
    LINKS,
    OWN,
    SHORT_SEARCH,
    TABLES,
    TRUTH,
    X,
    assert_finite,
    build,
    estimate,
    estimated,
    fit,
    fitted,
    grouping,
    groups_of,
)
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari
from tiers import long_except

import bnp_models as bnp
from bnp_models.data.table import as_table

pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings(SHORT_SEARCH)]
UNITS = [(1e-6, 0), (1e6, 1e9)]
FRAME = pd.DataFrame(X, columns=["length", "width"])
DEGENERATE = np.c_[X, X[:, 0], X @ [2, -1], 10.5 * TRUTH, np.full(30, 2.5)]


@pytest.mark.parametrize("name", TABLES)
def test_queries_answer_in_the_users_units(name):
    usual = bnp.score(fitted(name), X[:4])
    for scale, shift in UNITS:
        x = scale * X + shift
        idata = fit(build(name, x))
        assert grouping(estimate(idata)) == grouping(TRUTH)
        np.testing.assert_allclose(bnp.score(idata, x[:4]) + 2 * np.log(scale), usual, atol=0.4)
        filled = bnp.impute(idata, x[:2] * [1, np.nan])["x1"]
        np.testing.assert_allclose((filled - shift) / scale, [0, 8], atol=1)
        drawn = (bnp.simulate(idata, 200, given={"x0": x[1, 0]}, random_seed=1) - shift) / scale
        assert drawn["x1"].median() == pytest.approx(8, abs=1)


@pytest.mark.long
@pytest.mark.parametrize("name", OWN)
def test_a_hand_written_model_assumes_no_units(name):
    usual = grouping(estimate(fitted(name)))
    assert len(set(usual)) > 1
    for scale, shift in UNITS:
        assert grouping(estimate(fit(build(name, scale=scale, shift=shift)))) == usual


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators_answer_in_the_users_units(estimator):
    for scale, shift in UNITS:
        found = estimated(estimator, scale * X + shift)
        assert groups_of(found) == grouping(TRUTH)
        held = found.allocation_ if estimator is bnp.BPMeans else np.eye(2)[found.labels_]
        means = (held @ found.components_ - shift) / scale
        np.testing.assert_allclose(means, 8 * np.eye(2)[TRUTH], atol=1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators_warn_once_of_a_column_that_decides_the_fit(estimator):
    message = "spread of 'extra'.*'(length|width)'.*StandardScaler"
    with pytest.warns(bnp.DataWarning, match=message) as caught:
        estimated(estimator, FRAME.assign(extra=1e3 * X[:, 0] + 0.5))
    assert [each.filename for each in caught] == [estimated.__code__.co_filename]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators_refuse_an_identifier_and_a_code(estimator):
    with pytest.raises(ValueError, match=r"'extra' \(an identifier"):
        estimated(estimator, FRAME.assign(extra=np.arange(30)[::-1] + 100))
    rated = FRAME.assign(extra=np.resize([1, 2, 3, 4, 5, 1, 2, 3, 4, 99], 30))
    with pytest.raises(ValueError, match="'extra' of X has 99, a code"):
        estimated(estimator, rated)
    assert estimator(missing=[], random_state=0).fit(rated).n_features_in_ == 3


def test_an_identifier_shows_in_a_sample():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=30_000), rng.permutation(30_000)]
    with pytest.raises(ValueError, match=r"'x1' \(an identifier"):
        bnp.DPMeans().fit(x)


def test_a_path_tells_of_a_dominant_column_once():
    with pytest.warns(bnp.DataWarning, match="spread of 'x1'") as caught:
        bnp.penalty_path(bnp.DPMeans(max_iter=2), X * [1, 1e3], [1e9, 1e10])
    assert len(caught) == 1


@pytest.mark.parametrize("name", TABLES)
def test_factories_leave_identifiers_out_and_name_an_empty_column(name):
    with pytest.warns(bnp.DataWarning, match="'number' .an identifier.*'tag' .an identifier"):
        model = build(name, FRAME.assign(number=range(30), tag=[f"bird {i}" for i in range(30)]))
    assert model.coords["column"] == ("length", "width")
    with pytest.raises(ValueError, match="'extra' has no values"):
        build(name, FRAME.assign(extra=np.nan))


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("cell", [np.nan, np.inf, "text"])
def test_estimators_name_a_column_that_they_cannot_use(estimator, cell):
    with pytest.raises(ValueError, match="Column 'extra'"):
        estimated(estimator, FRAME.assign(extra=cell))


@pytest.mark.filterwarnings("ignore:The data push")
@pytest.mark.parametrize("name", TABLES)
def test_degenerate_columns_leave_every_answer_finite(name):
    with pytest.warns(bnp.DataWarning):
        model = build(name, DEGENERATE)
    assert_finite(fit(model, tune=20))


@pytest.mark.filterwarnings("ignore::bnp_models.CapWarning")
@pytest.mark.parametrize("name", long_except(OWN, "own crp", "own product"))
def test_a_hand_written_model_takes_degenerate_columns(name):
    idata = fit(build(name, DEGENERATE))
    assert_finite(idata)
    assert not set(grouping(estimate(idata))[::2]) & set(grouping(estimate(idata))[1::2])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators_take_degenerate_columns_and_tiny_data(estimator):
    assert groups_of(estimated(estimator, DEGENERATE)) == grouping(TRUTH)
    for n in (1, 2, 3):
        found = estimated(estimator, X[:n])
        assert len(groups_of(found)) == n
        assert np.isfinite([found.objective_, *found.components_.ravel()]).all()


@pytest.mark.filterwarnings("ignore::bnp_models.CapWarning")
@pytest.mark.parametrize("name", [*TABLES, "network", "own crp", "own ibp"])
def test_tiny_data_works_or_says_what_it_needs(name):
    for n in (1, 2, 3):
        data = LINKS[:n, :n] if name == "network" else X[:n]
        if n == 1 and name not in OWN:
            with pytest.raises(ValueError, match=r"at least (2|two)"):
                build(name, data)
        else:
            assert_finite(fit(build(name, data), tune=10))


def test_arrow_columns_are_read_like_any_others():
    birds = bnp.datasets.penguins()
    arrow = pa.table(birds).to_pandas(types_mapper=pd.ArrowDtype)
    texts = birds.astype({"species": str}).convert_dtypes(dtype_backend="pyarrow")
    for frame in (arrow, texts):
        np.testing.assert_equal(as_table(frame).values, as_table(birds).values)
    assert isinstance(arrow["species"].dtype, pd.ArrowDtype)


def test_imputing_keeps_any_labels():
    index = pd.MultiIndex.from_product([range(15), ["a", "b"]])
    frame = pd.DataFrame(np.where(np.eye(30, 2), np.nan, X), index)
    filled = bnp.impute(fit(build("mixture", frame)), frame)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)
    assert filled.notna().all(axis=None)


def flavours(x):
    frozen = x.astype(float)
    frozen.flags.writeable = False
    nullable = pd.DataFrame(x).add_prefix("x").astype("Int64")
    return [x, x.astype("float32"), np.asfortranarray(x, float), frozen, nullable, x.tolist()]


def assert_flavours_agree(answer, x, rtol=1e-12):
    expected = answer(x.astype(float))
    for given, untouched in zip(flavours(x), flavours(x), strict=True):
        np.testing.assert_allclose(answer(given), expected, rtol=rtol, atol=1e-13)  # A mean is 0.
        np.testing.assert_array_equal(given, untouched)
    with pytest.raises(TypeError, match="toarray"):
        answer(sparse.csr_array(x))


@pytest.mark.parametrize("name", TABLES)
def test_queries_take_every_flavour_of_array(name):
    def answer(new):
        found = bnp.predict(fitted(name), new, columns="x1")
        return [*bnp.score(fitted(name), new), *found["mean"].values.ravel()]

    assert_flavours_agree(answer, X[:2].round().astype(int))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators_take_every_flavour_of_array(estimator):
    x = (5 * X).round().astype(int)
    assert_flavours_agree(lambda data: estimated(estimator, data).components_, x, rtol=1e-4)


def test_eight_groups_in_fifty_dimensions():
    rng, truth = np.random.default_rng(1), np.arange(400) % 8
    x = 2 * rng.normal(size=(8, 50))[truth] + rng.normal(size=(400, 50))
    found = {each: groups_of(estimated(each, x)) for each in ESTIMATORS}
    for name, tune in [("ibp", 500), ("product", 500), ("views", 150), ("own crp", 200)]:
        model = build(name, x, slots=20) if name in OWN else build(name, x)
        found[name] = grouping(estimate(fit(model, 10, tune)))
    assert [key for key, groups in found.items() if ari(truth, groups) < 0.99] == []


def four_wide_features(seed):
    rng = np.random.default_rng(seed)
    z = rng.integers(2, size=(80, 4))
    return rng.normal(z @ rng.normal(size=(4, 400)), 0.5), z


@pytest.mark.parametrize("seed", long_except([0, 4, 9], 0))
@pytest.mark.parametrize("name", long_except(["product", "own ibp", "own product"], "product"))
def test_features_are_born_in_four_hundred_dimensions(name, seed):
    """With the seeds 0 and 9, annealing alone holds three of the product's factors as four."""
    x, z = four_wide_features(seed)
    model = (
        build(name, 2 * x, slots=10 if name == "own ibp" else 6) if name in OWN else build(name, x)
    )
    assert bnp.check_recovery(fit(model, 10, 240 if name in OWN else 500, random_seed=seed), z)


def test_bp_means_finds_features_in_four_hundred_dimensions():
    x, z = four_wide_features(4)
    found = bnp.BPMeans(random_state=0).fit(x).allocation_
    assert sorted(found.T.tolist()) == sorted(z.T.tolist())
