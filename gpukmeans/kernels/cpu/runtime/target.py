"""The processors that machine code is made for, and which of them this one is."""

from __future__ import annotations

import functools
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

PACKAGE = Path(__file__).parents[3]
BELOW_KERNELS = (
    "__init__",
    "arrays",
    "cgroups",
    "cupy_fused",
    "files",
    "old_pickles",
    "threads",
)  # in backend
TUNED_LLVM = 19
BUILT = PACKAGE / "kernels" / "built"  # a folder for each target; see `cpu.build`


@dataclass(frozen=True)
class Target:
    """A processor, by LLVM's names for it and for the instructions that its code may use."""

    cpu: str
    features: str  # such as "+avx,+fma,-sse4a"
    tuning: str = ""  # likewise, for what changes only the speed

    @property
    def instructions(self) -> frozenset[str]:
        """The features that a processor must have."""
        return frozenset(name[1:] for name in self.features.split(",") if name.startswith("+"))

    @property
    def options(self) -> str:
        """What LLVM is given. One that does not know a tuning would complain of it."""
        tuned = self.tuning and llvm.llvm_version_info >= (TUNED_LLVM,)
        return f"{self.features},{self.tuning}" if tuned else self.features

    @property
    def name(self) -> str:
        """A folder's name, which no other target has."""
        return f"{self.cpu}-{hashlib.sha256(repr(self).encode()).hexdigest()[:8]}"

    @property
    def seal(self) -> Path:
        """The file that says that all kernels have been built from the present sources."""
        return BUILT / self.name / f"{source_digest().hex()[:16]}.complete"


_V3 = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.2"
AVX2 = Target("x86-64-v3", _V3)
AVX512 = Target(
    "x86-64-v4",
    f"{_V3},+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl,+avx512vnni",
    "-prefer-256-bit,+fast-dpwssd",
)
PORTABLE = (AVX512, AVX2)  # that a wheel for x86-64 carries, best first


@functools.cache
def host() -> Target:
    """Return this processor, or the one that Numba's environment variables name in its place."""
    cpu, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if cpu == "generic" else llvm.get_host_cpu_features().flatten()
    return Target(cpu or llvm.get_host_cpu_name(), features)


def runnable() -> list[Target]:
    """Return the targets whose code this processor runs, best first."""
    if "NUMBA_CPU_FEATURES" in os.environ:  # which asks for just those
        return [host()]
    return [*(one for one in PORTABLE if one.instructions <= host().instructions), host()]


@functools.cache
def chosen() -> Target:
    """Return the best target that has been built, or else this very processor."""
    return next((target for target in runnable() if target.seal.exists()), host())


def sources() -> list[Path]:
    """Return every file that a kernel could take code or a constant from."""
    below = [PACKAGE / "backend" / f"{name}.py" for name in BELOW_KERNELS]
    kernels = sorted((PACKAGE / "kernels").rglob("*.py"), key=Path.as_posix)
    return below + [path for path in kernels if path.parent != PACKAGE / "kernels" / "cuda"]


@functools.cache
def source_digest() -> bytes:
    """Return the digest of `sources`."""
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in sources())).digest()
