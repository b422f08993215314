"""PyMC step methods: one dispatcher, and a thin step around each kernel."""

import numba
import pytensor
from pymc.step_methods import STEP_METHODS

from bnp_models.steps.dispatch import Gibbs

# In place: PyMC's sampler holds a reference to this very list.
STEP_METHODS.append(Gibbs)

# PyTensor's default backend cannot run at all without Numba's compiler.
if numba.config.DISABLE_JIT and pytensor.config.linker in ("auto", "numba"):
    pytensor.config.linker = "vm"
