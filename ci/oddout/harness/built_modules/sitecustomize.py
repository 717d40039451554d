"""Lets a project's source find its compiled and generated modules, if it is imported in place.

This folder is on PYTHONPATH just before the one that holds the built project.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder

_at = sys.path.index(os.path.dirname(__file__))  # noqa: PTH120
del sys.path[_at]
_BUILT = sys.path[_at]


class BuiltModules:
    """Finds extensions, and generated modules that the source lacks, in the built project."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        folder = os.path.join(_BUILT, *name.split(".")[:-1])  # noqa: PTH118
        spec = PathFinder.find_spec(name, [folder])
        if not (spec and spec.origin):
            return None
        # An extension beside the source may be from an earlier build by hand.
        is_extension = isinstance(spec.loader, ExtensionFileLoader)
        # The builder deletes `__init__.py` with the other copies of a source that is imported in
        # place. What it leaves in such a directory is generated, and the source's file is older.
        is_generated = "." in name and not os.path.exists(f"{folder}/__init__.py")  # noqa: PTH110
        is_generated = is_generated and not spec.submodule_search_locations
        if is_extension or is_generated:
            return spec
        return None if PathFinder.find_spec(name, path) else spec


sys.meta_path.insert(sys.meta_path.index(PathFinder), BuiltModules)

# Python runs only the first module of this name, so the one that it hides is run from here.
_this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ModuleNotFoundError:
    sys.modules["sitecustomize"] = _this
