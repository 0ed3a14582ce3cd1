"""Runs the unmodified CuPy wheel, and Triton kernels launched through it, on the CPU.

Import this package before CuPy and Triton, or pass `-p simulated_gpu` to pytest.
docs/simulated-gpu.md says what it shows and what it cannot.
"""

import os

import wrapt

from simulated_gpu import compiler, interpreter, libraries, runtime

os.environ["CUPY_ACCELERATORS"] = ""  # CUB is compiled into the wheel, for real cards only
runtime.install()
interpreter.install()
wrapt.register_post_import_hook(compiler.install, "cupy")
wrapt.register_post_import_hook(libraries.install, "cupy")
