"""Views beside Lace: do chains find three planted views, how soon, and at what cost per move?

Words on the command line choose the parts: recovery, race, iteration, large.
"""

import common  # isort: skip

import resource
import sys
import time
import warnings

import numpy as np

import bnp_models as bnp
from bnp_models.datasets import make_views
from bnp_models.kernels.views.sweep import Moves

SEEDS = range(5000, 5010)
TABLES = {"real": {}, "mixed, 20% missing": {"mixed": True, "missing": 0.2}}
RACE_CHAINS, RACE_ITERATIONS, CHECK_EVERY = 24, 1000, 10


def recovery():
    for name, design in TABLES.items():
        recovered, within, between, noise, r_hats = 0, [], [], [], []
        for seed in SEEDS:
            table, truth = make_views(**design, random_seed=seed)
            idata = bnp.sample(bnp.sparse_crp_views(table), random_seed=seed, quiet=True)
            checks = (bnp.check_recovery(idata.isel(chain=[c]), truth) for c in range(4))
            recovered += sum(map(bool, checks))
            view, found = truth["view"], bnp.dependence(idata).values
            together = (view[:, None] == view) & (view >= 0)
            within.append(found[together].min())
            between.append(found[np.outer(view >= 0, view >= 0) & ~together].max())
            noise.append((found - np.diag(found.diagonal()))[view < 0].max())
            r_hats.append(bnp.summary(idata)["r_hat"].max())
        common.report(f"Default fits, {name}: chains that recover", f"{recovered} of 40")
        common.report("  least dependence within a view", f"{min(within):.3f}")
        common.report("  most between views", f"{max(between):.3f}")
        common.report("  most for a noise column, in each fit", np.sort(noise).round(2))
        common.report("  worst R-hat", f"{max(r_hats):.3f}")


def grouped_rightly(found, truth):
    """Lace has no background, so only the planted columns are judged."""
    found, truth = np.asarray(found)[truth >= 0], truth[truth >= 0]
    return found.min() >= 0 and np.array_equal(found[:, None] == found, truth[:, None] == truth)


def our_chain(table, seed):
    model = bnp.sparse_crp_views(table)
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


def race():
    for name, start in {"Ours": our_chain, "Lace": lace_chain}.items():
        right_at_end, times = 0, []
        for seed in range(SEEDS[0], SEEDS[0] + RACE_CHAINS):
            table, truth = make_views(random_seed=seed)
            advance, first = start(table, seed)[0], np.inf
            began = time.perf_counter()
            for _ in range(RACE_ITERATIONS // CHECK_EVERY):
                if right := grouped_rightly(advance(CHECK_EVERY), truth["view"]):
                    first = min(first, time.perf_counter() - began)
            right_at_end += right
            times.append(first)
        reached = [t for t in times if t < np.inf]
        common.report(f"{name}: right after 1,000 iterations", f"{right_at_end} of {RACE_CHAINS}")
        median = f"{np.median(reached):.3f} s, among {len(reached)}" if reached else "never"
        common.report("  median time to the first right grouping", median)


def iteration():
    """Rows, columns, parameters and hyperparameters, on the same table and from running chains."""
    table, _ = make_views(random_seed=SEEDS[0])
    advance, step = our_chain(table, 1)
    advance(300)
    step.stop_tuning()
    default = common.seconds(lambda: advance(200)) * 5
    for split_merge in (False, True):
        step.moves = Moves(clusters=int(split_merge), openings=0, views=0)
        ours, theirs = common.seconds(lambda: advance(200)) * 5, []
        for seed in range(5):  # Lace's cost follows its number of views, which varies.
            lace = lace_chain(table, seed, split_merge)[0]
            lace(300)
            theirs.append(common.seconds(lambda lace=lace: lace(100), 3) * 10)
        name = f"ms per iteration, {'with' if split_merge else 'without'} split-merge of clusters"
        peer = np.median(theirs)
        common.report(name, f"{ours:.2f}; Lace {peer:.2f}; {peer / ours:.1f}x")
    common.report("  ours, also with the moves on whole views", f"{default:.2f}")


def large():
    table, truth = make_views(10_000, (2, 3, 4, 5, 6), 9, 5, random_seed=SEEDS[0])
    began = time.perf_counter()
    idata = bnp.sample(bnp.sparse_crp_views(table), random_seed=1, quiet=True)
    elapsed = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    common.report("10,000 x 50, default fit", f"{elapsed:.0f} s, {peak:.2f} GB")
    common.report("  recovered", bool(bnp.check_recovery(idata, truth)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)  # R-hat is reported instead.
    for part in (large, recovery, race, iteration):  # The first one's peak memory is its own.
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            try:
                part()
            except ModuleNotFoundError:
                common.skip("Lace", "Run with `uv run --with pylace`.")
