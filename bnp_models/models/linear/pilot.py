"""Whether a table needs continuous factors, judged by a short search on a sample of it.

Correlated columns prove nothing, since features make those too. So the search gives everything to
factors, and takes back what is discrete. Factors are needed if a strong one remains, and a search
without them cannot match its evidence. The seed is fixed, so a table always gets the same answer.
"""

from collections.abc import Callable

import numpy as np

from bnp_models import interrupts
from bnp_models.data.table import Table
from bnp_models.families.family import spread
from bnp_models.models.linear.defaults import WIDE, default_priors, loading_prior
from bnp_models.models.linear.evidence import Fit, signal_variances
from bnp_models.models.linear.factor_search import Trials
from bnp_models.models.linear.reading import ROWS_PER_FACTOR, USUAL_FACTORS, Options, collinearity
from bnp_models.models.linear.searching import IBPSampler, ProductSampler, Searching
from bnp_models.models.linear.variables import Linear
from bnp_models.moves.features.sampler import FeaturePrior
from bnp_models.moves.hyperpriors import typical

# From a number of rows to a prior over features, and the values of its fixed parameters.
type PriorFor = Callable[[int], tuple[FeaturePrior, dict[str, float]]]

MOST_ROWS, MOST_COLUMNS = 400, 200
LEAST_ROWS = 20
SPARE_FACTORS, MOST_CHOSEN = 4, 24
# A factor's strength is the standard deviation along it over the noise's. Along a weaker one, two
# groups overlap too much to be told from a trend.
LEAST_STRENGTH = 2.0
CROWDING = 10.0  # Over the columns, it is added: among few, many features blur into one long cloud.
LEAST_GAIN = 10.0  # In log evidence.
MOST_ATTEMPTS, PLAIN_ROUNDS, FILLING_SWEEPS = 6, 30, 10


def factors_needed(table: Table, design: np.ndarray, options: Options, prior_for: PriorFor) -> int:
    """Return how many factors to make room for, which may be none. `design` has the covariates."""
    rng = np.random.default_rng(0)
    x, design = _sample(rng, table.values, design, options)
    most = min(x.shape[1] - 1, (len(x) - design.shape[1]) // ROWS_PER_FACTOR)
    # A collinear column rules out as many factors as would explain it, but fewer may serve.
    rooms = (min(most, n) for n in (MOST_CHOSEN, USUAL_FACTORS) if most > 0)
    room = next((n for n in rooms if not collinearity(table, n, options.noise_per_column)), 0)
    if not room or len(x) < LEAST_ROWS:
        return 0
    with interrupts.at_a_safe_point(KeyboardInterrupt):
        n_used = _factors_in_use(_sampler(rng, x, design, options, prior_for, room))
    return min(room, max(USUAL_FACTORS, n_used + SPARE_FACTORS)) if n_used else 0


def _factors_in_use(sampler: Searching) -> int:
    """Return how many factors pay for themselves, or 0 as soon as a search does without them."""
    for _ in range(FILLING_SWEEPS if sampler.data.incomplete.any() else 0):
        sampler.hypers |= sampler.trials().fit.scales._asdict()
        sampler.sweep_once()
    fit = _with_factors(sampler, sampler.structure.z.T.copy())
    for attempt in range(MOST_ATTEMPTS):
        if not _is_strong(fit):
            break
        last, best = fit, sampler.structure.z.T.copy()
        plain = _without_factors(sampler, afresh=attempt == 1)
        fit = _with_factors(sampler, best)  # On the same values of the missing cells.
        if fit.log_evidence < plain.log_evidence + LEAST_GAIN:
            return 0
        if attempt >= 2 and fit.log_evidence < last.log_evidence + LEAST_GAIN:
            break  # Three searches have failed, and no more features are turning up.
    return len(fit.loadings) if _is_strong(fit) else 0


def _sample(
    rng: np.random.Generator, x: np.ndarray, design: np.ndarray, options: Options
) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows and columns with no origin or unit, and the covariates that vary there."""
    rows = rng.permutation(np.flatnonzero(~np.isnan(x).all(1)))[:MOST_ROWS]
    x, design = x[rows], design[rows]
    varies = np.fmin.reduce(x) < np.fmax.reduce(x)
    x = x[:, rng.permutation(np.flatnonzero(varies))[:MOST_COLUMNS]]
    if x.size:
        x = x - np.nanmean(x, axis=0)
        x /= spread(x) if options.standardize or options.noise_per_column else np.nanstd(x)
    return np.ascontiguousarray(x), design[:, np.ptp(design, axis=0) > 0]


def _sampler(
    rng: np.random.Generator,
    x: np.ndarray,
    design: np.ndarray,
    options: Options,
    prior_for: PriorFor,
    n_factors: int,
) -> Searching:
    """Return a sampler with an intercept, the default priors and no features."""
    (prior, fixed), n_columns = prior_for(len(x)), x.shape[1]
    priors, size = default_priors(x, design, options._replace(intercept=True), 0)
    if options.noise_per_column:
        priors["column_sd"] = priors.pop("noise_sd")
    linear = Linear(
        prior.many_valued,
        prior.most_effects,
        np.ones(n_columns),
        np.zeros(n_columns),
        WIDE * size,
        options.noise_per_column,
        WIDE * size / design.std(0),
    )
    data = {"table": x} | ({"covariates": design} if design.size else {})
    kind = ProductSampler if prior.many_valued else IBPSampler
    sampler = kind(prior, linear, loading_prior(n_factors, size), data, priors)
    sampler.begin(rng, 0)
    first = fixed | {key: typical(each) for key, each in priors.items()}
    values = {key: np.asarray(each) for key, each in first.items()}
    sampler.take(values | {"z": np.zeros((len(x), prior.slots), int)})
    sampler.fill_with_means()
    return sampler


def _with_factors(sampler: Searching, best: np.ndarray) -> Fit:
    """Keep the present features, the `best` so far or new ones, and give the rest to factors."""
    trials = sampler.trials()
    trials.offer(best)
    trials.start_again()
    sampler.hypers |= trials.fit.scales._asdict()
    return trials.fit


def _without_factors(sampler: Searching, afresh: bool) -> Fit:
    """Search for features alone, from the present ones or `afresh`."""
    rng, structure, continuous = sampler.rng, sampler.structure, sampler.continuous
    continuous.drop_factors(sampler.data.x)
    sampler.from_scratch, sampler.spread = afresh, float(sampler.data.x.std())
    if afresh:
        structure.z[:] = structure.n_values[:] = 0
    terms = continuous.terms.without_factors()
    sampler.hypers |= Trials(rng, sampler.posterior(), terms, sampler.priors).fit.scales._asdict()
    for done in range(PLAIN_ROUNDS):
        sampler.search_round(done / PLAIN_ROUNDS if afresh else 1.0, factors=False)
    return Trials(rng, sampler.posterior(), terms, sampler.priors).fit


def _is_strong(fit: Fit) -> bool:
    """Tell whether the first factor is too strong to be features that overlap."""
    n_rows, n_columns = fit.errors.shape
    variances = 1 + (fit.loadings**2).sum(1) / fit.scales.noise_sd**2
    strength = signal_variances(n_rows * variances, n_rows, n_columns).max(initial=0) ** 0.5
    return bool(strength >= LEAST_STRENGTH + CROWDING / n_columns)
