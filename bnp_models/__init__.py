"""Bayesian nonparametrics for PyMC.

Names are imported when first used, so the pure mathematics never waits for PyMC to load.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
