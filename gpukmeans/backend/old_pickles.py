"""The private names in pickles of version 0.1.0, and what stands for each now."""

from __future__ import annotations

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_FIELDS = "types:SimpleNamespace"  # a record that its owner's `__setstate__` takes apart
_FORMATS = "gpukmeans.data.formats"
# For each module, its names. A target without a colon is a module that has the same name.
OLD_NAMES = {
    "algorithms.minibatch": {"Means": _FIELDS, "Policy": _FIELDS},
    "clustering": {"_restore": "gpukmeans.model.clustering:from_arrays"},
    "datasets.binary": dict.fromkeys(["NpyFile", "VecsFile"], f"{_FORMATS}.binary"),
    "datasets.dataset": {"Dataset": "gpukmeans"},
    "datasets.parquet": dict.fromkeys(["Cursors", "ParquetFile"], f"{_FORMATS}.parquet"),
    "datasets.wrapped": dict.fromkeys(
        ["ArrayShard", "StoreShard", "_remap", "_reopen_hdf5"], f"{_FORMATS}.wrapped"
    ),
    "fitting.bisecting": {"Tree": _FIELDS},
    "fitting.results": {"ConvergenceWarning": "gpukmeans"},
    "fitting.streams": {
        "MiniBatch": "gpukmeans",
        "Seeding": _FIELDS,
        "_Seen": "gpukmeans.methods.minibatch.stream",
    },
    "history": {"Iteration": "gpukmeans"},
    "inputs.base": {"Setup": _FIELDS},
    "profiles": {"Profile": "gpukmeans"},
    "selection": {"Selection": "gpukmeans"},
}
_MODULES = {f"gpukmeans.{name}" for old in OLD_NAMES for name in (old, old.partition(".")[0])}


def _resolve(module: str, name: str) -> Any:
    target = OLD_NAMES.get(module.removeprefix("gpukmeans."), {}).get(name)
    if target is None:
        raise AttributeError(f"{module} serves only old pickles, and has no {name!r}")
    home, _, new = target.partition(":")
    return getattr(importlib.import_module(home), new or name)


class _Importer:
    """Makes a module for each old one, when `pickle` asks for it."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_resolve, module.__name__)


def install() -> None:
    """Let the old names be imported."""
    sys.meta_path.append(_Importer())
