#!/usr/bin/env bash
# Runs the GPU tests with the current Python, installing nothing. Fails if there is no GPU.
# Test modules that need a missing library are skipped, and listed.
# Arguments go to pytest, for example: ci/gpu.sh -n 14 --dist=worksteal --large
set -euo pipefail
cd "$(dirname "$0")/.."
python="${PYTHON:-$(command -v python || echo python3)}"

"$python" -c '
import sys
from gpukmeans.backend.devices import gpu_problem

if problem := gpu_problem():
    sys.exit(f"The GPU tests cannot run: {problem}.")
'
status=0
"$python" -m pytest -p ci.skip_missing -m gpu -ra "$@" || status=1

# CuPy reads this once, and then lowers its float32 products to TF32.
echo "Again, with CUPY_TF32=1"
CUPY_TF32=1 "$python" -m pytest -m gpu -q tests/methods/test_promises.py \
    -k "test_hard_case and (near_ties or far_groups or offset_float32 or no_structure)" || status=1
exit $status
