"""The hierarchical mixture, whole: against enumeration, and as a user meets it."""

import functools
import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import quick
from reference import groups as ref
from reference import mixtures
from reference.compare import assert_frequencies, assert_mean, normalise
from reference.partitions import canonical, seating_probability

import bnp_models as bnp

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning"),
]
Y, GROUPS = np.array([[-1], [0.7], [-0.6], [0.9]]), ("a", "a", "b", "b")
BASE = bnp.NormalKnownVariance(0, 1, 0.5)
MARGINAL = mixtures.by_column(mixtures.known_variance(0, 1, 0.5))


def small(**options):
    options = {"concentration": 2, "group_concentration": 1} | options
    return bnp.hdp_mixture(Y, list(GROUPS), base=BASE, **options)


@functools.cache
def fitted():
    return quick(small(), 3600, 20, 1)


def evidence(x, groups, top=2, own=1):
    return sum(ref.joint(x, groups, MARGINAL, top, own).values())


def test_the_posterior_matches_enumeration():
    exact = normalise(ref.joint(Y, GROUPS, MARGINAL, 2, 1))
    assert sum(p * (max(z) + 1) for z, p in exact.items()) == pytest.approx(2.63800, abs=5e-6)
    assert_frequencies(list(map(canonical, fitted().posterior["z"].values[0])), exact)


@pytest.mark.long
@pytest.mark.parametrize(
    ("key", "prior", "rate"),
    [
        ("concentration", None, 1),
        ("group_concentration", None, 0.1),
        ("group_concentration", pm.Gamma.dist(1, 0.5), 0.5),
    ],
)
def test_each_concentration_is_learned(key, prior, rate):
    def joint_at(value):
        return ref.joint(
            Y, GROUPS, MARGINAL, *((value, 1) if key == "concentration" else (2, value))
        )

    law, mean_log = mixtures.integrate(mixtures.gamma_grid(1, rate), joint_at)
    posterior = quick(small(**{key: prior}), 6000 if prior is None else 3600, 300, 1).posterior
    assert_frequencies(list(map(canonical, posterior["z"].values[0])), normalise(law))
    assert_mean(np.log(posterior[key].values[0]), mean_log, 0.05)


def test_the_density_and_the_forward_draws_that_pymc_sees():
    model, tables, z = small(), [3, 3, 0, 1], [2, 2, 2, 0]
    terms = model.logp([model["tables"], model["z"]])
    logp = model.compile_fn(terms, mode="FAST_COMPILE")
    seatings = seating_probability((0, 0), 1, 0) * seating_probability((0, 1), 1, 0) / 24
    served = seating_probability((0, 0, 1), 2, 0) / 12

    def at(tables, z):
        return logp(
            {"tables": np.array(tables, model["tables"].dtype), "z": np.array(z, model["z"].dtype)}
        )

    assert at(tables, z) == pytest.approx(math.log(seatings * served))
    assert at([3, 3, 3, 1], z) == at(tables, [2, 1, 2, 0]) == -np.inf
    drawn = pm.draw(model["z"], 5000, random_seed=1, mode="FAST_COMPILE")
    assert_frequencies(list(map(canonical, drawn)), ref.prior(GROUPS, 2, 1))


def test_scores_of_known_groups_of_a_new_one_and_of_rows_left_out():
    parts = [fitted().isel(draw=slice(at, at + 60)) for at in range(0, 3600, 60)]
    new, total = (
        pd.DataFrame({"x0": [0.8, -1.2, 0.8], "group": ["a", "b", None]}),
        evidence(Y, GROUPS),
    )
    exact = [
        evidence(np.vstack([Y, y]), (*GROUPS, g or "c")) / total
        for y, g in zip([0.8, -1.2, 0.8], ["a", "b", ""], strict=True)
    ]
    assert_mean([np.exp(bnp.score(part, new).values) / exact for part in parts], 1, 0.01)
    exact = [total / evidence(np.delete(Y, i, 0), GROUPS[:i] + GROUPS[i + 1 :]) for i in range(4)]
    assert_mean([exact / np.exp(bnp.score(part).values) for part in parts], 1, 0.01)
    with pytest.warns(bnp.DataWarning, match="no group 'A'"):
        assert bnp.score(parts[0], {"x0": 0.8, "group": "A"}) == bnp.score(parts[0], {"x0": 0.8})


def test_weights_give_the_chance_that_a_new_row_joins_a_fitted_one():
    w, z = bnp.weights(fitted(), random_seed=1), fitted().posterior["z"]
    np.testing.assert_allclose(w.sum("cluster") + w["rest"], 1)
    for group, found in (("a", w.sel(group="a")), ("b", w.sel(group="b")), ("c", w["top"])):
        law = ref.joint(np.vstack([Y, np.nan]), (*GROUPS, group), MARGINAL, 2, 1)
        exact = sum(p for state, p in normalise(law).items() if state[4] == state[0])
        assert_mean(found.isel(cluster=z[..., 0]).values[0], exact, 0.01)


@functools.cache
def penguins():
    birds = bnp.datasets.penguins()
    table = birds[["island", "bill_length_mm", "bill_depth_mm", "flipper_length_mm"]]
    return birds, quick(bnp.hdp_mixture(table, "island"), 100, 200, 1, start="mad-bayes")


@pytest.mark.long
def test_islands_share_one_species_and_keep_two_to_themselves():
    birds, idata = penguins()
    seen = birds["bill_length_mm"].notna()
    counts = pd.crosstab(bnp.partition(idata).values[seen], birds["species"][seen])
    assert counts.max(axis=1).sum() > 0.96 * seen.sum()
    curves = bnp.density(idata, "flipper_length_mm", {"island": ["Biscoe", "Dream"]}, grid=[218])
    assert curves["lower"][0] > 5 * curves["upper"][1]
    drawn = bnp.simulate(idata, 300, given={"island": "Torgersen"}, random_seed=1)
    assert np.mean(drawn["flipper_length_mm"] > 212) < 0.05
    assert [label.get_text() for label in bnp.plots.groups(idata).get_yticklabels()] == [
        "Biscoe (168)",
        "Dream (124)",
        "Torgersen (52)",
    ]
    w, atoms = bnp.weights(idata, return_atoms=True, random_seed=1)
    np.testing.assert_allclose(w.sum("cluster"), 1)
    assert atoms.sizes["cluster"] == w.sizes["cluster"]


@pytest.mark.parametrize("groups", [[7] * 4, ["a", "a", "a", "b"]])
def test_one_group_and_a_group_of_one_row(groups):
    model = bnp.hdp_mixture(Y, groups, base=BASE, concentration=2, group_concentration=1)
    states = list(map(canonical, quick(model, 4800, 20, 1).posterior["z"].values[0]))
    assert_frequencies(states, normalise(ref.joint(Y, groups, MARGINAL, 2, 1)))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (["a", None, "b", " "], "The group is missing in 2 of 4 rows: 1, 3"),
        ([1, np.nan, 2, 2], "The group is missing in 1 of 4 rows: 1"),
        (["a", "b"], "groups has 2 rows, and the data have 4"),
        ("site", "must name a column or give a label for each row, got 'site'"),
        ("x0", "nothing is left to model"),
        (np.zeros((4, 2)), "one label for each row"),
    ],
)
def test_bad_groups_are_refused_by_name(groups, message):
    with pytest.raises(ValueError, match=message):
        bnp.hdp_mixture(Y, groups)
