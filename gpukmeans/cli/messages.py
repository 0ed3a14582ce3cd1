"""Errors and warnings as one line, in the command's own terms."""

from __future__ import annotations

import re
import sys

from gpukmeans.cli.printing import printable

# The library's messages name Python arguments.
_ALIKE = ["device", "metric", "init", "n_init", "refine", "max_iter", "tol", "stop", "empty"]
_ALIKE += ["scale", "kernels", "memory_limit", "checkpoint", "columns"]
_FLAGS = {name: "--" + name.replace("_", "-") for name in _ALIKE}
_FLAGS |= {"n_clusters": "-k", "n_colors": "-k", "ks": "-k", "random_state": "--seed"}
_ARGUMENT = re.compile(rf"(?<![\w'])({'|'.join(_FLAGS)})=(?:'([^']*)')?")


def explain(error: BaseException | str) -> str:
    """Return what went wrong."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    if not isinstance(error, ValueError | TypeError | OSError | ImportError | Warning | str):
        return f"{type(error).__name__}: {error} (python -X dev -m gpukmeans shows where)."
    return _ARGUMENT.sub(lambda found: f"{_FLAGS[found[1]]} {found[2] or ''}", str(error))


def complain(kind: str, message: str) -> None:
    """Print an error or a warning."""
    print(f"gpukmeans: {kind}: {printable(message)}", file=sys.stderr)
