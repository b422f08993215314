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
    telling_of_compiling,
)
from bnp_models.compiling.fingerprints import fingerprint
from bnp_models.compiling.helper import address_of, rehearsal
from bnp_models.compiling.numba_internals import Kernel, indirect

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
    "rehearsal",
    "summing",
    "telling_of_compiling",
]
