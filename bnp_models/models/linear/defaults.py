"""The linear models' default priors, which scale with the data."""

import numpy as np

from bnp_models.families.family import spread
from bnp_models.models.linear.evidence import plain_spread
from bnp_models.models.linear.reading import Options
from bnp_models.moves.hyperpriors import (
    GammaPrior,
    Hyperprior,
    LogNormalPrior,
    RootInverseGammaPrior,
)

# With few columns an idle feature can hide along the factors. A wider prior adds this to its cost.
IDLE_PRICE = 8.0
USUAL_SIGNAL = 10.0  # In a column's own noise. The priors of a model that has those scale with it.
WIDE = 10  # The prior sd of the intercept and of a covariate's effect, over the data's spread.


def default_priors(
    x: np.ndarray, design: np.ndarray, options: Options, n_factors: int
) -> tuple[dict[str, Hyperprior], float]:
    """Return the priors of gamma and the scales, and the size that the other priors grow with."""
    priors: dict[str, Hyperprior] = {"gamma": GammaPrior(1, 1)}
    if options.noise_per_column:
        # A lower median, repeated over many columns, would ask for structure in pure noise.
        priors["noise_sd"] = LogNormalPrior(spread(x), 1.3)
        return priors | {"effect_sd": RootInverseGammaPrior(2.0, 8.0)}, USUAL_SIGNAL
    size = float(np.sqrt(np.nanmean(x**2))) or 1.0
    sd = float(np.sqrt(np.nanvar(x, axis=0).mean()))
    plain = sd = sd if sd > 1e-14 * size else size
    effect = sd if options.intercept else size
    if n_factors or design.size:  # A strong trend says nothing of the effects' size.
        known = np.hstack([np.ones((len(x), 1)), (design - design.mean(0)) / design.std(0)])
        plain = max(plain_spread(x, known, n_factors), 1e-4 * sd)
        effect = min(sd, plain * np.exp(IDLE_PRICE / x.shape[1]))
        if not options.intercept:
            effect = np.sqrt(effect**2 + np.mean(np.nanmean(x, axis=0) ** 2))
    # Effects near zero would let any number of idle features in.
    priors["effect_sd"] = RootInverseGammaPrior(3.0, 1.5 * effect**2)
    return priors | {"noise_sd": LogNormalPrior(0.5 * sd * (plain / sd) ** 0.5, 1.2)}, sd


def loading_prior(n_factors: int, size: float) -> GammaPrior:
    """Return the prior of each `loading_sd`. It is unbounded at 0, where a spare factor belongs."""
    return GammaPrior(np.full(n_factors, 0.5), 0.5 / size)
