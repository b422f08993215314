import html
import re
import shlex

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.stats import spearmanr
from typer.testing import CliRunner

import bnp_models as bnp
from bnp_models.cli import app
from bnp_models.data.table import as_table
from bnp_models.families.family import Family
from bnp_models.models.own.report import check_observed
from bnp_models.plots.chains import _band
from bnp_models.report import counts, fit_check
from bnp_models.report.chains import agreement
from bnp_models.report.terms import TERMS, terms_in
from bnp_models.results.component import component

pytestmark = pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning")


def bare(z):
    posterior = xr.Dataset({"z": (("chain", "draw", "row"), z)})
    return component(xr.DataTree.from_dict({"posterior": posterior.pipe(numbered)}))


def numbered(dataset):
    return dataset.assign_coords({dim: range(n) for dim, n in dataset.sizes.items()})


def test_a_small_group_that_every_draw_has_is_no_set_of_strays():
    z = np.tile(np.repeat([0, 1, 2], [1000, 985, 15]), (2, 20, 1))
    assert counts.describe_partition(z[0, 0], part=bare(z))[0] == "3 clusters in 2,000 rows"
    z[:, 12:, -15:] = 0
    assert "15 stray rows" in counts.describe_partition(z[0, 0], part=bare(z))[0]
    z[1, :, 1000:] = 0
    marked = counts.mark_clusters(pd.DataFrame(index=range(3)), z[0, 0], part=bare(z)).index
    assert marked[1] == "1 (not in every chain)"


def words(path):
    page = re.sub(r"<[^>]*>", " ", path.read_text("utf-8").partition("<body>")[2])
    return " ".join(html.unescape(page).split())


def test_a_lone_row_is_no_cluster_and_the_count_has_its_probability():
    z = np.tile(np.repeat([0, 1, 2, 3], [40, 30, 29, 1]), (2, 100, 1))
    z[:, :20, 70:99] = 1  # A fifth of the draws join two clusters,
    z[:, 20:30, 0] = 4  # and a tenth have a second stray.
    part = bare(z)
    labels = bnp.partition(part.idata)
    assert counts.describe_partition(labels.values)[0] == "3 clusters and 1 stray row in 100 rows"
    headline, text = counts.describe_partition(labels.values, np.arange(100) >= 98)
    assert headline == "3 clusters in 100 rows"
    assert text.endswith("1 row with no data could be in any.")
    section = counts.cluster_spread(part, labels)
    assert (
        "is likely. The probability of exactly 3 clusters of 5 rows or more is 80%"
        in section.answer
    )
    assert (
        "have 2 to 3. If the smallest are counted too, nine draws in ten have 3 to 5"
        in section.answer
    )
    assert section.listings[0].table.iloc[:, 1].to_dict() == {
        2: "under 1%",
        3: "20%",
        4: "70%",
        5: "10%",
    }


def test_a_count_that_most_draws_lack_is_called_uncertain():
    drawn = np.repeat([3, 4, 5], [50, 45, 5])
    section = counts.spread(None, "cluster", "of any size", 4, drawn, drawn)
    assert section.doubtful
    assert section.answer.startswith("The count is uncertain.")
    assert "is 45%. The likeliest count is 3, at 50%." in section.answer


def test_a_close_second_count_is_named():
    def answer(draws):
        drawn = np.repeat([3, 4, 5], draws)
        return counts.spread(None, "cluster", "of any size", 3, drawn, drawn).answer

    assert "is 52%. A count of 4 is close, at 46%." in answer([52, 46, 2])
    assert "close" not in answer([80, 15, 5]) + answer([100, 0, 0])


def test_the_verdict_on_the_chains():
    two, one = np.repeat([0, 1], 20), np.zeros(40, int)
    for chains, draws, verdict in [
        ([two, two], 200, "Yes."),
        ([two, one], 200, "No."),
        ([two], 200, "Unknown. One chain"),
        ([two, two], 20, "Unknown. There are too few"),
    ]:
        section = agreement(bare(np.repeat(np.array(chains)[:, None], draws, axis=1)))
        assert section.answer.startswith(verdict)
        assert section.doubtful == (verdict != "Yes.")


