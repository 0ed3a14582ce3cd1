#!/usr/bin/env bash
# Installs gpukmeans and runs an example, on the GPU if there is one.
source "$(dirname "$0")/env.sh"

install_checkout $(cuda_extra)
python -m pip install --quiet --disable-pip-version-check scikit-image # for its photograph
python examples/photograph.py
