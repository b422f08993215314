"""What a fit of topics found."""

import pandas as pd
import xarray as xr

from bnp_models.models.topics.figure import draw_topics
from bnp_models.models.topics.summary import topics
from bnp_models.report.findings import Findings, Listing, Picture, counted, diagnose


def findings(idata: xr.DataTree) -> Findings:
    """Summarise a topic model."""
    found, (diagnostics, pictures) = topics(idata), diagnose(idata)
    table = found["topic"].to_dataframe()[["share", "support", "n_chains"]]
    table["top words"] = [", ".join(filter(None, each)) for each in found["top_words"].values]
    meaning = (
        "The topics that most draws have. Share is a topic's part of all the words, and together "
        f"they have {table['share'].sum():.0%}. Support is the part of the draws that have it, "
        "and n_chains counts the chains that found it."
    )
    weights = pd.DataFrame(found["weight"].to_pandas()).add_prefix("topic_")
    shown = [Picture("The largest topics' commonest terms.", lambda: draw_topics(found))]
    return Findings(
        f"{counted(len(table), 'recurring topic')} in {counted(len(weights), 'document')}",
        weights.rename_axis(columns=None).assign(rest=found["rest"].values),
        [diagnostics, Listing("Topics", meaning, table)],
        [*shown[: len(table)], *pictures],
    )
