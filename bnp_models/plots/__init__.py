"""Figures. Each function returns its matplotlib axes, and draws on `ax` if it takes one.

What is to be drawn may be passed by position, and every other option is a keyword. A figure that
shows a subset says so in a caption.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
