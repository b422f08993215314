"""How kernels are compiled: Numba's options, its cache, and calls through an address."""

from bnp_models.compiling.decorators import (
    NO,
    YES,
    closure,
    compiled,
    formula,
    inlined,
    lean,
    summing,
)
from bnp_models.compiling.fingerprints import fingerprint
from bnp_models.compiling.numba_internals import Kernel, address_of, indirect

__all__ = [
    "NO",
    "YES",
    "Kernel",
    "address_of",
    "closure",
    "compiled",
    "fingerprint",
    "formula",
    "indirect",
    "inlined",
    "lean",
    "summing",
]
