"""Put compiled kernels in the wheel. It runs only if HATCH_BUILD_HOOKS_ENABLE is set."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompiledKernels(BuildHookInterface):
    """Runs ``bnp-models compile`` for a portable processor, with a store of its own."""

    def initialize(self, version: str, build_data: dict) -> None:
        """Compile, and add the store to the wheel's files."""
        if version == "editable":
            return
        self.scratch = tempfile.TemporaryDirectory()

        def run(program: str, **variables: str) -> str:
            settings = os.environ | {"NUMBA_CACHE_DIR": self.scratch.name} | variables
            command = [sys.executable, "-c", program]  # From the root, so it imports this source.
            return subprocess.check_output(command, cwd=self.root, env=settings, text=True)

        cpu = run("from bnp_models._jit import store; print(store.PORTABLE_CPU)").strip()
        compiling = "from bnp_models.cli import app; app(['compile'])"
        run(compiling, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES="")
        kernels = Path(self.scratch.name, "bnp-models")
        build_data["force_include"][str(kernels)] = "bnp_models/_jit/kernels"

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        """Remove the store."""
        if version != "editable":
            self.scratch.cleanup()
