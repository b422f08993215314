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
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    def short(*given, **options):
        brief = {"draws": 60, "tune": min(options.get("tune", 60), 60), "cores": 1}
        return sample(*given, **options) if given else sample(**options | brief)

    sample, names = pm.sample, {}
    monkeypatch.setattr(pm, "sample", short)
    monkeypatch.chdir(tmp_path)
    for block in PAGES[page]:
        exec(block, names)
