"""How kernels are compiled: Numba's options, its cache, and calls through an address."""

from bnp_models.compiling.addresses import address_of, indirect
from bnp_models.compiling.decorators import NO, YES, closure, compiled, inlined, lean, summing
from bnp_models.compiling.fingerprints import fingerprint

__all__ = [
    "NO",
    "YES",
    "address_of",
    "closure",
    "compiled",
    "fingerprint",
    "indirect",
    "inlined",
    "lean",
    "summing",
]
