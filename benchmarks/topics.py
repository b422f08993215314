"""The topic model: beside tomotopy on Reuters, and on bars, broad topics and a million words.

Run it with `uv run --with tomotopy --with lda`. Arguments: "reuters", "bars", "broad", "large".
"""

import common  # isort: skip

import importlib.util
import sys
import time
import warnings

import numpy as np
from scipy import sparse

import bnp_models as bnp

QUIET = {"quiet": True, "compute_convergence_checks": False}
STATES = 10  # Evenly spaced over the second half of each run.
PASSES = 30
AS_TOMOTOPY = {"group_concentration": 0.1, "smoothing": 0.01}


def perplexities(states, held_out):
    """Score half of each document's words given the others: by the last state, and by them all.

    A state is the topics' term probabilities and the Dirichlet prior of a document's weights. The
    weights are inferred under that prior, by collapsed variational Bayes (Asuncion et al., 2009).
    """
    given = np.random.default_rng(0).binomial(held_out, 0.5)
    asked, predictions = held_out - given, []
    for topics, prior in states:
        weights = []
        for counts in given:
            likelihoods = topics.T[np.repeat(np.arange(len(counts)), counts)]
            beliefs = np.zeros_like(likelihoods)
            for _ in range(PASSES):
                beliefs = likelihoods * (np.maximum(beliefs.sum(0) - beliefs, 0) + prior)
                beliefs /= beliefs.sum(1, keepdims=True)
            weights.append((beliefs.sum(0) + prior) / (counts.sum() + prior.sum()))
        predictions.append(np.array(weights) @ topics)
    both = predictions[-1], np.mean(predictions, axis=0)
    return [np.exp(-(asked * np.log(each)).sum() / asked.sum()) for each in both]


def as_state(counts, smoothing, tables, concentration):
    topics = counts + smoothing
    return topics / topics.sum(1, keepdims=True), concentration * tables / tables.sum()


def ours(counts, seed, sweeps, **hypers):
    start, draws = time.perf_counter(), sweeps // 20
    options = {"draws": draws, "tune": draws, "chains": 1, "random_seed": seed}
    idata = bnp.sample(bnp.hdp_topics(counts, **hypers), **options, **QUIET)
    seconds, terms, states = time.perf_counter() - start, idata.observed_data["y"].values, []
    for at in np.linspace(0, draws - 1, STATES).round().astype(int):
        draw = hypers | {key: each.values[0, at] for key, each in idata.posterior.items()}
        found, used = np.zeros((len(draw["n_tables"]), counts.shape[1])), draw["n_tables"] > 0
        np.add.at(found, (draw["z"], terms.astype(int)), 1)
        tables, concentration = draw["n_tables"][used], draw["group_concentration"]
        states.append(as_state(found[used], draw["smoothing"], tables, concentration))
    return seconds, states


