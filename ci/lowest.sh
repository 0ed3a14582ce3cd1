#!/usr/bin/env bash
# Runs the tests with the lowest versions that pyproject.toml allows. Use Python 3.11, since
# later ones lack wheels for some. Arguments go to pytest.
source "$(dirname "$0")/env.sh"

lowest=$(mktemp -d)
trap 'rm -rf "$lowest"' EXIT
uv venv --python "$VIRTUAL_ENV/bin/python" "$lowest"
uv pip install --python "$lowest" --resolution lowest-direct --editable ".[test]"
"$lowest/bin/python" -m gpukmeans.kernels.cpu.build

# Beside array-api-compat, scikit-learn 1.6 cannot import its estimator checks without this.
export SCIPY_ARRAY_API=1
"$lowest/bin/python" -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal "$@"
