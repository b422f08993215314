"""The two priors' weights, side by side. `bnp_models.processes.counts` explains the notation."""

import math

from bnp_models.compiling import inlined, lean
from bnp_models.kernels.features.design import NULL, Design
from bnp_models.kernels.features.state import Process
from bnp_models.processes.counts import log_placements
from bnp_models.processes.series import soft_harmonic


@inlined
def opening(process: Process, n_rows: int) -> tuple[float, float, int]:
    """Return the mass, the start and the number of steps."""
    if process.sparse:
        return process.gamma, 1 - process.shape, n_rows - 1
    return process.gamma * process.shape, process.shape, n_rows


@inlined
def value_weight(design: Design, process: Process, slot: int, t: int) -> float:
    """Return the prior weight of column `t` for a row that has been taken out."""
    n_rows = len(design.column)
    step = opening(process, n_rows)[0] / process.size
    if process.sparse:
        discount, n_tables = process.shape, design.n_members[slot]
        return (n_tables - 1) * discount + step if t == NULL else design.sizes[t] - discount
    holders = design.sizes[design.members[slot, 1]]
    return n_rows - 1 - holders + process.shape if t == NULL else holders + step


@inlined
def log_opened(process: Process, n_rows: int) -> float:
    """Return the log factor that every feature in use has."""
    mass, start, n_steps = opening(process, n_rows)
    step = mass / process.size
    return math.lgamma(start + step) - math.lgamma(start + step + n_steps)


@inlined
def log_table(process: Process, k: int, size: int) -> float:
    """Return the log factor of a restaurant's table number `k`, from 0."""
    discount = process.shape
    total = math.lgamma(size - discount) - math.lgamma(1 - discount)
    return total + (math.log(process.gamma / process.size + (k - 1) * discount) if k > 1 else 0.0)


@lean
def log_prior(design: Design, process: Process) -> float:
    """Return the log density of the set of features: `log_efpf` or `log_product`, times R!."""
    n_rows, n_active, total = len(design.column), 0, 0.0
    mass, start, n_steps = opening(process, n_rows)
    step = mass / process.size
    for slot, n_members in enumerate(design.n_members):
        if n_members == 0:
            continue
        n_active += 1
        total += log_opened(process, n_rows)
        if process.sparse:
            for k in range(n_members):
                total += log_table(process, k, design.sizes[design.members[slot, k]])
        else:
            size = design.sizes[design.members[slot, 1]]
            total += math.lgamma(size + step) - math.lgamma(1 + step)
            total += math.lgamma(n_rows - size + start) - math.lgamma(start)
    exposure = soft_harmonic(start, n_steps, step)
    return (
        total + log_placements(n_active, mass, process.size, exposure) + math.lgamma(n_active + 1)
    )