def theirs(counts, seed, sweeps, **options):
    import tomotopy

    model, seconds, states = tomotopy.HDPModel(seed=seed, **options), 0.0, []
    for row in counts:
        model.add_doc([str(term) for term in np.repeat(np.arange(len(row)), row)])
    for part in range(2 * STATES):
        seconds += common.seconds(lambda: model.train(sweeps // (2 * STATES), workers=1), 1)
        live = [k for k in range(model.k) if model.is_live_topic(k)]
        found = np.zeros((len(live), counts.shape[1]))
        smoothed = np.array([model.get_topic_word_dist(k, normalize=False) for k in live])
        found[:, list(map(int, model.used_vocabs))] = np.round(smoothed - model.eta)
        if part >= STATES:  # It does not give each topic's tables, so its words stand in.
            states.append(as_state(found, model.eta, found.sum(1), model.alpha))
    return seconds, states


def reuters():
    if not all(map(importlib.util.find_spec, ("lda", "tomotopy"))):
        return common.skip("tomotopy or lda", "Run with `uv run --with tomotopy --with lda`.")
    import lda.datasets

    counts = lda.datasets.load_reuters().astype(int)
    held_out = np.arange(len(counts)) % 5 == 0
    ours(counts[:20], 0, 20)  # Load the compiled code.
    common.header("Reuters, means of 3 seeds", "Seconds", "Topics", "Last state", "Ten states")
    for name, run, sweeps, options in [
        ("hdp_topics, 200 sweeps", ours, 200, {}),
        ("hdp_topics, 2,000 sweeps, as in a default chain", ours, 2000, {}),
        ("hdp_topics, 400 sweeps, fixed at tomotopy's defaults", ours, 400, AS_TOMOTOPY),
        ("tomotopy, its defaults, 1,000 sweeps", theirs, 1000, {}),
        ("tomotopy, initial_k=50, 100 sweeps", theirs, 100, {"initial_k": 50}),
        ("tomotopy, initial_k=50, 500 sweeps", theirs, 500, {"initial_k": 50}),
    ]:
        runs = (run(counts[~held_out], seed, sweeps, **options) for seed in (1, 2, 3))
        found = [(t, len(s[-1][1]), *perplexities(s, counts[held_out])) for t, s in runs]
        seconds, *rest = np.mean(found, axis=0)
        common.row(name, f"{seconds:.1f}", *(f"{each:,.0f}" for each in rest))


def bars():
    """The corpus of Griffiths and Steyvers (2004): 2,000 documents of 100 words."""
    truth, exact = np.vstack([np.repeat(np.eye(5), 5, axis=1), np.tile(np.eye(5), 5)]) / 5, 0
    for seed in range(5000, 5003):
        rng = np.random.default_rng(seed)
        counts = rng.multinomial(100, rng.dirichlet(np.ones(10), 2000) @ truth)
        idata = bnp.sample(bnp.hdp_topics(counts), random_seed=seed, **QUIET)
        found = bnp.topics(idata)["probability"].values
        distances = np.abs(found[:, None] - truth).sum(2).min(0) / 2
        exact += len(found) == 10 and distances.max() < 0.1
        common.report(f"Seed {seed}", f"{len(found)} topics; total variation {distances.max():.3f}")
    common.report("Default fits that give the ten bars and no other topic", f"{exact} of 3")


def em_weights(counts, rng):
    """Fit two topics by 500 steps of EM."""
    weights, topics = rng.dirichlet([1, 1], len(counts)), rng.dirichlet([10] * counts.shape[1], 2)
    for _ in range(500):
        ratio = counts / (weights @ topics)
        both = weights * (ratio @ topics.T), topics * (weights.T @ ratio)
        weights, topics = (each / each.sum(1, keepdims=True) for each in both)
    return weights


def broad():
    """Two topics whose cosine is about 0.75. An error is the mean over the documents' weights."""
    common.header("Documents x words, terms; 3 seeds", "Error", "EM's", "Seconds")
    for n_documents, length, n_terms in [(300, 100, 200), (100, 500, 300), (40, 1500, 100)]:
        found = []
        for seed in range(5000, 5003):
            rng = np.random.default_rng(seed)
            truth = rng.dirichlet([1, 1], n_documents)
            counts = rng.multinomial(length, truth @ rng.dirichlet(np.full(n_terms, 3), 2))
            start = time.perf_counter()
            idata = bnp.sample(bnp.hdp_topics(counts), chains=1, random_seed=seed, **QUIET)
            seconds = time.perf_counter() - start
            both = bnp.topics(idata)["weight"].values[:, :2], em_weights(counts, rng)
            errors = [min(np.abs(w - t).mean() for t in (truth, truth[:, ::-1])) for w in both]
            found.append([*errors, seconds])
        means = (f"{each:.3f}" for each in np.mean(found, axis=0))
        common.row(f"{n_documents} x {length}, {n_terms}", *means)


def large():
    import resource  # Windows has none.

    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(20_000, 0.01), 50)
    rows = (rng.multinomial(200, each @ truth) for each in rng.dirichlet(np.full(50, 0.1), 5000))
    counts = sparse.vstack(list(map(sparse.csr_array, rows)))
    idata = bnp.sample(bnp.hdp_topics(counts), sweeps=2, random_seed=1, quiet=True)
    found = bnp.topics(idata)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kilobytes.
    common.report(
        "A million words from 50 topics, with the default draws, of two sweeps each",
        f"{idata.nbytes / 1e9:.2f} GB, at most {peak:.1f} GB; {found.sizes['topic']} topics",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)
    for part in (reuters, bars, broad, large):
        if not sys.argv[1:] or part.__name__ in sys.argv:
            part()
