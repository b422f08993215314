"""Choosing steps, running them, and all that needs a model as well as a result."""
