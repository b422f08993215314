"""Run the statistical tests that are too long for CI."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    command = [sys.executable, "-m", "pytest", "-m", "long"]
    sys.exit(subprocess.run(command, cwd=Path(__file__).parents[1]).returncode)
