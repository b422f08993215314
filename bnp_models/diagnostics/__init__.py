"""Checks built on ArviZ: convergence, recovery, calibration and the sparse limit."""
