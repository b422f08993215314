"""Compare many generated hand-written models with brute force: ``generated.py [FIRST LAST]``."""

import common  # isort: skip

import collections
import gc
import logging
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from generated.recipes import Recipe
from generated.sampled import compare
from reference.compare import Z_LIMIT

import bnp_models as bnp

LARGEST_ERROR = 0.06


def judge(recipe):
    try:
        found = compare(recipe)
    except Exception as error:
        expected = recipe.law == "censored" and "point mass" in str(error)
        return "refused by name" if expected else "FAILED", repr(error)[:200]
    detail = f"{found.worst}; z {found.z:.1f}, largest error {found.error:.3f}"
    if found.z > Z_LIMIT:
        warned = np.any(found.idata.sample_stats.get("diverging", False))
        return "off, with NUTS's divergences reported" if warned else "WRONG", detail
    rows = {row.split("[")[0] for row in bnp.summary(found.idata).index}
    by_slot = {row for row in rows if row.startswith(("mu", "other", "slope", "noises"))}
    if faults := by_slot | (found.watched - rows):
        return "WRONG SUMMARY", f"{sorted(faults)}; {detail}"
    return "too noisy to judge" if found.error > LARGEST_ERROR else "right", detail


if __name__ == "__main__":
    gc.set_threshold(200_000, 20, 100)  # Each model leaves a great many objects behind.
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    verdicts = collections.Counter()
    for seed in range(*map(int, sys.argv[1:] or (0, 300))):
        verdict, detail = judge(recipe := Recipe.from_seed(seed))
        verdicts[verdict] += 1
        print(seed, verdict, detail, *[recipe] * (verdict != "right"), flush=True)
    for verdict, count in verdicts.items():
        common.report(verdict, count)
