"""Keep the package's private layout out of pickles."""

from __future__ import annotations

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Name the class `gpukmeans.<name>` in pickles, wherever it is defined."""
    cls.__module__ = "gpukmeans"
    return cls
