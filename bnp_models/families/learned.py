"""Lay out the updates of a base measure's defaults, as its families declare them."""

from collections.abc import Iterator, Mapping

import numpy as np

from bnp_models._jit import Job, address_of
from bnp_models.families.family import Plan
from bnp_models.families.likelihood import Group, Likelihood
from bnp_models.moves.hyperpriors import ENCODED, Hyperprior, encode
from bnp_models.moves.partitions.base_measure import NUMBER, OWN_MOVE, TRANSFORM, UPDATE, Learned


def _plans(
    likelihood: Likelihood, priors: Mapping[str, Hyperprior]
) -> Iterator[tuple[str, Group, Plan]]:
    owners = {g.hyper_name(h): (g, h) for g in likelihood.groups for h in g.family.hypers()}
    for name, prior in priors.items():
        group, hyper = owners[name]
        yield name, group, group.family.plan(hyper, prior)


def learned_kernels(likelihood: Likelihood, priors: Mapping[str, Hyperprior]) -> list[Job]:
    """List the families' kernels that those updates call."""
    plans = [plan for *_, plan in _plans(likelihood, priors)]
    moves = [Job(plan.move, OWN_MOVE.args) for plan in plans if plan.move]
    return moves + [Job(plan.transform, TRANSFORM.args) for plan in plans if plan.transform]


def learned_entries(likelihood: Likelihood, priors: Mapping[str, Hyperprior]) -> Learned:
    """List every number in the hyperparameters that `priors` names, and the updates of them."""
    numbers, encoded = np.empty(0, NUMBER), [encode(None)]
    updates, members = list[tuple[int, int, int, float]](), list[int]()
    for name, group, plan in _plans(likelihood, priors):
        at = likelihood.positions(name, 1).ravel()
        columns = likelihood.places[list(group.positions)]
        own, sets, move = np.zeros(len(at), NUMBER), [[j] for j in range(len(at))], 0
        own["position"], own["in_carrier"] = at, name in likelihood.carrier_hypers
        own["block"] = np.searchsorted(likelihood.blocks.layout["prior_to"], at, side="right")
        if plan.transform:
            own["transform"], own["column"] = address_of(plan.transform, TRANSFORM), columns
            own["n_columns"] = len(at) if group.family.joint else 1
        if plan.together:
            sets += plan.together(likelihood.raw[columns])
        if plan.move:
            sets, move = [list(range(len(at)))], address_of(plan.move, OWN_MOVE)
        for each in sets:
            updates.append((len(members), len(members) + len(each), move, plan.chance))
            members += [len(numbers) + j for j in each]
        numbers = np.concatenate([numbers, own], dtype=NUMBER)
        encoded.append(np.broadcast_to(encode(priors[name]), len(at)))
    indices = np.array(updates, UPDATE), np.array(members, np.int64)
    return Learned(numbers, np.concatenate(encoded, dtype=ENCODED), *indices, likelihood.cells)
