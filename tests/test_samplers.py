"""The contract of a sampler: its schedule, its list of kernels, and that it needs no PyMC."""

import subprocess
import sys

import numpy as np
import pytest
from pitfalls.subjects import TRUTH, X, build

import bnp_models as bnp
from bnp_models.moves.sampler import Sampler, Schedule


class Diary(Sampler):
    schedule = Schedule(share=0.5, most=3)

    def begin(self, *given):
        super().begin(*given)
        self.calls = ""

    def note(self, letter):
        self.calls += letter

    def start(self, values):
        self.note("0")

    def load(self, values):
        self.note(" ")

    def adapt(self):
        self.note("a")

    def search(self, progress):
        self.note("?")

    def sweep(self):
        self.note("!")

    def values(self, like):
        return like


@pytest.mark.parametrize(
    ("tune", "resuming", "calls"),
    [
        (4, False, "0a? a? a! a! a! !"),
        (8, False, "0a? a? a? a! a! a!"),
        (0, False, "0a! ! ! ! ! !"),
        (0, True, " a! ! ! ! ! !"),
    ],
)
def test_nothing_searches_or_adapts_once_draws_are_kept(tune, resuming, calls):
    sampler = Diary()
    sampler.begin(np.random.default_rng(0), tune, resuming)
    for _ in range(6):
        sampler.draw({})
    assert sampler.calls == calls


def test_longer_tuning_searches_for_longer():
    assert [Schedule(0.5, 50).search_draws(tune) for tune in (40, 1000, 4000)] == [20, 50, 200]


def test_a_search_ends_when_tuning_is_stopped_early(monkeypatch):
    model = build("ibp")
    step, point = bnp.Gibbs(model=model), model.initial_point()
    step.setup_chain(np.random.default_rng(0), 1000, 10)
    point = step.step(point)[0]
    step.stop_tuning()
    monkeypatch.setattr(step.sampler, "search", None)
    step.step(point)
    assert step.sampler.done == 2


@pytest.mark.parametrize("name", ["mixture", "ibp", "product", "views", "network", "hdp", "topics"])
def test_kernels_are_listed_with_the_types_that_a_chain_calls_them_with(name):
    others = {
        "hdp": lambda: bnp.hdp_mixture(X, groups=TRUTH),
        "topics": lambda: bnp.hdp_topics(np.abs(X).astype(int)),
    }
    model = others[name]() if name in others else build(name)
    step, point = bnp.Gibbs(model=model), model.initial_point()
    listed = {job.kernel: set(job.kernel.overloads) for job in step.sampler.kernels()}
    step.setup_chain(np.random.default_rng(0), 30, 10)
    for _ in range(30):
        point = step.step(point)[0]
    assert all(listed.values())
    assert {kernel: set(kernel.overloads) for kernel in listed} == listed


NEALS_POINTS = """
import sys, types
import numpy as np
from bnp_models.data.columns import Column
from bnp_models.families import NormalKnownVariance
from bnp_models.families.likelihood import Group
from bnp_models.models.mixture.sampler import MixtureSampler
from bnp_models.moves.partitions.urn import Urn

y = np.array([[-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78]]).T
prior = types.SimpleNamespace(n=9, slots=9, ordered=False, domains={}, own_update=None)
prior.urn, prior.start = lambda n, most: Urn(0.0, np.ones(most + 1)), lambda: np.zeros(9, int)
group = Group(NormalKnownVariance, (Column("y", "real"),), (0,))
sampler = MixtureSampler(prior, [group], {"table": y}, {})
given = {"z": prior.start(), "real_mean": 0.0, "real_sd": 1.0, "real_noise_sd": 0.1}
values = {key: np.array(value) for key, value in given.items()}
sampler.begin(np.random.default_rng(0), 100)
counts = [len(set((values := sampler.draw(values))["z"])) for _ in range(5100)]
print("pymc" in sys.modules, np.mean(counts[100:]))
"""


def test_a_sampler_runs_without_pymc():
    done = subprocess.run([sys.executable, "-c", NEALS_POINTS], capture_output=True, text=True)
    assert done.stdout.startswith("False"), done.stderr
    # The count has a deviation of 0.76, and ten sweeps make the draws nearly independent.
    assert float(done.stdout.split()[1]) == pytest.approx(4.47145, abs=4.5 * 0.76 / 5000**0.5)


@pytest.mark.parametrize("name", ["mixture", "ibp", "views", "network"])
def test_a_draw_is_not_changed_by_the_next(name):
    model = build(name)
    step, point = bnp.Gibbs(model=model), model.initial_point()
    values = step.block.given(point, True) | {k: point[v] for k, v in step.block.names.items()}
    first = step.sampler.draw(values)
    second = step.sampler.draw(first)
    assert [key for key in first if np.shares_memory(first[key], second[key])] == []


def test_a_refusal_names_the_variable_as_the_model_does():
    model = build("ibp", name="a")
    point = model.initial_point()
    with pytest.raises(ValueError, match="value of 'a::z' has impossible labels"):
        bnp.Gibbs(model=model).step(point | {"a::z": point["a::z"] + 2})
