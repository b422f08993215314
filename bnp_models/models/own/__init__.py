"""Our priors in a model that the user wrote. It has no factory.

``graph`` learns which terms of the density belong to which row and slot, ``moves`` samples with
that, and ``sampler.py`` joins the two.
"""

from bnp_models.registry import Model
from bnp_models.results.format import HAND_WRITTEN

MODELS = [
    Model(
        name=HAND_WRITTEN,
        title="a hand-written model",
        folder=__name__,
        result="result:result",
        report="report:findings",
        instead_of_queries=(
            "A result does not record a hand-written likelihood. To predict new rows, give them "
            "labels with bnp.conditional, pick their atoms with those, and draw from the model."
        ),
        caps=("cap",),
        dims={},
        has_factory=False,
    )
]
