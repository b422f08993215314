"""What runs the sampler again: calibration, and continuing a result."""
