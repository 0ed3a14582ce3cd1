#!/usr/bin/env bash
# Installs gpukmeans and runs the tests. Arguments go to pytest: --large adds the large cases.
source "$(dirname "$0")/env.sh"

install_checkout test $(cuda_extra)
python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal "$@"
