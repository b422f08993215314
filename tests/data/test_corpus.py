"""Every form of a corpus gives the same words, and nothing else becomes a term."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bnp_models as bnp
from bnp_models._pymc.builder import descriptions
from bnp_models.data.corpus import as_corpus, corpus_like

RNG = np.random.default_rng(0)
TERMS = ["butter", "flour", "goal", "id", "match", "oven", "total", "year"]
RATES = np.kron(np.eye(2), [0.4, 0.3, 0.2, 0.1])
COUNTS = pd.DataFrame([RNG.multinomial(20, RATES[d % 2]) for d in range(40)], columns=TERMS)
CLEAN = as_corpus(COUNTS)
BAGS = [[(j, n) for j, n in enumerate(row) if n] for row in COUNTS.values.tolist()]
NUMBERED = np.array([(d, j, n) for d, bag in enumerate(BAGS) for j, n in bag])
TRIPLES = pd.DataFrame(NUMBERED, columns=["doc", "word", "n"]).assign(
    word=np.array(TERMS)[NUMBERED[:, 1]]
)


def assert_clean(corpus):
    assert list(corpus.terms) == TERMS
    np.testing.assert_array_equal(corpus[:2], CLEAN[:2])


@pytest.mark.parametrize(
    "extra",
    [
        {"doc_id": np.r_[101:121, 122:142]},
        {"nr": np.r_[1:21, 22:42]},
        {"pmid": RNG.integers(10**5, 10**6, 40)},
        {"published": RNG.integers(1990, 2020, 40)},
        {"day": 20240201 + RNG.integers(28, size=40)},
        {"all": 20},
        {"n_words": 20 + RNG.integers(9, size=40)},
        {"Year": 2020, "Total": 20, "ID": RNG.permutation(40), "author": "Ann"},
    ],
    ids=",".join,
)
def test_what_describes_a_document_is_no_term(extra):
    frame = COUNTS.assign(**extra)[[*TERMS[:3], *extra, *TERMS[3:]]]
    for read in (as_corpus, lambda new: corpus_like(new, CLEAN.terms)):
        with pytest.warns(bnp.DataWarning, match=f"Not counted .*'{next(iter(extra))}' looks like"):
            assert_clean(read(frame))


def test_the_vocabulary_says_which_columns_are_terms():
    frame = COUNTS.assign(published=2000)
    assert len(as_corpus(frame, list(frame)).term) == 40 * 2020
    assert_clean(as_corpus(frame, TERMS))
    with pytest.raises(ValueError, match="'x8' of counts looks like years"):
        as_corpus(frame.to_numpy())


@pytest.mark.parametrize("length", [30, 300, 10_000])
@pytest.mark.parametrize("n_terms", [2, 3, 8, 50])
def test_common_terms_stay(length, n_terms):
    rng, zipf = np.random.default_rng(1), 1 / np.arange(1, n_terms + 1)
    for n_documents in (4, 12, 60):
        rates = rng.dirichlet(20 * zipf, n_documents)
        counts = rng.multinomial(rng.poisson(length, n_documents), rates)
        assert len(as_corpus(counts).term) == counts.sum()


def test_names_may_be_in_any_column_and_be_numbers_or_empty(tmp_path):
    titles = ["1984", "Emma", None, "Ulysses", " "]
    frame = COUNTS[:5].assign(title=titles)[["butter", "title", *TERMS[1:]]]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for each in (frame, frame.set_index("title"), bnp.read_table(tmp_path / "a.csv")):
        assert list(as_corpus(each).documents) == ["1984", "Emma", "(row 2)", "Ulysses", "(row 4)"]
    with pytest.raises(ValueError, match="not numbers, under 'oven'"):
        as_corpus(COUNTS.assign(oven=["x", *COUNTS["oven"][1:]]))


@pytest.mark.parametrize(
    ("counts", "vocabulary"),
    [
        (TRIPLES, None),
        (TRIPLES[["n", "word", "doc"]].sample(frac=1, random_state=0), None),
        (TRIPLES.set_axis(["novel", "stem", "uses"], axis=1).astype({"novel": str}), None),
        (TRIPLES.values.tolist(), set(TERMS)),
        (COUNTS.reset_index().melt("index"), None),
        (TRIPLES.assign(tf_idf=0.5), None),
        (TRIPLES.loc[TRIPLES.index.repeat(TRIPLES["n"]), ["doc", "word"]], None),
        (NUMBERED, TERMS),
        (RNG.permutation(NUMBERED) + np.array([1, 1, 0]), TERMS),
        (BAGS, TERMS),
        (BAGS, dict(enumerate(TERMS))),
        ([Counter({TERMS[j]: n for j, n in bag}) for bag in BAGS], None),
        (COUNTS.values, dict(list(enumerate(TERMS))[::-1])),
        (sparse.csr_array(COUNTS), {term: j for j, term in list(enumerate(TERMS))[::-1]}),
        (COUNTS.values, pd.Series(range(8), TERMS)[::-1]),
        (pd.DataFrame(COUNTS.values), pd.Series(TERMS)),
        (COUNTS, set(TERMS)),
    ],
)
def test_triples_bags_and_vocabularies(counts, vocabulary):
    assert_clean(as_corpus(counts, vocabulary))


def test_new_documents_may_be_lists_too():
    for new in (TRIPLES, BAGS, NUMBERED):
        assert_clean(corpus_like(new, CLEAN.terms))
    assert corpus_like([[], [(2, 1)]], CLEAN.terms).lengths.tolist() == [0, 1]
    assert corpus_like(NUMBERED, as_corpus(BAGS).terms).term.tolist() == CLEAN.term.tolist()


def test_numbered_columns_are_named_by_their_numbers():
    assert list(as_corpus(pd.DataFrame(COUNTS.values).iloc[:, ::-1], TERMS).terms) == TERMS[::-1]


@pytest.mark.parametrize(
    ("counts", "vocabulary", "message"),
    [
        (COUNTS.values, set(TERMS), "is a set"),
        (COUNTS.values, dict.fromkeys(TERMS).keys(), "is a set"),
        (COUNTS.values, Counter(TERMS), "must number the terms"),
        (COUNTS.values, pd.Series(TERMS)[::-1], "out of order"),
        (COUNTS, TERMS[::-1], "'year' where counts has the column 'butter'"),
        (COUNTS, list("abcdefgh"), "names its own columns"),
        (BAGS, TERMS[:4], "the term number 4"),
        (NUMBERED + np.array([0, 1, 0]), [*TERMS, "zebra"], "from 0 or from 1"),
    ],
)
def test_a_vocabulary_that_could_be_misattached_is_refused(counts, vocabulary, message):
    with pytest.raises(ValueError, match=message):
        as_corpus(counts, vocabulary)


@pytest.mark.parametrize(
    "counts",
    [
        TRIPLES.groupby(["doc", "word"])["n"].sum(),
        TRIPLES.set_index("doc"),
        TRIPLES.set_index(["doc", "word"]),
        TRIPLES.rename(columns={"n": "word_count"}).assign(year=2020),
        pd.Series(BAGS),
    ],
)
def test_triples_in_an_index_and_bags_in_a_series(counts):
    assert_clean(as_corpus(counts, TERMS))
    assert_clean(corpus_like(counts, CLEAN.terms))


def test_a_row_of_totals_is_no_document():
    with pytest.warns(bnp.DataWarning, match="'Total' holds the others' totals"):
        assert_clean(as_corpus(pd.concat([COUNTS.sum().to_frame("Total").T, COUNTS])))


def test_new_documents_keep_the_fitted_numbering():
    from_one = [[(j + 1, n) for j, n in bag] for bag in BAGS]
    (fitted,) = descriptions(bnp.hdp_topics(from_one, vocabulary=dict(enumerate(TERMS, 1))))
    assert corpus_like([[(4, 1)]], CLEAN.terms, fitted.details["first"]).term.tolist() == [3]


def test_one_term_is_no_corpus():
    with pytest.raises(ValueError, match="the one term 'goal'"):
        bnp.hdp_topics(COUNTS[["goal"]])
