"""The topic model, whole: against enumeration, and as a user meets it."""

import functools
import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import quick
from reference import groups as ref
from reference import mixtures
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical
from scipy import sparse
from scipy.special import softmax

import bnp_models as bnp
from bnp_models.moves.partitions.franchise import table_counts
from bnp_models.results.component import any_component

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning"),
]
COUNTS = np.array([[2, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 1]])
WORDS, DOCUMENTS = [0, 0, 2, 3], [0, 0, 0, 2]
FIXED = {"concentration": 2, "group_concentration": 1, "smoothing": 0.3}
BARS = np.vstack([np.repeat(np.eye(5), 5, axis=1), np.tile(np.eye(5), 5)]) / 5


def joint(words=WORDS, documents=DOCUMENTS, **given):
    top, own, e = (FIXED | given).values()
    marginal = mixtures.by_column(mixtures.polya([e] * 4))
    return ref.joint(np.array(words)[:, None], documents, marginal, top, own)


@functools.cache
def fitted():
    return quick(bnp.hdp_topics(COUNTS, **FIXED), 3600, 20, 1)


def bars():
    rng = np.random.default_rng(7)
    weights = rng.dirichlet(np.ones(10), 520)
    counts = pd.DataFrame(rng.multinomial(100, weights @ BARS)).add_prefix("pixel")
    counts.iloc[3] = 0
    return counts, weights


def test_the_posterior_matches_enumeration():
    assert_frequencies(list(map(canonical, fitted().posterior["z"].values[0])), normalise(joint()))


@pytest.mark.long
@pytest.mark.parametrize(
    ("key", "prior", "grid"),
    [
        ("concentration", None, mixtures.gamma_grid(1, 1)),
        ("group_concentration", None, mixtures.gamma_grid(1, 0.1)),
        ("smoothing", None, mixtures.log_normal_grid(0.05, 1.5)),
        ("smoothing", pm.Gamma.dist(2, 2), mixtures.gamma_grid(2, 2)),
    ],
)
def test_each_hyperparameter_is_learned(key, prior, grid):
    law, mean_log = mixtures.integrate(grid, lambda value: joint(**{key: value}))
    posterior = quick(bnp.hdp_topics(COUNTS, **FIXED | {key: prior}), 3600, 200, 1).posterior
    assert_frequencies(list(map(canonical, posterior["z"].values[0])), normalise(law))
    assert_mean(np.log(posterior[key].values[0]), mean_log, 0.05)


def test_the_density_and_the_forward_draws_that_pymc_sees():
    model, z = bnp.hdp_topics(COUNTS, **FIXED), np.array([1, 1, 3, 1], "int8")
    logp = model.compile_fn(model.logp([model["y"]]), inputs=[model.rvs_to_values[model["z"]]])
    polya = mixtures.polya([0.3] * 4)
    assert logp({"z": z}) == pytest.approx(math.log(polya(np.array([0, 0, 3])) / 4))
    drawn = pm.draw(model["y"], 12_000, random_seed=1)
    same = 4 * sum(joint([0, 0], [0, 0]).values()), 4 * sum(joint([0, 0], [0, 1]).values())
    assert_mean(drawn[:, [1, 3]] == drawn[:, :1], same, 0.006)
    assert_mean(drawn[:, 0, None] == np.arange(4), 0.25, 0.006)


def test_labels_times_terms_do_not_wrap():
    model = bnp.hdp_topics(sparse.coo_array(([2, 2], ([0, 0], [0, 64])), (1, 128)), **FIXED)
    logp = model.compile_fn(model.logp([model["y"]]), inputs=[model.rvs_to_values[model["z"]]])
    apart = -4 * math.log(128)
    assert logp({"z": np.array([0, 2, 1, 3], "int8")}) == pytest.approx(apart)
    drawn = pm.draw(model["y"], 3000, random_seed=1)
    assert_mean(drawn.mean(1), 63.5, 0.6)


@pytest.mark.long
def test_calibration_runs_on_it():
    model = bnp.hdp_topics(np.arange(9).reshape(3, 3) % 3)
    assert bnp.check_calibration(model, 20, draws=100, tune=20, random_seed=1, progressbar=False)


