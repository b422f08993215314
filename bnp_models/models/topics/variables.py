"""The words as a random variable, given their topics."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bnp_models._pymc.recipes import RecipeRV
from bnp_models.data.arguments import Domain
from bnp_models.families.family import Law

SMOOTHING = Domain("between 1e-12 and 1e12", 1e-12, 1e12, closed=True)  # Or products overflow.


class WordsRV(RecipeRV):
    """Each word's term."""

    _print_name = ("TopicWords", "\\operatorname{TopicWords}")
    cannot_replicate = "has its topics integrated out, so PyMC would draw it from new topics."


class Words(NamedTuple):
    """Each topic draws its terms' probabilities from a symmetric Dirichlet law."""

    n_terms: int
    slots: int

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law, given "z" and "smoothing"."""
        z, e = pt.clip(inputs["z"], 0, self.slots - 1), inputs["smoothing"]
        n_words, mass = inputs["z"].type.shape[0], self.n_terms * e

        def logp(terms: TensorVariable) -> TensorVariable:
            # A Polya urn: a word's numerator counts the equal words before it in its topic.
            pairs = pt.sort(z * self.n_terms + terms.astype("int64"))
            earlier = pt.arange(n_words) - pt.searchsorted(pairs, pairs)
            sizes = pt.zeros(self.slots)[z].inc(1.0)
            return pt.log(e + earlier).sum() + pt.sum(pt.gammaln(mass) - pt.gammaln(mass + sizes))

        # A Gamma(e) draw is a Gamma(e + 1) draw times U^(1/e), whose log cannot underflow.
        shape = self.slots, self.n_terms
        logs = pt.log(pm.Gamma.dist(e + 1, 1.0, shape=shape))
        logs -= pm.Exponential.dist(1.0, shape=shape) / e
        ladder = pt.cumsum(pt.special.softmax(logs, axis=1).ravel())  # Topic k spans k to k + 1.
        drawn = pt.searchsorted(ladder, z + pm.Uniform.dist(0.0, 1.0, shape=n_words))
        terms = pt.clip(drawn - z * self.n_terms, 0, self.n_terms - 1).astype("float64")
        return Law(pt.specify_shape(terms, (n_words,)), logp, pt.constant(np.zeros(n_words)))
