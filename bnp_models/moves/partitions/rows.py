"""Gibbs update of every row's cluster: Algorithm 2 of Neal (2000).

With the atoms held fixed and row i taken out, K clusters remain, and row i goes to

    cluster k       with weight (n_k - d) p(x_i | atom_k)
    a new cluster   with weight opening[K] p(x_i)

Here n_k is the cluster's size and d the discount. For a CRP with concentration c, opening[K] is
c + K d. A new cluster's atom is drawn given x_i alone. The urn gives the first factor of each
weight, and a `Chunk` of likelihoods the second. ``likelihoods.py`` has the tricks for speed.
"""

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models.moves.blocks import Blocks, add_rows, draw_atom, fill, reweigh
from bnp_models.moves.draws import pick_cumulative
from bnp_models.moves.partitions.likelihoods import (
    CHUNK,
    NEW,
    Chunk,
    add_cluster,
    new_chunk,
    new_slot,
    next_in_doubt,
    offer_new_cluster,
    rescaled,
    tabulate,
)
from bnp_models.moves.partitions.state import Clusters, clear, count_occupied
from bnp_models.moves.partitions.urn import Urn, join, joining, leave, open_table, opening


@lean
def _seat(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn, chunk: Chunk
) -> None:
    z, sizes, K = clusters.z, clusters.sizes, count_occupied(clusters.sizes)
    i, u = next_in_doubt(rng, chunk, clusters, urn, K, 0)  # A row of the chunk, and a uniform.
    while i < len(chunk.rows):
        row = chunk.rows[i]
        K -= leave(urn, sizes, row, z[row])
        offer_new_cluster(rng, blocks, chunk, clusters, urn, K, i)
        k = _choose(chunk, sizes, urn, K, i, u)
        if k == NEW:
            k = z[row] = new_slot(chunk, sizes, urn)
            open_table(rng, urn, k, K)
            _draw_first_atom(rng, blocks, clusters, row)
            add_cluster(blocks, chunk, clusters, urn, k, i)
            K += 1
        z[row] = k
        join(urn, sizes, row, k)
        i, u = next_in_doubt(rng, chunk, clusters, urn, K, i + 1)


@inlined
def _choose(chunk: Chunk, sizes: np.ndarray, urn: Urn, K: int, i: int, u: float) -> int:
    """Pick row i's cluster by the uniform `u`, in proportion to the weights."""
    if urn.fewest > K:  # A view, for one, must keep two clusters.
        return NEW
    row, top, p = chunk.rows[i], chunk.slots[0].top, chunk.p
    while True:  # It repeats only if the weights underflow or overflow.
        total = 0.0
        for k in range(top):
            total += joining(urn, sizes, row, k) * p[k, i] if sizes[k] else 0.0
            chunk.cumulative[k] = total
        total += opening(urn, sizes, K) * p[NEW, i]
        if not rescaled(chunk, sizes, opening(urn, sizes, K) > 0, i, total):
            k = pick_cumulative(u, chunk.cumulative, top, total)
            return NEW if k == top else k


@lean
def _draw_first_atom(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, row: int
) -> None:
    """Draw the atom of a cluster that holds only `row`."""
    k = clusters.z[row]
    if blocks.incomplete[row]:
        fill(rng, blocks, clusters.atoms[k, :0], row)  # With no atom, from the prior.
    clear(clusters.stats[k])
    add_rows(blocks, clusters.rows[row : row + 1], clusters.z, clusters.stats)
    draw_atom(rng, blocks, clusters.stats[k], clusters.atoms[k])


@compiled
def reassign_rows(rng: np.random.Generator, blocks: Blocks, clusters: Clusters, urn: Urn) -> None:
    """Redraw every row's cluster. Needs current atoms, and leaves the statistics stale."""
    space = new_chunk(blocks, clusters)
    reweigh(rng, blocks, clusters.atoms[:0], clusters.z, clusters.rows)  # Likewise.
    for start in range(0, len(clusters.z), CHUNK):
        chunk = Chunk(clusters.rows[start : start + CHUNK], *space[1:])
        tabulate(blocks, chunk, clusters, urn)
        _seat(rng, blocks, clusters, urn, chunk)
