"""Keep some cases of a slow test in CI, where the rest would repeat what other tests guard."""

import pytest


def long_except(cases, *kept):
    """Return the `cases` of one parameter, with all but the `kept` ones in the long tier."""
    assert all(each in cases for each in kept)
    return [pytest.param(each, marks=[pytest.mark.long] * (each not in kept)) for each in cases]
