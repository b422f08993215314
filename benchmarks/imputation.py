"""Hide a tenth of the cells, and fill them in: the mixture and the views beside two peers.

Each figure pools five masks. Errors of numbers are in standard deviations of their column.
"""

import common  # isort: skip

import warnings

import numpy as np

import bnp_models as bnp

SEEDS = range(6000, 6005)
TABLES = {"Penguins": bnp.datasets.penguins().drop(columns="year"), "Votes": bnp.datasets.votes()}


def ours(factory):
    def fill(table, seed):
        idata = bnp.sample(common.textbook(factory)(table), random_seed=seed, quiet=True)
        return bnp.impute(idata, return_uncertainty=True)

    return fill


def iterative(table, seed):
    """Labels become codes, and are rounded back. As indicators they would impute one another."""
    import sklearn.experimental.enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    labels = {c: table[c].astype("category").cat for c in table.select_dtypes(exclude="number")}
    filled = table.assign(**{c: each.codes.replace(-1, np.nan) for c, each in labels.items()})
    filled[:] = IterativeImputer(max_iter=30, random_state=seed).fit_transform(filled)
    for c, each in labels.items():
        filled[c] = each.categories[filled[c].round().clip(0, len(each.categories) - 1).astype(int)]
    return filled, None


def lace(table, seed):
    from lace import Engine

    engine = Engine.from_df(table.rename_axis("ID"), n_states=8, rng_seed=seed)
    engine.update(1000, quiet=True)
    filled = table.copy()
    for c in table:
        rows = np.flatnonzero(table[c].isna())
        filled.loc[rows, c] = engine.impute(c, rows.tolist(), with_uncertainty=False)[c].to_list()
    return filled, None


def judge(table, fill):
    errors, right, covered = [], [], []
    for seed in SEEDS:
        hidden = (np.random.default_rng(seed).random(table.shape) < 0.1) & table.notna()
        filled, sure = fill(table.mask(hidden), seed)
        for c in table:
            true, guess = table[c][hidden[c]], filled[c][hidden[c]]
            if true.dtype.kind not in "if":
                right += list(guess.astype(str) == true.astype(str))
                continue
            errors += list((guess - true) / table[c].std())
            if sure is not None:
                bounds = sure.xs(c, level="column").loc[true.index]
                covered += list(true.between(bounds["lower"], bounds["upper"]))
    text = f"labels right {np.mean(right):.3f}"
    text += f"; RMSE {np.sqrt(np.mean(np.square(errors))):.3f}" if errors else ""
    return text + (f"; 90% intervals cover {np.mean(covered):.3f}" if covered else "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers warn of their own convergence.
    methods = {"mixture": ours(bnp.dp_mixture), "views": ours(bnp.sparse_crp_views)}
    for name, table in TABLES.items():
        for method, fill in (methods | {"IterativeImputer": iterative, "Lace": lace}).items():
            try:
                common.report(f"{name}, {method}", judge(table, fill))
            except ModuleNotFoundError:
                common.skip("Lace", "Run with `uv run --with pylace`.")
