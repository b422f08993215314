import gc
import os
import signal

# Two workers share two cores, where BLAS's waiting threads would only take time from each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Numba and PyTensor keep millions of objects, which would otherwise be scanned again and again.
gc.set_threshold(200_000, 20, 100)

import matplotlib  # noqa: E402
import matplotlib.pyplot as plt  # noqa: E402
import pytest  # noqa: E402

matplotlib.use("agg")

# The slowest fits in docstrings. The manual makes fits like them, and other tests use such results.
SLOW_EXAMPLES = (
    "bnp.sample(bnp.hdp_mixture(",
    "bnp.sample(bnp.ibp_linear_gaussian(",
    "bnp.sample(bnp.sparse_crp_network(",
    "bnp.sample(bnp.sparse_crp_views(",
    "bnp.check_calibration(",
    "bnp.plots.states(",
    "bnp.plots.topics(",
    "bnp.weights(idata, return_atoms=True",
)


# Each test in these compiles a move alone and runs it for long. Whole samplers are checked quicker.
SLOW_FOLDERS = ("moves", "large")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Markers choose a test's tier. A docstring's example cannot carry one, and most make a fit."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            slow = any(call in item.dtest.docstring for call in SLOW_EXAMPLES)
            item.add_marker("long" if slow else "thorough")
        elif item.path.parent.name in SLOW_FOLDERS:
            item.add_marker("thorough")


@pytest.fixture(autouse=True)
def _ctrl_c_is_heard():
    """A shell starts background jobs with it ignored."""
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, usual)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
