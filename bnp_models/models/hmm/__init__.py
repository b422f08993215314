"""The sticky HDP-HMM: a mixture whose labels are a Markov chain along each sequence.

    b ~ GEM(concentration)
    pi_j ~ DP(a + s, (a b + s delta_j) / (a + s))    a: transition_concentration, s: stickiness
    z_1 ~ b,   z_t ~ pi_{z_{t-1}}
    row t ~ the law of state z_t, which with lags is a regression on the rows before it

Start with ``sweep.py``. All that is only for lags is in ``lags/``.
"""

from bnp_models.registry import Model

MODELS = [
    Model(
        name="hdp_hmm",
        command="hdp-hmm",
        title="a sticky hidden Markov model",
        folder=__name__,
        prior="sticky:StickyRV",
        result="result:SequenceResult",
        step="step:step",
        arguments="factory:arguments",
        report="report:findings",
        predictive="predictive:SequencePredictive",
        score="scores:score",
        simulate="forecast:simulate",
        replicates="forecast:replicates",
        instead_of_exchanging="This takes the rows as exchangeable, and a sequence's are not. To "
        "compare models, fit the earlier rows and give the later ones to bnp.score. For the "
        "states' shares, see bnp.transitions.",
        caps=("max_clusters",),
        dims={
            **dict.fromkeys(("z", "sequences", "time"), ("row",)),
            "y": ("row", "column"),
            "sticks": ("cluster",),
        },
        options={
            "--type": "types",
            "--missing": "missing",
            "--sequences": "sequences",
            "--time": "time",
            "--lags": "lags",
        },
    )
]
