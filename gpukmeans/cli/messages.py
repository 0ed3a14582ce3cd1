"""Errors and warnings as one line, in the command's own terms."""

from __future__ import annotations

import sys

from gpukmeans.backend.errors import Argument, Part, parts_of
from gpukmeans.cli.printing import printable

# The library's messages name Python arguments.
_ALIKE = ["device", "metric", "init", "n_init", "refine", "max_iter", "tol", "stop", "empty"]
_ALIKE += [
    "scale",
    "kernels",
    "memory_limit",
    "checkpoint",
    "columns",
    "missing",
    "trim",
    "min_size",
    "max_size",
]
_FLAGS = {name: "--" + name.replace("_", "-") for name in _ALIKE}
_FLAGS |= {"n_clusters": "-k", "n_colors": "-k", "ks": "-k", "random_state": "--seed"}


def explain(error: BaseException | str) -> str:
    """Return what went wrong."""
    if isinstance(error, str):
        return error
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if not isinstance(error, ValueError | TypeError | OSError | ImportError | Warning):
        return f"{type(error).__name__}: {error} (python -X dev -m gpukmeans shows where)."
    return "".join(map(_as_flag, parts_of(error)))


def _as_flag(part: Part) -> str:
    if isinstance(part, Argument) and part.name in _FLAGS:
        return f"{_FLAGS[part.name]} {part.value}"
    return str(part)


def complain(kind: str, message: str) -> None:
    """Print an error or a warning."""
    print(f"gpukmeans: {kind}: {printable(message)}", file=sys.stderr)
