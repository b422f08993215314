"""The network model as a user meets it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import expit
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app

LINKS, TRUTH = bnp.datasets.make_network(60, strength=4, bias=-4, random_seed=1)
NAMES = [f"node {i}" for i in range(60)]
HIDDEN = [(NAMES[i], NAMES[i + 1]) for i in range(59)]
SMALL = LINKS[:7, :7]


def sample(model, **options):
    usual = {"draws": 20, "tune": 50, "chains": 1, "cores": 1, "random_seed": 1, "quiet": True}
    return bnp.sample(model, compute_convergence_checks=False, **usual | options)


@pytest.fixture(scope="module")
def idata(tmp_path_factory):
    graph, path = pd.DataFrame(LINKS, NAMES, NAMES), tmp_path_factory.mktemp("network") / "fit.nc"
    model = bnp.sparse_crp_network(graph, unobserved=HIDDEN, name="net")
    sample(model, draws=100, tune=300, chains=2).to_netcdf(path)
    return xr.load_datatree(path)


def test_a_reopened_result_has_the_planted_attributes_and_links(idata):
    assert all(bnp.check_recovery(idata.isel(chain=[c]), TRUTH) for c in range(2))
    assert sorted(bnp.features(idata)["n_values"].values) == [2, 3]
    assert list(bnp.similarity(idata)["row"]) == NAMES
    p = bnp.link_probabilities(idata)
    assert list(p["other_row"]) == NAMES
    error = abs(p.values - TRUTH["link_probabilities"])
    assert max(error.mean(), error.diagonal(1).mean()) < 0.05
    first, second = bnp.plots.network(idata).flat
    assert first.images[0].get_array().mask.sum() == 2 * len(HIDDEN)
    assert second.images[0].get_array().sum() == pytest.approx(p.values.sum())


def test_the_order_of_slots_changes_no_summary(idata):
    other = idata.copy(deep=True)
    z, weights = (other["posterior"][f"net::{key}"].values for key in ("z", "weights"))
    for at in np.ndindex(z.shape[:2]):
        n_tables = z[at].max(0)[z[at].any(0)] + 1
        order = np.concatenate(np.split(np.arange(n_tables.sum()), np.cumsum(n_tables))[::-1])
        z[at] = z[at][:, ::-1].copy()
        weights[at][: len(order), : len(order)] = weights[at][order][:, order]
    xr.testing.assert_allclose(bnp.link_probabilities(other), bnp.link_probabilities(idata))
    pd.testing.assert_frame_equal(bnp.summary(other), bnp.summary(idata))


def test_a_given_start_is_kept_and_short_tuning_is_warned_of():
    z = np.column_stack([pd.factorize(labels)[0] for labels in TRUTH["z"].T])
    with pytest.warns(bnp.ConvergenceWarning, match="tune=300"):
        idata = sample(bnp.sparse_crp_network(LINKS), tune=0, draws=3, initvals={"z": z})
    assert bnp.check_recovery(idata, TRUTH)


def with_hubs(sending, receiving):
    """Return directed links within two groups, and the groups."""
    group = np.arange(len(sending)) % 2
    log_odds = -3 + 3 * (group[:, None] == group) + sending[:, None] + receiving
    links = np.random.default_rng(1).logistic(size=log_odds.shape) < log_odds
    return links & ~np.eye(len(group), dtype=bool), group


@pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning")
def test_exact_moves_close_an_attribute_of_hubs_and_find_each_direction():
    truth = np.random.default_rng(0).normal(0, 1.2, (2, 60))
    links, group = with_hubs(*truth)
    z = np.column_stack([group, (truth[0] > 0) != (truth[0, 0] > 0)])
    idata = sample(bnp.sparse_crp_network(links), tune=0, draws=200, initvals={"z": z})
    kept = idata.isel(draw=slice(100, None))
    np.testing.assert_array_equal(bnp.features(kept), group[:, None])
    sd, excess = kept.posterior["sociability_sd"], links - bnp.link_probabilities(kept).values
    assert sd.mean() == pytest.approx(1.2, abs=0.25)
    for key, true, axis in zip(["sociability_out", "sociability_in"], truth, (1, 0), strict=True):
        pull = (kept.posterior[key] / sd**2).mean(["chain", "draw"])
        assert np.corrcoef(pull, true)[0, 1] > 0.9
        # The log posterior's slope has mean zero. Its sd is about 3, and some 50 draws count.
        np.testing.assert_allclose(excess.sum(axis), pull, atol=4.5 * 3 / 50**0.5)


def test_without_hubs_the_sociabilities_shrink_away(idata):
    assert idata.posterior["net::sociability_sd"].mean() < 0.25


def test_forward_draws_have_the_sociabilities():
    model = bnp.sparse_crp_network(SMALL, directed=True)
    given = {"z": np.zeros((7, 20), "int8"), "bias": 0.0}
    given |= {"sociability_out": np.linspace(-3, 3, 7), "sociability_in": np.arange(7.0) % 2}
    drawn = pm.draw(pm.do(model, given)["y"], 200, random_seed=1, mode="FAST_COMPILE")
    p = expit(given["sociability_out"][:, None] + given["sociability_in"]) * (1 - np.eye(7))
    assert np.all(abs(drawn.mean(0) - p) <= 4.5 * np.sqrt(p * (1 - p) / 200))


def test_a_sociability_sd_of_zero_leaves_them_out_and_is_kept_on_resuming():
    without = bnp.sparse_crp_network(SMALL, sociability_sd=0)
    longer = bnp.resume(sample(without), 2, quiet=True, compute_convergence_checks=False)
    assert not [name for name in longer.posterior if "sociability" in name]
    with pytest.raises(ValueError, match=r"sociability_sd is 0\.0, not learned"):
        bnp.resume(sample(bnp.sparse_crp_network(SMALL)), 2, model=without)
    with pytest.raises(ValueError, match="sociability_sd must be at least 0"):
        bnp.sparse_crp_network(SMALL, sociability_sd=-1)


def test_a_cap_warns():
    with pytest.warns(bnp.CapWarning, match="max_values=3"):
        idata = sample(bnp.sparse_crp_network(LINKS[:17, :17], max_values=3), tune=300)
    assert idata.posterior["z"].max() <= 2


def test_the_seed_decides_the_draws():
    model = bnp.sparse_crp_network(SMALL)
    first, second = (sample(model, chains=2).posterior["weights"].values for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(*first)


@pytest.mark.filterwarnings("ignore::bnp_models.CapWarning")
@pytest.mark.parametrize(
    ("graph", "options"),
    [
        (np.zeros((2, 2)), {"M": 1}),
        (1 - np.eye(5), {"M": 1e15, "discount": 0.99, "weight_sd": 1e3}),
        (SMALL, {"gamma": 1e3, "discount": 0, "weight_sd": 1e-3, "directed": True}),
        (SMALL, {"sociability_sd": 1e3}),
        (SMALL, {"sociability_sd": 1e-9, "directed": True}),
    ],
)
def test_extremes_stay_finite(graph, options):
    p = bnp.link_probabilities(sample(bnp.sparse_crp_network(graph, **options))).values
    assert np.all((p >= 0) & (p <= 1))


def test_forward_draws_are_undirected_graphs():
    model = bnp.sparse_crp_network(SMALL, gamma=1)
    for drawn in pm.draw([model["y"], model["weights"]], 20, random_seed=1, mode="FAST_COMPILE"):
        assert drawn.any()
        np.testing.assert_array_equal(drawn, drawn.mT)


def test_the_command_fits_an_edge_list(tmp_path):
    edges = pd.DataFrame(np.argwhere(np.triu(LINKS[:15, :15])), columns=["from", "to"])
    edges.map("n{}".format).to_csv(tmp_path / "edges.csv", index=False)
    options = "--model network --directed --sociability-sd 0.5 --draws 20 --tune 20 --chains 1"
    options += " --seed 1 --out"
    arguments = ["fit", str(tmp_path / "edges.csv"), *options.split(), str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    labels = pd.read_csv(tmp_path / "labels.csv")
    assert "n3" in set(labels["row"])
    assert list(labels)[-2:] == ["sociability_out", "sociability_in"]
    assert "Most sociable senders" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 4
    assert np.nansum(xr.load_datatree(tmp_path / "posterior.nc").observed_data["y"]) == len(edges)
