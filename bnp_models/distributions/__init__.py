"""PyMC random variables. Each has a true log density, draws and a starting point."""

# This registers our steps. Without them PyMC would silently give these variables to Metropolis.
import bnp_models.steps  # noqa: F401
