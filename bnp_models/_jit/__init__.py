"""How kernels are compiled: Numba's options, the store, and calls through an address."""

from bnp_models._jit.decorators import (
    NO,
    YES,
    closure,
    compiled,
    formula,
    inlined,
    lean,
    summing,
    telling_of_compiling,
)
from bnp_models._jit.fingerprints import fingerprint
from bnp_models._jit.helper import Job, job, side_by_side, usable_cores, within_cores
from bnp_models._jit.numba_internals import RNG, Kernel, address_of, indirect

__all__ = [
    "NO",
    "RNG",
    "YES",
    "Job",
    "Kernel",
    "address_of",
    "closure",
    "compiled",
    "fingerprint",
    "formula",
    "indirect",
    "inlined",
    "job",
    "lean",
    "side_by_side",
    "summing",
    "telling_of_compiling",
    "usable_cores",
    "within_cores",
]
