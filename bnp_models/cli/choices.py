"""What ``--model`` can be, and which options each choice takes."""

from collections.abc import Mapping
from typing import NamedTuple

from bnp_models import registry

SAMPLING = {f"--{name}": name for name in ("draws", "tune", "chains", "cores", "thin")}


class Choice(NamedTuple):
    """A model's name in prose, its name in the library, and its names for the command's options."""

    title: str
    function: str
    options: Mapping[str, str]
    record: registry.Model | None = None  # None for an estimator.


_MAD = {
    "--cores": "n_threads",
    "--standardize": "standardize",
    "--type": "types",
    "--missing": "missing",
}
_HARD_HDP = {"--groups": "groups", "--cap": "max_clusters"}
_DP_MEANS = {"--penalty": "penalty", "--components": "n_clusters", "--cap": "max_clusters"}
_BP_MEANS = {
    "--penalty": "penalty",
    "--components": "n_components",
    "--cap": "max_features",
    "--image-shape": "image_shape",
}
CHOICES = {
    each.command: Choice(
        each.title, each.name, {**SAMPLING, "--cap": each.caps[0], **each.options}, each
    )
    for each in registry.models().values()
} | {
    "dp-means": Choice("DP-means", "DPMeans", _MAD | _DP_MEANS),
    "hard-hdp": Choice("the hard HDP", "HardHDP", _MAD | _HARD_HDP),
    "bp-means": Choice("BP-means", "BPMeans", _MAD | _BP_MEANS),
}
