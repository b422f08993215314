"""A run that keeps its draws in a Zarr trace."""

import signal

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
import zarr
from cases import quick
from pymc.backends import ZarrTrace
from running.runs import POSIX, galaxies, stop_at

import bnp_models as bnp
from bnp_models.results.statistics import statistics

pytestmark = pytest.mark.thorough


def press():
    raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning", "ignore:The data type")
class TestZarr:
    def trace(self, folder):
        return ZarrTrace(str(folder / "draws.zarr"), draws_per_chunk=10)

    def test_a_cap_warns_and_the_result_resumes(self, tmp_path):
        with pytest.warns(bnp.CapWarning, match="max_clusters=2"):
            idata = quick(galaxies(max_clusters=2), 10, 10, 1, trace=self.trace(tmp_path))
        with pytest.warns(bnp.CapWarning):
            longer = bnp.resume(idata, 5, quiet=True, compute_convergence_checks=False)
        assert longer.posterior.sizes["draw"] == longer.sample_stats["cap_reached"].size == 15

    def test_ctrl_c_returns_no_filler(self, tmp_path):
        options = {"trace": self.trace(tmp_path), "callback": stop_at(45, press)}
        with pytest.warns(bnp.ConvergenceWarning, match="Interrupted. Kept 30 draws"):
            idata = quick(galaxies(), 100, 10, 1, **options)
        whole = quick(galaxies(), 100, 10, 1)
        np.testing.assert_array_equal(idata.posterior["z"], whole.posterior["z"][:, :30])
        with pytest.raises(ValueError, match=r"never written.*draw=slice\(30\)"):
            bnp.partition(xr.open_datatree(tmp_path / "draws.zarr", engine="zarr"))

    def test_ctrl_c_while_tuning_returns_nothing(self, tmp_path):
        options = {"trace": self.trace(tmp_path), "callback": stop_at(15, press)}
        with pytest.raises(KeyboardInterrupt, match="no draws"):
            quick(galaxies(), 10, 20, 1, **options)

    @POSIX
    def test_ctrl_c_during_the_closing_rewrite_loses_nothing(self, monkeypatch, tmp_path):
        def create_array(group, name, usual=zarr.Group.create_array, **options):
            if (group.path, name) == ("warmup_posterior", "z"):
                signal.raise_signal(signal.SIGINT)
            return usual(group, name, **options)

        monkeypatch.setattr(zarr.Group, "create_array", create_array)
        idata = quick(galaxies(), 10, 10, cores=2, trace=self.trace(tmp_path))
        stored = xr.open_datatree(tmp_path / "draws.zarr", engine="zarr")
        for each in idata, stored:
            np.testing.assert_array_equal(each.posterior.z, quick(galaxies(), 10, 10).posterior.z)

    @pytest.mark.parametrize("sample", [bnp.sample, pm.sample])
    def test_dates_and_names_that_windows_forbids(self, tmp_path, sample):
        frame = bnp.datasets.faithful()[:20].set_axis(pd.date_range("2024", periods=20))
        options = {"draws": 10, "tune": 0, "chains": 1, "random_seed": 1, "quiet": True}
        with bnp.dp_mixture(frame, name="m"):
            idata = sample(trace=self.trace(tmp_path), compute_convergence_checks=False, **options)
        assert not [path for path in tmp_path.rglob("*") if set(path.name) & set(':<>"|?*')]
        assert idata.posterior["m::z"].get_index("m_row").equals(frame.index)
        stored = xr.open_datatree(tmp_path / "draws.zarr", engine="zarr")
        xr.testing.assert_equal(bnp.partition(stored), bnp.partition(idata))
        assert set(statistics(stored)) >= set(statistics(idata))
        assert "m::z::split_merge_acceptance_rate" in statistics(stored)
