"""Write files so that a failure, or a kill, leaves an earlier one whole, and read them back."""

from __future__ import annotations

import atexit
import hashlib
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> Path:
    """Return the resolved `path`, or refuse it now instead of after a long computation."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: it is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot save {path}: it is a device or a pipe. Name a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: create the folder {target.parent} first.")
    if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
        raise PermissionError(f"Cannot save {path}: it or its folder is read-only.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` only once the block has ended well."""
    target = check_writable(path)
    remove_drafts(target)
    with _new_draft(target) as draft:
        with draft.open("r+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _new_draft(target: Path) -> Iterator[Path]:
    """Yield an empty file beside `target`, which `remove_drafts` leaves alone meanwhile."""
    while True:
        draft = target.with_name(f"{_draft_prefix(target)}{secrets.token_hex(8)}.tmp")
        try:
            draft.touch(exist_ok=False)
            with _locked(draft) as held:
                if held and draft.exists():  # else another write took it for a leftover at once
                    yield draft
                    return
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[bool]:
    """Yield whether this call has the file to itself. A lock ends with its process."""
    with ExitStack() as stack:
        held = True
        if sys.platform != "win32":  # which refuses to remove an open file anyway
            import fcntl

            try:
                fcntl.flock(stack.enter_context(path.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, FileNotFoundError):
                held = False
            except OSError:  # the file system has no locks
                pass
        yield held


def open_archive(file: BinaryIO) -> np.lib.npyio.NpzFile:
    """Open an .npz file, none of whose arrays may have gone missing."""
    archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
    # No checksum covers the zip directory, where a damaged length turns entries into a comment.
    if archive.zip is None or any(entry.comment for entry in archive.zip.infolist()):
        raise ValueError("its list of arrays is cut short")
    return archive


def remove_drafts(path: PathLike) -> None:
    """Remove what killed processes left of their writes to `path`."""
    target = Path(path).resolve()
    for draft in target.parent.glob(f"{_draft_prefix(target)}*.tmp"):
        with _locked(draft) as held, suppress(OSError):
            if held:
                draft.unlink()


def _draft_prefix(target: Path) -> str:
    # The name itself may be too long to add to.
    return f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


def redirect_cache(variable: str, default: PathLike) -> bool:
    """Point a library's `variable` at a temporary folder if its `default` cannot be written to.

    Return whether that was done. A folder that the user has chosen is never replaced.
    """
    folder = Path(os.environ.get(variable, default))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return False
    except OSError as error:
        reason = error.strerror
    if variable not in os.environ:
        with suppress(OSError):
            os.environ[variable] = spare = tempfile.mkdtemp(prefix="gpukmeans-")
            atexit.register(shutil.rmtree, spare, ignore_errors=True)
            return True
    raise OSError(
        f"compiled kernels cannot be kept in {folder} ({reason}), so set {variable} to a folder "
        "that can be written to"
    )
