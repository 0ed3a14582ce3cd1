#!/usr/bin/env bash
# Runs the GPU tests through the real CuPy wheel, on a GPU that is simulated on the CPU.
# Needs x86-64 Linux and g++ 12 or later. Arguments go to pytest. See docs/simulated-gpu.md.
source "$(dirname "$0")/env.sh"

install_checkout test
# The pinned packages stay out of .venv's own, so that the other tests still find no CuPy.
pins=simulated_gpu/requirements.txt
packages="$VIRTUAL_ENV/simulated-gpu"
if ! cmp --silent "$pins" "$packages/requirements.txt"; then
    echo "Installing the simulated GPU into $packages"
    rm -rf "$packages"
    uv pip install --no-deps --target "$packages" --requirements "$pins"
    cp "$pins" "$packages"
fi

export PYTHONPATH="$packages:$PWD" CUPY_CACHE_DIR="$packages/cupy-cache"
python -m pytest -p simulated_gpu -m gpu --numprocesses=auto --maxprocesses=4 --dist=worksteal "$@"
