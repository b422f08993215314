"""One file for each prior: its weights, its density, its draws and its PyMC distribution.

``partitions.py`` and ``features.py`` say what a prior of each kind must provide.
"""
