"""Figures of features and their effects."""

import math

import numpy as np
import xarray as xr

from bnp_models.plots.lettering import name_ticks, write
from bnp_models.plots.style import colour, note_subset, panels, wrapped_panels
from bnp_models.results.component import component
from bnp_models.results.kinds import FeaturesResult, Panel
from bnp_models.results.summaries.features import features

MOST_PANELS = 24
MOST_OF_A_KIND = 8  # Of the features, of the factors, and of the covariates.
MOST_NAMED_COLUMNS = 30


def _with_effects(source: xr.DataTree | xr.DataArray, name: str | None) -> xr.DataArray:
    found = source if isinstance(source, xr.DataArray) else features(source, name=name)
    if "effects" not in found.attrs:
        raise ValueError("Effects belong to ibp_linear_gaussian and sparse_crp_product only.")
    return found


def _terms(source: xr.DataTree | xr.DataArray, name: str | None) -> dict[str, list[Panel]]:
    """Return the needed factors' loadings and the covariates' effects, which only a result has."""
    part = None if isinstance(source, xr.DataArray) else component(source, name)
    return part.other_effects() if isinstance(part, FeaturesResult) else {}


def _nothing_found() -> np.ndarray:
    axes = panels(1, 1, (4, 1))
    axes[0, 0].text(0.5, 0.5, "No feature recurs across the draws.", ha="center", va="center")
    axes[0, 0].set_axis_off()
    return axes


def feature_images(
    source: xr.DataTree | xr.DataArray, shape: tuple[int, ...], *, name: str | None = None
) -> np.ndarray:
    """Draw each feature's effect as a picture, or each value's for the sparse product.

    Parameters
    ----------
    source : xarray.DataTree or xarray.DataArray
        A result, or what `bnp_models.features` returned. Given a result, it also draws the
        needed factors' loadings and the covariates' effects.
    shape : tuple of int
        (height, width) of one row of the data, or (height, width, 3) for colour. In colour, grey
        is no effect, unless a feature is positive throughout: then black is.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, truth = bnp.datasets.make_shapes(100, random_seed=1)
    >>> idata = bnp.sample(bnp.ibp_linear_gaussian(images), random_seed=1, quiet=True)
    >>> axes = bnp.plots.feature_images(idata, (6, 6))
    """
    found = _with_effects(source, name)
    values, sizes = found.attrs["effects"].values, found["size"].values
    if math.prod(shape) != values.shape[-1] or tuple(shape[2:]) not in ((), (3,)) or len(shape) < 2:
        raise ValueError(f"shape {shape} is not that of a picture with {values.shape[-1]} values.")
    if "value" not in found.attrs["effects"].dims:
        shown = [(f"feature {f}: {sizes[f]} rows", effect) for f, effect in enumerate(values)]
    else:
        pairs = zip(*np.nonzero(~np.isnan(values[..., 0])), strict=True)
        shown = [(f"feature {f}, value {v}", values[f, v]) for f, v in pairs]
    shown += [(title, mean) for own in _terms(source, name).values() for title, mean, _ in own]
    n_effects, shown = len(shown), shown[:MOST_PANELS]
    if not shown:
        return _nothing_found()
    across, top = min(len(shown), 6), max(np.abs(effect).max() for _, effect in shown)
    axes = wrapped_panels(len(shown), across, (1.9, 0.35 + 1.6 * shape[0] / shape[1]))
    for ax, (title, effect) in zip(axes.flat, shown, strict=False):
        picture = effect.reshape(shape)
        if len(shape) == 3:
            picture = picture / top if picture.min() >= 0 else (1 + picture / top) / 2
        image = ax.imshow(picture, cmap="RdBu_r", vmin=-top, vmax=top)
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(True)
        write(ax.set_title, title, fontsize="small")
    if len(shape) == 2:
        ax.figure.colorbar(image, ax=axes, label="effect", shrink=0.8)
    note_subset(ax.figure, effects=(len(shown), n_effects))
    return axes


def effects(source: xr.DataTree | xr.DataArray, *, name: str | None = None) -> np.ndarray:
    """Draw each feature's effects on the columns, with two posterior standard deviations.

    If the columns have their own scales, effects are shown in multiples of each column's noise.

    Parameters
    ----------
    source : xarray.DataTree or xarray.DataArray
        A result, or what `bnp_models.features` returned. Given a result, it also draws the
        needed factors' loadings and the covariates' effects.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes
        One for each of the eight largest features, and then for factors and covariates.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, truth = bnp.datasets.make_shapes(100, random_seed=1)
    >>> idata = bnp.sample(bnp.ibp_linear_gaussian(images), random_seed=1, quiet=True)
    >>> axes = bnp.plots.effects(idata)
    """
    found = _with_effects(source, name)
    means, sds = (found.attrs[key].values for key in ("effects", "effects_sd"))
    titles = [f"feature {f}, support {s:.2f}" for f, s in enumerate(found["support"].values)]
    groups = {"features": list(zip(titles, means, sds, strict=True))} | _terms(source, name)
    if not (shown := [panel for own in groups.values() for panel in own[:MOST_OF_A_KIND]]):
        return _nothing_found()
    names = found.attrs["effects"]["column"].values
    scaled = "noise_sd" in found.attrs["effects"].coords
    unit = found.attrs["effects"]["noise_sd"].values if scaled else 1.0
    axes, named = panels(len(shown), 1, (8, 1.9), sharex=True), len(names) <= MOST_NAMED_COLUMNS
    for ax, (title, *moments) in zip(axes[:, 0], shown, strict=True):
        mean, sd = np.atleast_2d(moments[0] / unit, moments[1] / unit)
        n_values = np.count_nonzero(~np.isnan(mean[:, 0]))
        ax.axhline(0, color="#BBBBBB", linewidth=0.8)
        for v in range(n_values):
            x = np.arange(len(names)) + 0.6 * (v - (n_values - 1) / 2) / n_values
            style = {"color": colour(v), "markersize": 3.5 if named else 1.5, "linewidth": 0.8}
            ax.errorbar(x, mean[v], 2 * sd[v], fmt="o", label=f"value {v}", **style)
        write(ax.set_title, title, 60, loc="left")
        ax.set_ylabel("effect / noise sd" if scaled else "effect")
        if 1 < n_values <= 12:
            where = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": "small"}
            ax.legend(frameon=False, ncols=1 + n_values // 7, **where)
    if named:
        name_ticks(ax.xaxis, names, 16, rotation=90)
        ax.figure.set_figheight(ax.figure.get_figheight() + 1)  # Room for the names.
    ax.set_xlabel("column")
    note_subset(ax.figure, **{k: (min(len(v), MOST_OF_A_KIND), len(v)) for k, v in groups.items()})
    return axes
