"""Make a model again from the description that its factories left in a result."""

from collections.abc import Sequence

import pymc as pm

import bnp_models
from bnp_models.data.table import quoted
from bnp_models.results.component import Component


def rebuild(parts: Sequence[Component]) -> pm.Model:
    """Return the model, unless some of it was the user's own."""
    if not parts or not all(part.record.has_factory for part in parts):
        raise ValueError("A result does not store a hand-written model. Pass it as model=.")
    with pm.Model(model=None) as model:
        for part in parts:
            if theirs := part.description.user_priors:
                raise ValueError(
                    f"A result does not store your prior on {quoted(theirs)}. "
                    "Pass the model as model=."
                )
            record = part.record
            data, given = record.load("arguments")(part)
            given |= dict(zip(record.caps, part.description.slots, strict=False))
            given |= {record.size: part.size} if record.size else {}
            getattr(bnp_models, record.name)(data, name=part.name, **given)
    return model
