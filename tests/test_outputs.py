"""What the check of the manual's outputs lets pass, and what it calls stale."""

import pytest
from outputs import alike


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("size  151\nsd 0.03", "size 149 sd 0.04"),
        ("3 clusters of 64 rows", "3 clusters of 66 rows"),
        ("r_hat 1.01", "r_hat 1.0"),
        ("[-0.  0.1]", "[0.1 0. ]"),
        ("3701.0", "3697.0"),
        ("2.4e-05", "2.3e-05"),
    ],
)
def test_noise_passes(printed, shown):
    assert alike(printed, shown)


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        *[(f"{k} clusters", "3 clusters") for k in (0, 2, 4, 6)],
        ("11 topics", "10 topics"),
        ("[2, 3]", "[2, 3, 4]"),
        ("r_hat 1.19", "r_hat 1.00"),
        ("r_hat 1.05", "r_hat 1.0"),
        ("size 140", "size 151"),
        ("count 151", "size 151"),
        ("length 41.0", "length 38.77"),
        ("slope -0.3", "slope 0.3"),
        ("certainty nan", "certainty 0.98"),
        ("2.3e-02", "2.3e-05"),
        ("", "passed"),
    ],
)
def test_stale_output_is_noticed(printed, shown):
    assert not alike(printed, shown)


def test_each_column_can_have_its_own_tolerance_but_a_finding_has_none():
    shown, tolerances = "0 3.81 1.0\n1 0.45 1.0", (2.0, 0.02)
    assert alike("0 5.0 1.01\n1 0.9 1.0", shown, tolerances)
    assert not alike("0 3.81 1.0\n1 0.45 1.1", shown, tolerances)
    assert not alike("0 3.81 1.0\n2 0.45 1.0", shown, tolerances)
