"""The few operations that NumPy and PyTorch spell differently.

Data and checks are written once against these, so CPU runs need no PyTorch.
"""

from __future__ import annotations

from typing import Any

import numpy as np

Array = Any  # a NumPy array or a PyTorch tensor


class NumpyArrays:
    """Seeded NumPy arrays."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)

    def asarray(self, values: Array) -> Array:
        """Bring an array here."""
        return np.asarray(values)

    def astype(self, values: Array, dtype: str) -> Array:
        """Convert, copying only if needed."""
        return values.astype(dtype, copy=False)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Allocate."""
        return np.empty(shape, dtype)

    def integers(self, high: int, size: int) -> Array:
        """Draw int64 values below ``high``."""
        return self._rng.integers(high, size=size)

    def normal(self, shape: tuple[int, ...]) -> Array:
        """Draw standard normal float32 values."""
        return self._rng.standard_normal(shape, np.float32)


class TorchArrays:
    """Seeded PyTorch tensors on one device, with the methods of `NumpyArrays`."""

    def __init__(self, device: str, seed: int = 0) -> None:
        import torch

        self._torch = torch
        self._device = device
        self._rng = torch.Generator(device).manual_seed(seed)

    def asarray(self, values: Array) -> Array:
        """Bring an array here."""
        return self._torch.as_tensor(values, device=self._device)

    def astype(self, values: Array, dtype: str) -> Array:
        """Convert, copying only if needed."""
        return values.to(getattr(self._torch, dtype))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Allocate."""
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)

    def integers(self, high: int, size: int) -> Array:
        """Draw int64 values below ``high``."""
        return self._torch.randint(high, (size,), generator=self._rng, device=self._device)

    def normal(self, shape: tuple[int, ...]) -> Array:
        """Draw standard normal float32 values."""
        return self._torch.randn(shape, generator=self._rng, device=self._device)


Arrays = NumpyArrays | TorchArrays


def arrays_on(device: str | None, seed: int = 0) -> Arrays:
    """Return NumPy for ``None``, else PyTorch on that device."""
    return NumpyArrays(seed) if device is None else TorchArrays(device, seed)


def arrays_like(x: Array) -> Arrays:
    """Return the operations for the library and device of ``x``."""
    return arrays_on(None if isinstance(x, np.ndarray) else str(x.device))
