"""The result of a network model. Its rows are nodes."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from bnp_models.results.kinds import FeaturesResult

# The variables that hold the sociabilities, by whether the graph is directed.
SOCIABILITIES = {False: ("sociability",), True: ("sociability_out", "sociability_in")}


class NetworkResult(FeaturesResult):
    """``links.py`` reads its weights."""

    factories = "sparse_crp_network"
    value_axes = {"weights": (0, 1)}

    @property
    def sociabilities(self) -> list[str]:
        """The keys of the sociabilities: none, one, or those of sending and of receiving."""
        return [key for key in SOCIABILITIES[self.directed] if key in self.variables]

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
