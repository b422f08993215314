"""Time ``bnp-models limit`` with its defaults, import included, and count its verdicts."""

import common  # isort: skip

import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    command, times, confirmed = [str(Path(sys.executable).with_name("bnp-models")), "limit"], [], 0
    for seed in range(1000, 1004):
        start = time.perf_counter()
        confirmed += not subprocess.run(
            [*command, f"--seed={seed}"], capture_output=True
        ).returncode
        times.append(time.perf_counter() - start)
    common.report("bnp-models limit, M = 10 to 10,000, warm caches, s", f"{min(times):.1f}")
    common.report("  confirmed", f"{confirmed} of {len(times)}")
