"""Our priors in a model that the user wrote. It has no factory, and so no record.

``graph`` learns which terms of the density belong to which row and slot, ``moves`` samples with
that, and ``step.py`` joins the two.
"""

from bnp_models.registry import Model

MODELS: list[Model] = []
