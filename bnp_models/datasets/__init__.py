"""Bundled tables. ``data/README.md`` gives their sources and licences."""

from bnp_models.datasets.bundled import faithful, galaxies, penguins

__all__ = ["faithful", "galaxies", "penguins"]
