"""MAD-Bayes: the objectives that MAP estimation tends to as the noise variance goes to zero."""

from bnp_models.mad_bayes.bp_means import BPMeans
from bnp_models.mad_bayes.dp_means import DPMeans
from bnp_models.mad_bayes.hard_hdp import HardHDP
from bnp_models.mad_bayes.path import penalty_path

__all__ = ["BPMeans", "DPMeans", "HardHDP", "penalty_path"]
