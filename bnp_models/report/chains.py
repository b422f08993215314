"""Do the chains agree?"""

from bnp_models.diagnostics.convergence import (
    DISAGREE,
    PARTLY,
    R_HAT_LIMIT,
    STUCK_R_HAT,
    TOO_FEW,
    closing_summary,
    convergence_problems,
)
from bnp_models.errors import warn
from bnp_models.plots.chains import trace
from bnp_models.report.findings import Listing, Picture, Section
from bnp_models.report.words import listed, percent
from bnp_models.results.component import Component, components
from bnp_models.results.statistics import statistics

QUESTION = "Do the chains agree?"
YES, NEARLY = "Yes.", "Nearly"


def verdict(part: Component, found: Section, sure: Section, check: Section) -> list[Section]:
    """Return a sampled model's sections in order. Probabilities are only as good as the chains."""
    chains, reached = agreement(part), statistics(part.idata).get("cap_reached")
    if not chains.answer.startswith((YES, NEARLY)):
        doubt = "Unknown, since the chains do not vouch for it. At face value:"
        sure = sure._replace(answer=f"{doubt} {sure.answer.partition('. ')[2]}", doubtful=True)
    if reached is not None and reached.any():
        full = reached.values.reshape(*part.z.shape[:2], -1).any(-1)
        cap = (
            f"The storage for clusters or features was full in {percent(full.mean())} of the "
            "draws, so larger counts were cut off. Run it again with a higher cap."
        )
        sure = sure._replace(answer=f"{sure.answer} {cap}", doubtful=True)
    return [found, sure, chains, check]


def agreement(part: Component) -> Section:
    """Judge the chains by the checks of `sample`, and give its warnings."""
    idata, n_chains = part.idata, part.n_chains
    name = part.name if len(components(idata)) > 1 else None  # None keeps the user's variables.
    table = closing_summary(idata, name, 0.9)
    problems = convergence_problems(idata, table)
    for problem in problems:
        warn(str(problem), type(problem))
    messages = " ".join(map(str, problems))
    figures = (
        f"The largest R-hat is {table['r_hat'].max():.3f}, and the smallest effective sample size "
        f"is {table['ess_bulk'].min():,.0f}."
    )
    if TOO_FEW in messages:
        answer = "Unknown. There are too few draws to tell, so run it again with the default."
    elif n_chains == 1:
        answer = "Unknown. One chain has nothing to be compared with, so run it again with four."
    elif DISAGREE in messages:
        answer = f"No. They found different structures, so rely only on what all found. {figures}"
    elif PARTLY in messages:
        answer = f"In part. They share most of the structure, and the rest is marked. {figures}"
    elif len(apart := table.index[table["r_hat"] > STUCK_R_HAT]):
        answer = f"Not on everything. Do not rely on {listed(list(apart), 4)}. {figures}"
    elif problems and table["r_hat"].max() <= R_HAT_LIMIT:
        answer = f"{YES} But a warning below says that the run could be better. {figures}"
    elif problems:
        answer = f"{NEARLY}, so take the details as provisional and run for longer. {figures}"
    else:
        answer = (
            f"{YES} {n_chains} chains from different starts give the same answer. {figures} "
            "This is about the computation, and does not show that the model suits the data."
        )
    table = table[~table.index.str.contains("covariate_effects")]  # They have their own table.
    shown = table.iloc[:, :4].set_axis(["mean", "sd", "5%", "95%"], axis=1)
    shown.insert(0, "r_hat", table["r_hat"].map("{:.3f}".format, "ignore"))
    shown.insert(1, "ess_bulk", table["ess_bulk"].round())
    how = (
        "The posterior of each quantity that does not depend on labels. Chains agree when every "
        "r_hat is at most 1.01 and every ess_bulk is at least 100 for each chain."
    )
    picture = Picture(
        "The chains should overlap and show no trend.", lambda: trace(idata, name=name)
    )
    doubtful = bool(problems) or n_chains == 1
    return Section(QUESTION, answer, [Listing("Diagnostics", how, shown)], [picture], doubtful)
