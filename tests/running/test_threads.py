"""Small mixtures run in threads, with the draws that PyMC's own loop would give."""

import _thread

import numpy as np
import pytest
import xarray as xr
from cases import quick

import bnp_models as bnp
from bnp_models.models.mixture.sampler import MixtureSampler
from bnp_models.models.mixture.tuning import has_settled, trial_length
from bnp_models.sampling import running

PENGUINS = bnp.datasets.penguins().drop(columns="year")[::6]
MODELS = {
    "default": lambda: bnp.dp_mixture(PENGUINS),
    "capped": lambda: bnp.dp_mixture(PENGUINS, concentration=2, max_clusters=3),
    "named": lambda: bnp.dp_mixture(
        PENGUINS, discount=None, base=[bnp.NormalInverseWishart()], name="m"
    ),
}


@pytest.mark.filterwarnings("ignore::bnp_models.CapWarning")
@pytest.mark.parametrize("name", MODELS)
def test_the_result_is_that_of_pymcs_loop(name, monkeypatch):
    by_pymc = quick(MODELS[name](), 30, 30, 3, callback=lambda **_: None)
    monkeypatch.setattr(running, "_by_pymc", None)
    for cores in (1, 2):
        found = quick(MODELS[name](), 30, 30, 3, cores=cores)
        assert list(found.children) == list(by_pymc.children)
        for group, ours in found.children.items():
            xr.testing.assert_equal(ours.to_dataset(), by_pymc[group].to_dataset())
            assert ours.attrs.keys() == by_pymc[group].attrs.keys()
            assert ours.dataset.dtypes == by_pymc[group].dataset.dtypes


def test_only_default_tuning_stops_early():
    model = bnp.dp_mixture(bnp.datasets.galaxies(), base=bnp.NormalInverseGamma())
    assert quick(model, 5, None, 4).posterior.attrs["tuning_steps"] == trial_length(4) == 200
    assert quick(model, 5, 260, 4).posterior.attrs["tuning_steps"] == 260


def test_chains_that_disagree_drift_or_crawl_have_not_settled():
    rng = np.random.default_rng(1)
    noise = rng.normal(size=(4, 200, 3))
    assert has_settled(noise)
    assert has_settled(np.full(noise.shape, 0.1))
    assert not has_settled(noise + np.array([0, 0, 0, 2])[:, None, None] * [1, 0, 0])
    assert not has_settled(noise + np.linspace(0, 6, 200)[:, None] * [0, 0, 1])
    assert not has_settled(np.repeat(noise[:, :8], 25, axis=1))


@pytest.mark.parametrize("cores", [1, 2])
def test_an_interrupt_keeps_the_draws(cores, monkeypatch):
    def many(sampler, *given):
        if sampler.done >= 60 and not sent:
            sent.append(_thread.interrupt_main())
        return usual(sampler, *given)

    usual, sent = MixtureSampler.many, []
    monkeypatch.setattr(MixtureSampler, "many", many)
    with pytest.warns(bnp.ConvergenceWarning, match="Interrupted. Kept"):
        idata = quick(MODELS["default"](), 50_000, 20, 4, cores=cores)
    assert 40 <= idata.posterior.sizes["draw"] < 50_000
    assert (idata.posterior["n_clusters"] > 0).all()


def test_an_error_in_one_chain_ends_the_others(monkeypatch):
    def sweep(sampler):
        calls.append(sampler)
        if len(calls) == 30:
            raise ArithmeticError("in a chain")

    calls = []
    monkeypatch.setattr(MixtureSampler, "sweep", sweep)
    with pytest.raises(ArithmeticError, match="in a chain"):
        quick(MODELS["default"](), 5, 5000, 4, cores=2)
    assert len(calls) < 5000


def test_a_step_takes_a_point_that_was_changed():
    model = MODELS["default"]()
    step, point = bnp.Gibbs(model=model), model.initial_point()
    step.setup_chain(np.random.default_rng(1), 0, 10)
    point = step.step(point)[0]
    step.sampler.sweeps = 0
    assert step.step(point | {"concentration": np.array(7.0)})[0]["concentration"] == 7
