"""The variable for new rows' labels, and guards against predicting without it."""

from typing import Self

import pymc as pm
from pytensor.compile import optdb
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bnp_models.bridge.graph import above_data
from bnp_models.bridge.labels import Widen
from bnp_models.bridge.pymc_internals import Prediction, call_that_predicts
from bnp_models.bridge.structure import StructureRV
from bnp_models.errors import warn
from bnp_models.inputs.arguments import FINITE, Domain
from bnp_models.inputs.table import quoted


class NewRowsRV(StructureRV):
    """Labels of `n` rows that follow those of `prior`. It is drawn forwards, and never sampled."""

    __props__ = (*StructureRV.__props__, "prior")
    prior: StructureRV

    @classmethod
    def of(cls, prior: StructureRV, n: int) -> Self:
        """Return the Op."""
        given, labels = prior.signature.split("->")
        signature = f"{labels},{given}->{labels.replace('n', 'r')}"
        return cls(n=n, slots=prior.slots, prior=prior, dtype=prior.dtype, signature=signature)

    @property
    def domains(self) -> dict[str, Domain]:  # type: ignore[override]
        return {"z": FINITE, **self.prior.domains}

    def in_range(self, **parameters: TensorVariable) -> tuple[TensorVariable, str]:
        return self.prior.in_range(**{key: parameters[key] for key in self.prior.domains})


def refuse_to_sample_new_rows(model: pm.Model) -> None:
    """Refuse a model that has new rows' labels in it."""
    for rv in (rv for rv in model.basic_RVs if isinstance(rv.owner.op, NewRowsRV)):
        raise ValueError(
            f"{rv.name!r} comes from bnp.conditional, which is for pm.sample_posterior_predictive. "
            "Add it after sampling. To sample again, build the model anew, or add it to a "
            "model.copy() in the first place."
        )


def _mistakes(call: Prediction) -> list[str]:
    """Return a message for each way in which a prediction misuses some labels."""
    ours = [rv for rv in call.model.free_RVs if isinstance(rv.owner.op, StructureRV)]
    new, found = [rv for rv in ours if isinstance(rv.owner.op, NewRowsRV)], []
    sampled = {rv.name for rv in above_data(call.model)}
    for output in call.outputs:
        sources = set(ancestors([output], [*call.kept, *new]))
        if not sources.isdisjoint(new):
            found += [
                f"{name!r} is drawn from its prior, and not taken from the posterior. It must be "
                f"in the result, and be this model's own: in a copy, write copy[{name!r}]."
                for name in sorted(sampled & {v.name for v in sources - {*call.kept, *ours}})
            ]
        changed = [each for each in call.model.data_vars if each in sources & call.redone]
        fitted = {v.name: shape for v, shape in call.kept.items() if v in sources - set(ours)}
        for z in sorted(sources.intersection(ours).difference(new), key=str):
            atoms = [name for name, shape in fitted.items() if z.owner.op.slots in shape]
            if z in call.redone and atoms:
                found.append(
                    f"{z.name!r} is drawn afresh from its prior, so it picks from the fitted "
                    f"{quoted(sorted(atoms))} at random, and mostly from empty slots. For new "
                    "rows, take labels from bnp.conditional."
                )
            elif z in call.kept and changed and not _chooses_rows(changed, z, sources):
                found.append(
                    f"{quoted([each.name for each in changed])} changed, but {z.name!r} keeps its "
                    "fitted labels, so the new data are taken for the same rows. If they are new "
                    "rows, take their labels from bnp.conditional."
                )
    return list(dict.fromkeys(found))


def _chooses_rows(changed: list[Variable], z: Variable, sources: set[Variable]) -> bool:
    """Tell whether new data say which fitted row each belongs to, as in ``z[group]``."""
    picks = (each.owner for each in sources if each.owner)
    return any(
        z in ancestors(node.inputs[:1], [z]) and not set(changed).isdisjoint(ancestors(indices))
        for node in picks
        if isinstance(node.op, AdvancedSubtensor | Subtensor) and (indices := node.inputs[1:])
    )


class _Guard(GraphRewriter):
    """Changes nothing. Compiling is the only moment at which a prediction runs code of ours."""

    def apply(self, graph: FunctionGraph) -> None:
        has_labels = any(isinstance(node.op, Widen | StructureRV) for node in graph.apply_nodes)
        if has_labels and (call := call_that_predicts()):
            for message in _mistakes(call):
                warn(message, UserWarning)


optdb.register("bnp_guard_predictions", _Guard(), "fast_run", "fast_compile", position=-1)
