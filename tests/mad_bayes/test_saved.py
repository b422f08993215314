"""Estimators that the first release pickled. Never make these files again."""

import pickle
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_they_load_and_answer_as_they_did():
    saved = pickle.loads((Path(__file__).parents[1] / "saved/v1-estimators.pkl").read_bytes())
    assert len(saved["fits"]) == 3
    for estimator, method, answer in saved["fits"]:
        np.testing.assert_array_equal(getattr(estimator, method)(saved["x"]), answer)