def rows(rng, n, slope=1.0, shift=0.0, odds=0.3):
    x = rng.normal(size=n)
    y = (slope * x + rng.normal(size=n)) / np.hypot(slope, 1)
    return np.column_stack([2 * x, y, rng.normal(shift, 1, n), rng.random(n) < odds])


def checked(rng, n=400, **fault):
    real = pd.DataFrame(rows(rng, n), columns=["rounded", "b", "c", "kind"])
    real = real.assign(rounded=real["rounded"].round(), kind=np.where(real["kind"], "yes", "no"))
    real.loc[rng.random(n) < 0.2, "b"] = np.nan
    table = as_table(real, {"rounded": "real"})
    return fit_check.compare(table, rows(rng, 4000, **fault), "simulated rows")


def test_the_right_model_seldom_fails_although_cells_are_rounded_or_missing():
    rng = np.random.default_rng(1)
    # Two tests at 5% each give at most 10 false alarms in 100 on average, with an sd of 3.
    assert sum(checked(rng).doubtful for _ in range(100)) <= 20


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"shift": 0.6}, "distribution differs for: c."),
        ({"odds": 0.55}, "distribution differs for: kind."),
        ({"slope": 0.0}, "correlation between rounded and b differs"),
    ],
)
def test_a_misfit_is_named(fault, named):
    section = checked(np.random.default_rng(1), **fault)
    assert section.doubtful
    assert named in section.answer


def test_a_trifle_does_not_fail_a_large_table_and_cells_beyond_a_floor_do():
    rng = np.random.default_rng(1)
    assert not checked(rng, 30_000, shift=0.03).doubtful
    real, simulated = (pd.DataFrame({"x": rng.normal(size=1000).round(1)}) for _ in range(2))
    assert fit_check.check_numbers(real.clip(lower=0), simulated, "").doubtful


def test_every_base_measure_has_its_terms():
    names = {f"{f.column_type}_{h}" for f in Family.registry.values() for h in f.hypers()}
    assert names <= TERMS.keys()
    assert list(terms_in("Two strays, m::real_df[x] and a drawing")) == ["real_df", "Stray"]


def test_uniform_ranks_stay_in_the_band_of_the_calibration_plot():
    (at, lower, upper), rng = _band(100), np.random.default_rng(1)
    curves = (rng.random((3000, 100, 1)) <= at).mean(1) - at
    outside = ((curves < lower - 1e-9) | (curves > upper + 1e-9)).any(1).mean()
    assert 0.002 < outside < 0.02


