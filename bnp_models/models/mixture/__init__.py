"""Mixtures: one partition of the rows, and an atom from the base measure for each cluster.

Start with ``sweep.py``. The three models differ only in their prior.
"""

from dataclasses import replace

from bnp_models.registry import Model

DP = Model(
    name="dp_mixture",
    command="dp-mixture",
    title="a Dirichlet-process mixture",
    folder=__name__,
    prior="crp:CRPRV",
    result="result:MixtureResult",
    step="step:step",
    arguments="factory:arguments",
    report="report:findings",
    predictive="predictive:MixturePredictive",
    caps=("max_clusters",),
    dims={"z": ("row",), "y": ("row", "column")},
    options={
        "--type": "types",
        "--missing": "missing",
        "--frequencies": "frequencies",
        "--outcome": "outcome",
        "--covariates": "covariates",
        "--factors": "n_factors",
    },
)
MFM = replace(
    DP,
    name="mfm_mixture",
    command="mfm-mixture",
    title="a mixture of finite mixtures",
    prior="mfm:MFMRV",
    arguments="mfm:arguments",
)
HDP = replace(
    DP,
    name="hdp_mixture",
    command="hdp-mixture",
    title="a hierarchical Dirichlet-process mixture",
    prior="hdp:HDPRV",
    result="result:GroupedResult",
    step="step:grouped_step",
    arguments="hdp:arguments",
    predictive="grouped_predictive:GroupedPredictive",
    dims={**DP.dims, "tables": ("row",), "groups": ("row",)},
    options={**DP.options, "--groups": "groups"},
)
MODELS = [DP, MFM, HDP]
