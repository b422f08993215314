"""Warning categories, so that users can filter each kind by class."""

import warnings
from pathlib import Path


class DataWarning(UserWarning):
    """The data were read in a way that you should know about."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class CapWarning(UserWarning):
    """A storage cap such as ``max_clusters`` cut off part of the distribution."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))
