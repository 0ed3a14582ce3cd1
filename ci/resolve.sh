#!/usr/bin/env bash
# Checks that each CUDA extra resolves alone and beside PyTorch, and brings what the GPU needs.
# It installs nothing.
source "$(dirname "$0")/env.sh"

# Resolves an extra beside one other requirement, and looks for each pattern among the pins.
check() {
    local extra=$1 beside=$2 platform=$3 pins
    echo "Resolving [$extra] on $platform${beside:+ beside $beside}"
    pins=$(uv pip compile pyproject.toml - --extra "$extra" --no-header --no-annotate \
        --python-version 3.12 --python-platform "$platform" <<<"$beside")
    for pattern in "cupy-${extra}x==" nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cublas \
        nvidia-cusparse "$beside" "${@:4}"; do
        grep --quiet "^$pattern" <<<"$pins" || { echo "No $pattern among: $pins" >&2; exit 1; }
    done
}

linux=x86_64-manylinux_2_28
any_triton='triton==3\.\([5-9]\|[1-9][0-9]\)'
cuda12_triton='triton==3\.[5-8]\.'
check cuda13 torch==2.11.0 $linux "$any_triton"
check cuda13 torch==2.16.0 $linux "$any_triton"
check cuda12 torch==2.9.1 $linux "$cuda12_triton"
check cuda13 "" $linux "$any_triton"
check cuda12 "" $linux "$cuda12_triton"
check cuda13 "" windows
check cuda12 "" windows