def test_a_new_documents_score_matches_enumeration():
    scores = bnp.score(fitted(), [[2, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    exact = [
        sum(joint(WORDS + new, DOCUMENTS + [3] * len(new)).values()) / sum(joint().values())
        for new in ([0, 0, 1], [3], [])
    ]
    np.testing.assert_allclose(scores, np.log(exact), atol=0.04)
    assert scores["n_words"].values.tolist() == [3, 1, 0]


def test_resuming_finds_tables_with_the_stored_counts():
    idata = fitted()
    assert "tables" not in idata.posterior
    for draw in range(40):
        stored = {key: each.values[0, draw] for key, each in idata.posterior.data_vars.items()}
        tables = any_component(idata).own("restore")(stored)["tables"]
        np.testing.assert_array_equal(table_counts(tables, stored["z"], 4), stored["n_tables"])
        np.testing.assert_array_equal(stored["z"][tables], stored["z"])
        np.testing.assert_array_equal(np.array(DOCUMENTS)[tables], DOCUMENTS)


@pytest.mark.long
def test_the_bars_give_their_ten_topics_and_each_documents_weights():
    counts, weights = bars()
    idata = bnp.sample(bnp.hdp_topics(counts[:500]), random_seed=1, quiet=True)
    found = bnp.topics(idata, n_words=5)
    assert idata.posterior.sizes["draw"] == 100
    which = np.argmax(found["probability"].values @ BARS.T, axis=1)
    assert sorted(which) == list(range(10))
    for words, bar in zip(found["top_words"].values, BARS[which], strict=True):
        assert set(words) == set(counts.columns[bar > 0])
    np.testing.assert_allclose(found["weight"].sel(document=3), found["share"], atol=0.02)
    new = bnp.topics(idata, counts[500:].iloc[:, ::-1])
    for each in (found, new):
        truth = weights[each["document"].values][:, which]
        assert np.corrcoef(each["weight"].values.ravel(), truth.ravel())[0, 1] > 0.8
        assert 0 < each["rest"].min() < each["rest"].mean() < 0.05
    assert sum(ax.get_visible() for ax in bnp.plots.topics(idata).flat) == 10


def broad(n_documents, length, seed):
    """Draw from two topics whose cosine is about 0.75."""
    rng = np.random.default_rng(seed)
    topics, weights = rng.dirichlet(np.full(100, 3), 2), rng.dirichlet([1, 1], n_documents)
    return rng.multinomial(length, weights @ topics), topics, weights


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_two_broad_topics_give_weights_nearly_as_good_as_if_they_were_known(seed):
    counts, topics, weights = broad(150, 300, seed)
    found = bnp.topics(quick(bnp.hdp_topics(counts), 100, 100, 2))["weight"].values[:, :2]
    grid = np.linspace(0, 1, 201)
    belief = softmax(counts @ np.log(np.c_[grid, 1 - grid] @ topics).T, axis=1)
    least = np.abs(belief @ grid - weights[:, 0]).mean()
    assert min(np.abs(each - weights).mean() for each in (found, found[:, ::-1])) < 1.3 * least


def test_the_advice_blames_large_topics_only_if_they_differ():
    counts, topics, weights = broad(40, 400, 0)
    idata, rng = quick(bnp.hdp_topics(counts), 24, 0, 2), np.random.default_rng(0)
    terms = idata.observed_data["y"].values.astype(int)

    def advice(second_chain):
        for chain, each in enumerate([weights, second_chain]):
            odds = np.repeat(each, 400, axis=0) * topics.T[terms]
            labels = rng.random((24, len(terms))) * odds.sum(1) < odds[:, 0]
            idata.posterior["z"].values[chain] = labels
        return any_component(idata).own("advice")()

    assert advice(weights).startswith("A topic model's small topics")
    assert "topics [0, 1] vary by up to 0.0" in advice(0.15 + 0.7 * weights)


def test_labels_do_not_matter():
    idata, rng = quick(bnp.hdp_topics(bars()[0][:150]), 20, 50, 4), np.random.default_rng(0)
    other, posterior = idata.copy(deep=True), idata.posterior
    for at in np.ndindex(4, 20):
        order = rng.permutation(posterior.sizes["cluster"])
        other.posterior["z"].values[at] = order[posterior["z"].values[at]]
        other.posterior["n_tables"].values[at][order] = posterior["n_tables"].values[at]
    found = bnp.topics(idata)
    assert found.sizes["topic"] > 3
    xr.testing.assert_allclose(bnp.topics(other), found)


@pytest.mark.parametrize(
    "given",
    [
        sparse.csr_matrix(COUNTS),
        sparse.coo_array(([1, 1, 1, 1], ([2, 0, 0, 0], [3, 0, 2, 0])), (3, 4)),
        COUNTS.astype(float).tolist(),
        pd.DataFrame(COUNTS).astype(pd.SparseDtype(int, 0)),
        pd.DataFrame(COUNTS).astype("Int64"),
        pd.DataFrame(COUNTS, list("abc")).reset_index(),
        xr.DataArray(COUNTS),
    ],
)
def test_every_container_gives_the_same_words(given):
    model = bnp.hdp_topics(given)
    assert model.rvs_to_values[model["y"]].data.tolist() == WORDS
    assert model["groups"].eval().tolist() == DOCUMENTS


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[1, -2]], {"vocabulary": ["a", "b"]}, "-2 for the term 'b' in document 0.*negative"),
        (sparse.csr_array([[1, 0], [0.5, 0]]), {}, "0.5 .* document 1.*tf-idf"),
        ([[1, np.nan]], {}, "has the count 0"),
        ([[0, 0]], {}, "no words"),
        ([[1e12]], {}, "at most 20,000,000"),
        (["a cat", "a dog"], {}, "CountVectorizer"),
        ([[1, 2]], {"vocabulary": ["a"]}, "1 terms.*2 columns"),
        ([[1, 2]], {"vocabulary": ["a", "a"]}, "'a' twice"),
        ([[1, 2]], {"smoothing": 0}, "smoothing must be"),
    ],
)
def test_bad_input_names_its_cause(counts, options, message):
    with pytest.raises(ValueError, match=message):
        bnp.hdp_topics(counts, **options)


