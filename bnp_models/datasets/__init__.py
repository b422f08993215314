"""Bundled tables, and generators of data with a known answer.

``data/README.md`` gives the tables' sources and licences.
"""

from bnp_models.datasets.bundled import faithful, galaxies, penguins, votes
from bnp_models.datasets.synthetic import make_blobs, make_factors, make_scenes, make_shapes
from bnp_models.datasets.tables import make_views

__all__ = [
    "faithful",
    "galaxies",
    "make_blobs",
    "make_factors",
    "make_scenes",
    "make_shapes",
    "make_views",
    "penguins",
    "votes",
]
