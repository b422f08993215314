"""Set-up for the examples in docstrings and in the manual."""

import json

import pytest

_FITS = {}


def _key(model, options):
    """Return what decides a fit, if it is seeded and of a factory's model with nothing added."""
    from bnp_models._pymc.builder import descriptions

    specs = descriptions(model) if model is not None and "random_seed" in options else []
    if len(specs) != 1 or specs[0].user_priors:
        return None
    if len(model.named_vars) != len(specs[0].variables) + 1:  # One marks the format.
        return None
    data = [model.rvs_to_values[rv].data for rv in model.observed_RVs]
    data += [each.get_value() for each in model.data_vars]
    given = {key: value for key, value in options.items() if key != "quiet"}
    return (
        json.dumps([specs[0].to_json(), given]),
        str(model.coords),
        *(each.tobytes() for each in data),
    )


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Run in an empty folder. Many examples begin with the same fit, which is made only once."""
    import matplotlib.pyplot as plt

    import bnp_models as bnp

    def once(model=None, **options):
        if (key := _key(model, options)) is None:
            return sample(model, **options)
        if key not in _FITS:
            _FITS[key] = sample(model, **options)
        return _FITS[key].copy()

    sample = bnp.sample
    monkeypatch.setattr(bnp, "sample", once)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def _in_a_docstring(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("example")
