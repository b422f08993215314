"""Execute the notebooks, and check what they print.

Usage: run.py [--save] [NOTEBOOK ...]. With --save, the new outputs replace the committed ones.
"""

import argparse
import json
import os
import re
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

FOLDER = Path(__file__).resolve().parent
MOST_BYTES = 1_500_000
LOCAL_PATH = re.compile(r"site-packages|(?<![\w.:/])/(home|Users|root|tmp|work)/")


def faults(notebook):
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        shown = {key: value for key, value in output.get("data", {}).items() if "image" not in key}
        text = output.get("text", json.dumps(shown))
        if output.get("name") == "stderr" or LOCAL_PATH.search(text):
            yield f"stray output: {text[:300]}"
    if len(nbformat.writes(notebook)) > MOST_BYTES:
        yield "larger than 1.5 MB"


def run(path, save):
    notebook, start = nbformat.read(path, as_version=4), time.perf_counter()
    try:
        NotebookClient(notebook, timeout=600, record_timing=False).execute(cwd=path.parent)
        found = list(faults(notebook))
    except CellExecutionError as error:
        found = [str(error)]
    if save and not found:
        nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - start:.0f} s", *found, sep="\n  ", flush=True)
    return not found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--save", action="store_true")
    given = parser.parse_args()
    os.environ["TQDM_DISABLE"] = "1"  # Whether a bar appears depends on the machine's speed.
    passed = [run(path, given.save) for path in given.paths or sorted(FOLDER.rglob("0*.ipynb"))]
    sys.exit(not all(passed))
