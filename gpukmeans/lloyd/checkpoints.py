"""Save how far a search has come, so that the same call can go on from there."""

from __future__ import annotations

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_device_of, to_host
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.backend.files import PathLike, check_writable, open_archive, remove_drafts, replacing
from gpukmeans.data.sources.base import Source
from gpukmeans.lloyd.crossover import Parents
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.search import State
from gpukmeans.lloyd.trace import Trace

FORMAT_VERSION = 1
VERSION_KEY = "gpukmeans_checkpoint"
_RECORDS = {"best": Solution, "solution": Solution, "parents": Parents, "trace": Trace}
_LISTS = ("shifts", "moved", "drops")


class Checkpoint:
    """The file of one call. Opening it refuses other options, and `resume` refuses other data."""

    def __init__(self, path: PathLike, options: dict[str, Any], seed: int, seeded: bool) -> None:
        """`options` are all that affect the result. Unless `seeded`, the file's seed is used."""
        self._path, self.seed = path, seed
        self._arrays = _read(path) if check_writable(path).exists() else {}
        if self._arrays:
            stored = json.loads(str(self._arrays["options"]))
            self.seed = seed if seeded else stored["random_state"]
            for name, value in (options | {"random_state": self.seed}).items():
                if stored.get(name) != value:
                    raise self._refusal(
                        Message(Argument(name, stored.get(name)), f", not {value!r}")
                    )
        # An option that JSON cannot hold is about to be refused by name.
        text = json.dumps(options | {"random_state": self.seed}, default=repr)
        self._header: dict[str, Any] = {VERSION_KEY: FORMAT_VERSION, "options": text}

    def resume(self, source: Source, fingerprint: str) -> State:
        """Return the saved state for data with that fingerprint, or a new one."""
        first = source.take(np.zeros((source.shape[0], 1), np.int64))
        self._header["data"] = fingerprint
        if self._arrays and str(self._arrays["data"]) != fingerprint:
            raise self._refusal("other rows, weights or starting centres")
        remove_drafts(self._path)
        state: State = _unflatten(State, self._arrays, "", first) if self._arrays else State()
        return state

    def save(self, state: State) -> None:
        """Write `state` atomically."""
        with replacing(self._path) as file:
            np.savez(file, allow_pickle=False, **self._header, **_flatten(state, ""))

    def _refusal(self, difference: str) -> ValueError:
        return ValueError(
            Message(
                f"The checkpoint {self._path} is from a fit with ",
                difference,
                ". Repeat that call to resume it, or delete the file or name another to start "
                "afresh.",
            )
        )


def _read(path: PathLike) -> dict[str, HostArray]:
    if Path(path).stat().st_size == 0:  # as `tempfile` makes it
        return {}
    try:
        with Path(path).open("rb") as file, open_archive(file) as archive:
            version = int(archive[VERSION_KEY])
            arrays = dict(archive)
    except Exception as error:  # zipfile and the .npy parser raise many kinds on bad bytes
        raise ValueError(
            f"{path} is damaged, or is not a gpukmeans checkpoint ({error}). It was left as it is: "
            "delete it, or name another file."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(f"The checkpoint {path} is from a newer gpukmeans. Upgrade to resume it.")
    return arrays


def _flatten(record: Any, prefix: str) -> dict[str, HostArray]:
    arrays: dict[str, HostArray] = {}
    if isinstance(record, Solution):
        record = replace(record, labels=None)  # the centres give them back exactly
    for name in (field.name for field in fields(record)):
        value = getattr(record, name)
        if name in _RECORDS and value is not None:
            arrays |= _flatten(value, f"{name}.")
        elif value is not None:
            arrays[prefix + name] = to_host(value)
    return arrays


def _unflatten(kind: Any, arrays: dict[str, HostArray], prefix: str, like: Array) -> Any:
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(kind)):
        value: Any = arrays.get(prefix + name)
        if name in _RECORDS and any(key.startswith(f"{name}.") for key in arrays):
            value = _unflatten(_RECORDS[name], arrays, f"{name}.", like)
        elif value is not None and name == "centers":
            value = to_device_of(value, like)
        elif value is not None and (name in _LISTS or value.ndim == 0):
            value = list(value) if value.ndim else value.item()
        values[name] = value
    return kind(**values)
