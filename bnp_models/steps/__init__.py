"""PyMC step methods: one dispatcher, and a thin step around each kernel."""

from pymc.step_methods import STEP_METHODS

from bnp_models.steps.dispatch import Gibbs

# In place: PyMC's sampler holds a reference to this very list.
STEP_METHODS.append(Gibbs)
