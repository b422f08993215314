"""The figure of a topic model."""

import numpy as np
import xarray as xr

from bnp_models.data.arguments import check_count
from bnp_models.models.topics import summary
from bnp_models.plots.lettering import name_ticks
from bnp_models.plots.style import colour, note_subset, wrapped_panels

ACROSS = 4


def topics(
    idata: xr.DataTree, *, most: int = 12, n_words: int = 10, name: str | None = None
) -> np.ndarray:
    """Draw the probabilities of the largest topics' top words.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `bnp_models.hdp_topics`.
    most : int, default 12
        How many topics to show.
    n_words : int, default 10
        How many words of each.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> counts = [[9, 5, 0, 0], [0, 0, 8, 3]] * 10
    >>> model = bnp.hdp_topics(counts, vocabulary=["ale", "wine", "bread", "cheese"])
    >>> axes = bnp.plots.topics(bnp.sample(model, random_seed=1, quiet=True))
    """
    return draw_topics(summary.topics(idata, n_words=n_words, name=name), check_count("most", most))


def draw_topics(found: xr.Dataset, most: int = 12) -> np.ndarray:
    """Draw what `bnp_models.topics` found."""
    if not (shown := min(most, found.sizes["topic"])):
        raise ValueError("No topic is in most of the draws, so there is none to draw.")
    size = (2.5, 0.7 + 0.18 * found.sizes["rank"])
    axes = wrapped_panels(shown, min(shown, ACROSS), size)
    for k, ax in enumerate(axes.flat[:shown]):
        topic = found.isel(topic=k)
        words = [word for word in topic["top_words"].values if word]
        ax.barh(range(len(words)), topic["probability"].sel(term=words), color=colour(k))
        name_ticks(ax.yaxis, words, 16, fontsize="small")
        ax.set_ylim(found.sizes["rank"] - 0.4, -0.6)
        ax.set_title(f"Topic {k}: {float(topic['share']):.1%} of words", fontsize="medium")
        ax.set_xlabel("probability", fontsize="small")
    note_subset(axes[0, 0].figure, topics=(shown, found.sizes["topic"]))
    return axes
