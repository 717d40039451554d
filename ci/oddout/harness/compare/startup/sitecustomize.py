"""This directory is put on PYTHONPATH, so that each Python process of the command is watched."""

import contextlib
import importlib
import os
import sys
from pathlib import Path

sys.path.remove(os.path.dirname(__file__))  # noqa: PTH120
# The process may have its own PYTHONPATH, or be another Python. If it cannot be instrumented and
# then loads JAX, the harness detects that from outside.
with contextlib.suppress(Exception):
    sys.path.insert(0, str(Path(__file__).parents[4]))
    try:
        importlib.import_module("oddout")
    finally:
        del sys.path[0]
    importlib.import_module("oddout.harness.compare.instrumentation").instrument_process()

# Python runs only the first module of this name, so the one that it hides is run from here.
_this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError:
    sys.modules["sitecustomize"] = _this
