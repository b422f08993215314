"""Every example in the manual runs. Chains are cut short, so their numbers are not checked."""

import re
from pathlib import Path

import pymc as pm
import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.S | re.M))
}


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::bnp_models.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    def short(**options):
        return sample(
            **options | {"draws": 60, "tune": min(options.get("tune", 60), 60), "cores": 1}
        )

    sample, names = pm.sample, {}
    monkeypatch.setattr(pm, "sample", short)
    monkeypatch.chdir(tmp_path)
    for block in PAGES[page]:
        exec(block, names)
