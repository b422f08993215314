"""The result of a network model. Its rows are nodes."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from bnp_models.results.kinds import FeaturesResult


class NetworkResult(FeaturesResult):
    """``links.py`` reads its weights."""

    factories = "sparse_crp_network"
    value_axes = {"weights": (0, 1)}

    @property
    def directed(self) -> bool:
        """Whether a link has a direction."""
        return bool(self.description.details["directed"])

    @property
    def bias_prior(self) -> list[float]:
        """The mean and standard deviation of the bias's prior."""
        return list(self.description.details["bias_prior"])

    def normal_priors(self) -> dict[str, Sequence[ArrayLike]]:
        return {"bias": self.bias_prior}
