"""What every model needs of PyMC: kinds of random variable, the step's contract, and a builder."""

import numba
import pytensor
from pymc.step_methods import STEP_METHODS

from bnp_models._pymc import predictions  # noqa: F401  It registers its guard.
from bnp_models._pymc.gibbs import Gibbs

# Here, so that none of our variables can exist without its step, even after unpickling: PyMC would
# silently give it to Metropolis. In place, as PyMC's sampler holds a reference to this very list.
# First, since a tie goes to the earlier step, and PyMC's claim every binary variable.
STEP_METHODS.insert(0, Gibbs)

# PyTensor's default backend cannot run at all without Numba's compiler.
if numba.config.DISABLE_JIT and pytensor.config.linker in ("auto", "numba"):
    pytensor.config.linker = "vm"
