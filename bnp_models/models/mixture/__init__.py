"""Mixtures: one partition of the rows, and an atom from the base measure for each cluster.

Start with ``sweep.py``. The two models differ only in their prior.
"""

from dataclasses import replace

from bnp_models.registry import Model

DP = Model(
    name="dp_mixture",
    command="dp-mixture",
    title="a Dirichlet-process mixture",
    folder=__name__,
    prior="crp:CRPRV",
    step="step:mixture_step",
    arguments="bases:arguments",
    report="report:findings",
    predictive="predictive:MixturePredictive",
    caps=("max_clusters",),
    dims={"z": ("row",), "y": ("row", "column")},
    options={"--type": "types"},
)
MFM = replace(
    DP,
    name="mfm_mixture",
    command="mfm-mixture",
    title="a mixture of finite mixtures",
    prior="mfm:MFMRV",
    arguments="mfm:arguments",
)
MODELS = [DP, MFM]
