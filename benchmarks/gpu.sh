#!/usr/bin/env bash
# Every GPU figure in docs/performance.md, written to the folder given. Run ci/gpu.sh first.
set -euo pipefail
cd "$(dirname "$0")/.."
out="${1:?usage: benchmarks/gpu.sh FOLDER}"
run() { python -m benchmarks --device cuda --json "$out/$1.json" "${@:2}"; }

run iterate --libraries gpukmeans,flash-kmeans,flashlib,cuml
python -m benchmarks.gpu_kernels
run predict-seed --job predict,seed --only photos-float32 --libraries gpukmeans,flash-kmeans,flashlib
run default --job default --repeats 1 --libraries gpukmeans,sklearn
run float64 --only '^1Mx(64|128).*photos' --dtypes float64 --libraries gpukmeans --no-precompile
run generic --only '^1Mx64.*photos-float32' --libraries gpukmeans-generic --no-precompile