@pytest.mark.parametrize(
    "model", ["dp-mixture --draws 30 --tune 30 --chains 2", "hard-hdp --groups site"]
)
def test_the_report_names_what_was_left_out_and_its_command_repeats_it(
    model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    table = (
        bnp.datasets.faithful()
        .assign(site=["a", "b"] * 136)
        .rename(columns={"waiting": "the wait"})
    )
    table.iloc[7, :2] = np.nan
    table.assign(spare=1.5).to_csv("my data.csv", index=False, sep=";")
    given = "fit 'my data.csv' --columns 'eruptions,the wait' --separator ';' --out first"
    given += f" --model {model}"
    given += " --standardize" * ("hard" in model)
    assert (result := CliRunner().invoke(app, shlex.split(given))).exit_code == 0, result.output
    text = words(tmp_path / "first/report.html")
    assert re.search(r"Not modelled: (site and )?spare\.", text)
    assert re.search(r"(has data in|Left out for missing cells:) 1 row \(7\)", text)
    assert ("concentration Gamma, with shape 1 and rate 1" in text) == ("mixture" in model)
    assert not any(fault in text for fault in ("Trust the fit", "<table", "\\n"))

    command = re.search("<pre>(.*)</pre>", (tmp_path / "first/report.html").read_text("utf-8"))[1]
    assert CliRunner().invoke(app, shlex.split(html.unescape(command))[1:]).exit_code == 0
    first, second = (
        (tmp_path / each / "labels.csv").read_text() for each in ("first", "bnp-results")
    )
    assert first == second


@pytest.mark.thorough
def test_a_hand_written_model_is_reported_and_a_wrong_likelihood_is_caught(tmp_path):
    y = np.random.default_rng(1).poisson(np.repeat([4, 40], 150))
    verdicts = {}
    for wrong in (False, True):
        with pm.Model() as model:
            rate = pm.LogNormal("rate", 2, 2, shape=20)[bnp.CRP("z", 1.0, n=300, max_clusters=20)]
            if wrong:
                pm.NegativeBinomial("y", mu=rate, alpha=1, observed=y)
            else:
                pm.Poisson("y", rate, observed=y)
            idata = bnp.sample(draws=100, tune=100, chains=2, cores=1, random_seed=1, quiet=True)
        verdicts[wrong] = words(bnp.write_report(idata, tmp_path / f"{wrong}.html", model=model))
    assert "No misfit was found" in verdicts[False]
    assert re.search(r"rate LogNormal, with median [67][.\d]* and", verdicts[False])  # e^2
    assert re.search(r"Parameters of each cluster .* 0 (3\.\d|4\.\d|39|40)", verdicts[False])
    assert "distribution differs for: y." in verdicts[True]

    with pytest.raises(FileExistsError, match="overwrite=True"):
        bnp.write_report(idata, tmp_path / "True.html")
    assert "Not checked" in words(bnp.write_report(idata, tmp_path / "True.html", overwrite=True))
    with pytest.raises(OSError, match="a folder that exists"):
        bnp.write_report(idata, tmp_path / "none" / "report.html")


@pytest.mark.thorough
def test_a_hand_written_ibp_is_reported_with_each_features_parameters(tmp_path):
    rng, effects = np.random.default_rng(1), np.array([[5.0, 0, 0], [0, -4, 3]])
    held = rng.random((80, 2)) < [0.7, 0.3]
    with pm.Model() as model:
        z, raw = bnp.IBP("z", 1.0, n=80, max_features=10), pm.Normal("raw", shape=(3, 10))
        w = pm.Deterministic("w", 3 * raw.T)
        pm.Normal("y", z @ w, 0.3, observed=rng.normal(held @ effects, 0.3))
        idata = bnp.sample(draws=100, tune=200, chains=2, cores=1, random_seed=1, quiet=True)
    text = words(bnp.write_report(idata, tmp_path / "report.html", model=model))
    cells = re.findall(r"(\S+) \(\S+ to \S+\)", text.partition("Parameters of each feature")[2])
    shown = np.array(cells[:12], float).reshape(2, 6)
    np.testing.assert_allclose(shown, np.c_[effects / 3, effects], atol=0.3)


def test_long_observations_are_checked_from_few_draws_without_a_warning():
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        z = bnp.CRP("z", 1.0, n=2, max_clusters=2)
        pm.Normal("y", z[np.arange(5000) % 2], observed=(y := rng.normal(np.arange(5000) % 2)))
    idata = bare(np.broadcast_to([0, 1], (4, 10, 2))).idata
    idata["observed_data"] = xr.Dataset({"y": ("y_dim_0", y)})
    assert check_observed(component(idata), model).answer.startswith("No misfit")


def test_a_correlation_with_labels_has_the_sign_of_the_label_that_it_names():
    x = np.random.default_rng(1).normal(size=300)
    table = as_table(pd.DataFrame({"x": x, "ill": 1 * (x > 1)}), None)
    pairs = fit_check.compare(table, table.values, "").listings[1].table
    assert pairs.loc["x and ill=1", "real"] == round(spearmanr(x, x > 1).statistic, 2) > 0


@pytest.mark.thorough
def test_an_outcome_and_a_full_cap_are_reported(tmp_path):
    rng, group = np.random.default_rng(1), np.repeat([0, 1], 100)
    base = bnp.NormalInverseGamma()
    with bnp.dp_mixture(rng.normal(10 * group), base=base, max_clusters=2) as model:
        mean = pm.Gamma("mean", 2, 0.5, dims="cluster")
        pm.Normal("years", mean[model["z"]], 0.1, observed=rng.normal(2 + 5 * group, 2))
        with pytest.warns(bnp.CapWarning):
            idata = bnp.sample(draws=100, tune=100, chains=2, cores=1, random_seed=1, quiet=True)
    text = words(bnp.write_report(idata, tmp_path / "report.html", model=model))
    assert "was full in 100% of the draws" in text
    assert re.search(r"outcome's model fit\? Not in every respect.*differs for: years", text)
    assert "Parameters of each cluster" in text
    assert re.search(r"mean Gamma, with median 3\.[2-5]", text)
