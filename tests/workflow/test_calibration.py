import numpy as np
import pymc as pm
import pytensor
import pytest
from cases import GAPS, MIXED, MIXED_TYPES, X4

import bnp_models as bnp
from bnp_models.diagnostics.ranks import judge_ranks
from bnp_models.models.mixture import sampler as mixture

EIGHT = np.vstack([GAPS, X4 + 0.3])


def calibrate(model, replicates=150, **options):
    options = {"draws": 60, "tune": 20, "random_seed": 1, "progressbar": False} | options
    return bnp.check_calibration(model, replicates, **options)


@pytest.mark.long
def test_the_mixture_passes_and_compiles_only_at_the_start(monkeypatch):
    compiled, function = [], pytensor.function
    monkeypatch.setattr(
        pytensor, "function", lambda *a, **k: compiled.append(a) or function(*a, **k)
    )
    model = bnp.dp_mixture(EIGHT, base=bnp.NormalInverseGamma())
    calibrate(model, 20)
    at_first, result = len(compiled), calibrate(model)
    assert result, result
    assert len(compiled) == 2 * at_first > 0
    assert {"log_likelihood", "n_clusters", "concentration"} <= set(result.table.index)
    assert bnp.plots.calibration(result).viz["figure"].item().axes


@pytest.mark.thorough
def test_a_wrong_weight_fails(monkeypatch):
    def doubled(rng, blocks, clusters, urn, *rest):
        sweep(rng, blocks, clusters, urn._replace(opening=2 * urn.opening), *rest)

    sweep, model = (
        mixture.sweep,
        bnp.dp_mixture(EIGHT, concentration=1, base=bnp.NormalInverseGamma()),
    )
    monkeypatch.setattr(mixture, "sweep", doubled)
    monkeypatch.setattr(mixture.MixtureSampler, "kernels", lambda _: [])
    result = calibrate(model)
    assert result.verdict == result.table.loc["n_clusters", "verdict"] == "failed"


@pytest.mark.long
@pytest.mark.parametrize(
    "build",
    [
        lambda: bnp.ibp_linear_gaussian(GAPS, K=3),
        lambda: bnp.sparse_crp_views(MIXED[:, :2], types=dict(list(MIXED_TYPES.items())[:2])),
    ],
)
def test_other_factories_pass(build):
    result = calibrate(build(), 60, draws=150)
    assert result, result


def test_ties_and_slow_chains_are_not_mistaken_for_faults():
    rng = np.random.default_rng(0)
    assert judge_ranks(rng, {"tied": rng.random((2000, 50)) < 0.1, "fixed": np.ones((2000, 50))})
    slow = np.repeat(rng.normal(size=(300, 4)), [1, 30, 30, 30], axis=1)
    assert judge_ranks(rng, {"slow": slow}).verdict == "undecided"


def test_what_cannot_be_calibrated_is_refused():
    with pytest.raises(TypeError, match="takes a model"):
        bnp.check_calibration(bnp.dp_mixture)
    with pm.Model():
        bnp.CRP("z", 1.0, n=3)
        with pytest.raises(ValueError, match="observed variable"):
            bnp.check_calibration()
