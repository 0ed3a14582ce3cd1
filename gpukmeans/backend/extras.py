"""Import an optional dependency, or say how to install it."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    """Return `module`, which the package's `extra` installs and `purpose` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). "
            f'Run: pip install "gpukmeans[{extra}]"'
        ) from error
