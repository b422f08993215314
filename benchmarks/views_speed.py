"""Views beside Lace: how many chains find three planted views, and what does a move cost?"""

import common  # isort: skip

import numpy as np

import bnp_models as bnp
from bnp_models.datasets import make_views
from bnp_models.models.views.sweep import Moves

SEED, RACE_CHAINS, RACE_ITERATIONS = 5000, 24, 1000


def grouped_rightly(found, truth):
    """Lace has no background, so only the planted columns are judged."""
    found, truth = np.asarray(found)[truth >= 0], truth[truth >= 0]
    return found.min() >= 0 and np.array_equal(found[:, None] == found, truth[:, None] == truth)


def our_chain(table, seed):
    model = common.textbook(bnp.sparse_crp_views)(table)
    step, point = bnp.Gibbs(model=model), model.initial_point()
    step.setup_chain(np.random.default_rng(seed), RACE_ITERATIONS, 0)

    def advance(n):
        nonlocal point
        for _ in range(n):
            point, _ = step.step(point)
        return point["view"]

    return advance, step


def lace_chain(table, seed, split_merge=True):
    from lace import ColumnKernel, Engine, RowKernel
    from lace import StateTransition as Move

    engine = Engine.from_df(table.rename_axis("ID"), n_states=1, rng_seed=seed)
    moves = [
        Move.column_assignment(ColumnKernel.slice()),
        Move.state_prior_process_params(),
        *[Move.row_assignment(RowKernel.sams())] * split_merge,
        Move.row_assignment(RowKernel.slice()),
        Move.component_parameters(),
        Move.view_prior_process_params(),
        Move.feature_priors(),
    ]

    def advance(n):
        engine.update(n, transitions=moves, quiet=True)
        return engine.column_assignment(0)

    return advance, engine


def race(start):
    right = 0
    for seed in range(SEED, SEED + RACE_CHAINS):
        table, truth = make_views(random_seed=seed)
        right += grouped_rightly(start(table, seed)[0](RACE_ITERATIONS), truth["view"])
    return right


def lace_iteration(table, split_merge):
    times = []
    for seed in range(5):  # Lace's cost follows its number of views, which varies.
        advance = lace_chain(table, seed, split_merge)[0]
        advance(300)
        times.append(common.seconds(lambda advance=advance: advance(100), 3) * 10)
    return np.median(times)


def iterations(with_lace):
    """Rows, columns, parameters and hyperparameters, on the same table and from running chains."""
    table, _ = make_views(random_seed=SEED)
    advance, step = our_chain(table, 1)
    advance(300)
    step.stop_tuning()
    ours = {"with every default move": common.seconds(lambda: advance(200)) * 5}
    for name, clusters in (("at equal moves", 0), ("at equal moves, with split-merge", 1)):
        step.sampler.moves = Moves(clusters=clusters, openings=0, views=0)
        ours[name] = common.seconds(lambda: advance(200)) * 5
    theirs = [lace_iteration(table, each) if with_lace else None for each in (False, True)]
    for name, own in ours.items():
        task = f"Views, 1,000 × 15: ms per iteration {name}"
        common.compare(task, own, "Lace", theirs[name != "at equal moves"])


if __name__ == "__main__":
    with_lace = common.has_lace()
    iterations(with_lace)
    task = f"Views: chains of {RACE_CHAINS} that group the columns rightly in 1,000 iterations"
    common.row(
        task, race(our_chain), "Lace", race(lace_chain) if with_lace else "not installed", ""
    )
