"""Estimators that each release pickled. Never make these files again."""

import pickle
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_they_load_and_answer_as_they_did(version):
    path = Path(__file__).parents[1] / f"saved/v{version}-estimators.pkl"
    saved = pickle.loads(path.read_bytes())
    assert len(saved["fits"]) == 3
    for estimator, method, answer in saved["fits"]:
        np.testing.assert_array_equal(getattr(estimator, method)(saved["x"]), answer)
