"""Refuse the calls of ``pm.sample_posterior_predictive`` that misuse our labels."""

from collections.abc import Iterator

from pytensor.compile import optdb
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bnp_models._pymc.graph import above_data
from bnp_models._pymc.leaves import is_ours
from bnp_models._pymc.new_rows import NewRowsRV
from bnp_models._pymc.pymc_internals import Prediction, call_that_predicts
from bnp_models._pymc.pytensor_internals import StopsCompiling
from bnp_models._pymc.structure import StructureRV
from bnp_models.data.table import quoted


class PredictionError(StopsCompiling, ValueError):
    """A prediction would be wrong."""


def _mistakes(call: Prediction) -> Iterator[str]:
    """Yield a message for each way in which a prediction is wrong."""
    labels = {rv for rv in call.model.basic_RVs if isinstance(rv.owner.op, StructureRV)}
    if not labels:
        return
    new = {rv for rv in labels if isinstance(rv.owner.op, NewRowsRV)}
    for output in call.outputs:
        # What the output is computed from, and then also what those deterministics came from.
        sources = set(ancestors([output], [*call.kept, *new]))
        origins = set(ancestors([output], [*set(call.kept) & set(call.model.free_RVs), *new]))
        if labels.isdisjoint(origins):
            continue
        for z in sorted((labels - new) & origins, key=str):
            if z in call.redone:
                yield from _random_picks(call, z, sources)
            elif z.name not in call.frozen:
                yield from _other_rows(call, z, origins)
        yield from _forgotten(call, sources)
        yield from _other_caps(call, sources)
        for each in sources & call.redone:
            reason = each.owner and getattr(each.owner.op, "cannot_replicate", None)
            if reason and not labels.isdisjoint(call.kept):
                yield f"{each.name!r} {reason} Use bnp.sample_posterior_predictive."


def _random_picks(call: Prediction, z: Variable, sources: set[Variable]) -> Iterator[str]:
    atoms = [
        each.name
        for each, shape in call.kept.items()
        if each in sources and z.owner.op.slots in shape and each.name not in call.frozen
        if not isinstance(each.owner.op, StructureRV)
    ]
    if not atoms:
        return
    cure = (
        f"PyMC redraws what is observed. To keep it, use pm.do(model, {{{z.name!r}: labels}})."
        if z in call.model.observed_RVs
        else "For the fitted rows, keep it in the result, or use bnp.sample_posterior_predictive."
    )
    yield (
        f"{z.name!r} would be drawn afresh from its prior, and so pick from the fitted "
        f"{quoted(sorted(atoms))} at random, mostly from empty slots. {cure} For new rows, take "
        "labels from bnp.conditional."
    )


def _other_rows(call: Prediction, z: Variable, origins: set[Variable]) -> Iterator[str]:
    data = [each for each in call.model.data_vars if each in origins and each.ndim]
    changed = [each.name for each in data if each in call.redone]
    if changed and not _chooses_rows(data, z, origins):
        yield (
            f"{quoted(changed)} changed, but {z.name!r} would keep the fitted rows' labels. If "
            "these are new rows, take their labels from bnp.conditional. If they are the same "
            f"{z.type.shape[0]:,} rows, say so with freeze_vars=[{z.name!r}]."
        )


def _chooses_rows(data: list[Variable], z: Variable, origins: set[Variable]) -> bool:
    """Tell whether the data say which fitted row each belongs to, as in ``z[group]``."""
    picks = (each.owner for each in origins if each.owner)
    return any(
        z in ancestors(node.inputs[:1], [z]) and not set(data).isdisjoint(ancestors(indices))
        for node in picks
        if isinstance(node.op, AdvancedSubtensor | Subtensor) and (indices := node.inputs[1:])
    )


def _other_caps(call: Prediction, sources: set[Variable]) -> Iterator[str]:
    for each in sorted(filter(is_ours, sources & call.kept.keys()), key=str):
        if None not in (shape := each.type.shape) and shape != call.kept[each]:
            yield (
                f"{each.name!r} has the shape {call.kept[each]} in the result and {shape} "
                "in the model. If a default cap grew in that run, build the model with that cap."
            )


def _forgotten(call: Prediction, sources: set[Variable]) -> Iterator[str]:
    """Find fitted variables that would be redrawn. A copied model shares only their names."""
    fitted = {rv.name for rv in above_data(call.model)} - call.asked
    for name in sorted(fitted & {each.name for each in sources - set(call.kept)}):
        yield (
            f"{name!r} would be drawn from its prior, and not taken from the posterior. It must be "
            f"in the result, and be this model's own: in a copy, write copy[{name!r}]."
        )


class _Guard(GraphRewriter):
    """Changes nothing. Compiling is the only moment at which a prediction runs code of ours."""

    def apply(self, graph: FunctionGraph) -> None:
        if (call := call_that_predicts()) and (message := next(_mistakes(call), None)):
            raise PredictionError(message)


optdb.register("bnp_guard_predictions", _Guard(), "fast_run", "fast_compile", position=-1)
