"""Compile C++ with g++, and keep the results from run to run."""

import hashlib
import importlib.util
import subprocess
import tempfile
from pathlib import Path

NATIVE = Path(__file__).parent / "native"
_PACKAGES = Path(importlib.util.find_spec("cupy").origin).parents[1]
_SOURCES = b"".join(path.read_bytes() for path in sorted(NATIVE.glob("*.*")))

# Beside the pinned packages, so that it goes when they change.
CACHE = _PACKAGES / "compiled" / hashlib.sha256(_SOURCES).hexdigest()[:16]
CACHE.mkdir(parents=True, exist_ok=True)
INCLUDES = [f"-I{folder}" for folder in (CACHE, NATIVE, _PACKAGES / "cupy/_core/include")]


def build(name: str, arguments: list[str], source: str | None = None) -> Path:
    """Return the file `name` in the cache, which g++ makes from `arguments` if it is not there."""
    target = CACHE / name
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as drafts:  # other processes build too
            draft = Path(drafts, name)
            command = ["g++", "-fPIC", "-pipe", *INCLUDES, *arguments, "-o", str(draft)]
            done = subprocess.run(command, input=source, text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(f"The simulated GPU cannot compile {name}:\n{done.stderr}")
            draft.replace(target)
    return target
