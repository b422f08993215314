"""Data with a known answer. Each generator returns ``(data, truth)`` for `check_recovery`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bnp_models.data.arguments import POSITIVE, Seed, check_count, check_number

Simulated = tuple[np.ndarray, dict[str, Any]]

_SHAPES = (
    ".#.... ...### ...... ......",
    "###... ...#.# ...... ......",
    ".#.... ...### ...... ......",
    "...... ...... #..... ...###",
    "...... ...... ##.... ....#.",
    "...... ...... ###... ....#.",
)


def _noisy(
    rng: np.random.Generator,
    means: np.ndarray,
    noise_sd: float,
    trends: Sequence[float] = (),
    **truth: Any,
) -> Simulated:
    noise_sd = check_number("noise_sd", noise_sd, POSITIVE)
    data = rng.normal(means, noise_sd)
    for size in trends:
        loadings = rng.normal(0, check_number("Each of trends", size, POSITIVE), data.shape[1])
        data += np.outer(rng.standard_normal(len(data)), loadings)
    return data, truth | {"noise_sd": noise_sd}


def make_blobs(
    n: int = 300,
    n_clusters: int = 3,
    n_columns: int = 2,
    *,
    separation: float = 7.0,
    random_seed: Seed = None,
) -> Simulated:
    """Draw round Gaussian clusters of unit variance and equal probability.

    Parameters
    ----------
    n, n_clusters, n_columns : int
    separation : float, default 7
        The distance between the two closest centres.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    data : numpy.ndarray
    truth : dict
        ``z`` and ``cluster_mean``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> x, truth = bnp.datasets.make_blobs(100, 3, 2, random_seed=1)
    >>> x.shape, truth["cluster_mean"].shape
    ((100, 2), (3, 2))
    """
    rng, k = np.random.default_rng(random_seed), check_count("n_clusters", n_clusters)
    shape = (k, check_count("n_columns", n_columns))
    # The most even of several layouts, so that one close pair does not fling the rest far apart.
    centres = max((rng.normal(size=shape) for _ in range(20)), key=_closest)
    centres *= check_number("separation", separation, POSITIVE) / _closest(centres)
    z = rng.integers(k, size=check_count("n", n))
    return rng.normal(centres[z]), {"z": z, "cluster_mean": centres}


def _closest(centres: np.ndarray) -> float:
    from scipy.spatial.distance import pdist

    return float(pdist(centres).min()) if len(centres) > 1 else 1.0


def make_shapes(
    n: int = 100, *, noise_sd: float = 0.5, trends: Sequence[float] = (), random_seed: Seed = None
) -> Simulated:
    """Draw 6 x 6 images that each hold any of four shapes, after Griffiths and Ghahramani (2011).

    Parameters
    ----------
    n : int, default 100
    noise_sd : float, default 0.5
        A shape's pixels are 1.
    trends : sequence of float, optional
        Add a continuous factor for each, whose loadings have that standard deviation.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    data : numpy.ndarray
        One flattened image per row.
    truth : dict
        ``z``, ``effects``, ``noise_sd`` and ``image_shape``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, truth = bnp.datasets.make_shapes(10, random_seed=1)
    >>> images.shape, truth["effects"].shape
    ((10, 36), (4, 36))
    """
    rng = np.random.default_rng(random_seed)
    pixels = np.array([[list(shape) for shape in line.split()] for line in _SHAPES]) == "#"
    effects = pixels.transpose(1, 0, 2).reshape(4, 36).astype(float)
    z = rng.integers(2, size=(check_count("n", n), 4))
    return _noisy(rng, z @ effects, noise_sd, trends, z=z, effects=effects, image_shape=(6, 6))


def make_factors(
    n: int = 300,
    levels: Sequence[int] = (2, 3, 4),
    n_columns: int = 20,
    *,
    noise_sd: float = 0.5,
    effect_sd: float = 1.0,
    trends: Sequence[float] = (),
    random_seed: Seed = None,
) -> Simulated:
    """Draw rows that add up the effects of several crossed categorical factors.

    Parameters
    ----------
    n : int, default 300
    levels : sequence of int, default (2, 3, 4)
        Each factor's number of equally likely values.
    n_columns : int, default 20
    noise_sd, effect_sd : float
    trends : sequence of float, optional
        Add a continuous factor for each, whose loadings have that standard deviation.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    data : numpy.ndarray
    truth : dict
        ``z``, ``effects`` (a centred matrix per factor), ``intercept``, and both scales.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> x, truth = bnp.datasets.make_factors(100, (2, 3), random_seed=1)
    >>> x.shape, truth["z"].shape
    ((100, 20), (100, 2))
    """
    rng, n = np.random.default_rng(random_seed), check_count("n", n)
    sd, width = check_number("effect_sd", effect_sd, POSITIVE), check_count("n_columns", n_columns)
    z, effects, means = np.empty((n, len(levels)), int), [], np.zeros((n, width))
    for m, k in enumerate(levels):
        z[:, m] = rng.integers(check_count("Each of levels", k, 2), size=n)
        table = rng.normal(0, sd, (k, width))
        means += table[z[:, m]]
        effects.append(table - table[z[:, m]].mean(0))
    truth = {"z": z, "effects": effects, "intercept": means.mean(0), "effect_sd": sd}
    return _noisy(rng, means, noise_sd, trends, **truth)


def make_scenes(n: int = 100, *, noise_sd: float = 0.05, random_seed: Seed = None) -> Simulated:
    """Draw 18 x 24 colour pictures of a table with any of a plate, a phone, a note and a key.

    Parameters
    ----------
    n : int, default 100
    noise_sd : float, default 0.05
        Colours run from 0 to 1.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    data : numpy.ndarray
        One flattened picture per row.
    truth : dict
        ``z``, ``effects``, ``noise_sd`` and ``image_shape``. The first feature is the table, which
        every picture has; each other one is an object's difference from it.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> scenes, truth = bnp.datasets.make_scenes(10, random_seed=1)
    >>> scenes[0].reshape(truth["image_shape"]).shape
    (18, 24, 3)
    """
    rng, (y, x) = np.random.default_rng(random_seed), np.indices((18, 24))
    table = np.array([0.62, 0.45, 0.28]) * (1 + 0.08 * np.sin(1.4 * y + 0.15 * x))[..., None]
    ring = np.hypot(y - 13, x - 15.5)
    objects = [
        (np.hypot(y - 4.5, x - 5.5) < 3.8, (0.92, 0.94, 0.97)),
        ((abs(y - 4.5) < 4) & (abs(x - 17.5) < 2), (0.08, 0.09, 0.14)),
        ((abs(y - 13.5) < 2) & (abs(x - 6) < 5), (0.15, 0.7, 0.6)),
        (((ring > 1) & (ring < 3)) | ((abs(y - 13.5) < 1) & (abs(x - 20) < 3)), (1.0, 0.85, 0.1)),
    ]
    layers = [table, *(inside[..., None] * (np.array(c) - table) for inside, c in objects)]
    effects, z = np.reshape(layers, (5, -1)), rng.binomial(1, 0.4, (check_count("n", n), 5))
    z[:, 0] = 1
    return _noisy(rng, z @ effects, noise_sd, z=z, effects=effects, image_shape=table.shape)