def test_unseen_words_are_left_out_with_a_warning():
    idata = fitted().isel(draw=slice(30))
    with pytest.warns(bnp.DataWarning, match="3 of the 5 words.*'zebra'"):
        scores = bnp.score(idata, pd.DataFrame({"zebra": [3], "x2": [1], "x0": [1]}))
    assert scores.item() == bnp.score(idata, [[1, 0, 1, 0]]).item()
    for one in ({"x2": 1, "x0": 1}, pd.Series({"x2": 1, "x0": 1})):
        assert bnp.score(idata, one).item() == scores.item()
    with pytest.raises(ValueError, match=r"5 columns.*had 4"):
        bnp.score(idata, np.ones((1, 5)))


def test_doubtful_corpora_warn():
    noise = pd.DataFrame(np.random.default_rng(0).poisson(0.5, (20, 60)))
    with pytest.warns(bnp.DataWarning, match="'index' looks like"):
        bnp.hdp_topics(noise.reset_index())
    with pytest.warns(bnp.DataWarning, match="No topic"):
        found = bnp.topics(quick(bnp.hdp_topics(noise), 40, 40, 2))
    assert (found["rest"] == 1).all()


@pytest.mark.filterwarnings("ignore:No topic")
@pytest.mark.parametrize("counts", [[[1, 0]], [[7, 0]], [[3, 4, 0]]])
def test_the_smallest_corpora(counts):
    found = bnp.topics(quick(bnp.hdp_topics(counts), 20, 20, 2))
    assert found["weight"].sum() + found["rest"].sum() == pytest.approx(1)


def test_what_cannot_be_answered_says_so():
    idata = fitted().isel(draw=slice(30))
    for function in (bnp.partition, bnp.describe_clusters, bnp.weights, bnp.impute):
        with pytest.raises(ValueError, match=r"bnp\.topics"):
            function(idata)
    with pytest.raises(ValueError, match="only new documents"):
        bnp.score(idata)
    for cut in ({"term": [2, 0, 1, 3]}, {"document": [0, 1]}, {"row": [3, 2, 1, 0]}):
        with pytest.raises(ValueError, match="whole result"):
            bnp.topics(idata.isel(cut))
    with pytest.warns(bnp.CapWarning, match="max_topics=1"):
        quick(bnp.hdp_topics(COUNTS, max_topics=1), 5, 5, 1)
