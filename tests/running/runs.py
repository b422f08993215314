"""A small model to run, and a way to act in the middle of its run."""

import os
import subprocess

import pytest

import bnp_models as bnp

POSIX = pytest.mark.skipif(os.name != "posix", reason="It needs signals and limits.")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def galaxies(**options):
    return bnp.dp_mixture(bnp.datasets.galaxies(), **options)


def stop_at(count, action):
    def callback(trace, draw):
        if draw.chain == 0 and draw.draw_idx == count:
            action()

    return callback
