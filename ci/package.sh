#!/usr/bin/env bash
# Checks, outside the checkout, that a wheel works bare and with each extra alone, and that a git
# URL installs. Neither install may compile anything when it runs.
source "$(dirname "$0")/env.sh"

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

# Building from a copy keeps files left in an old build/ out of the wheel.
mkdir source
cp -R "$checkout"/{gpukmeans,pyproject.toml,setup.py,README.md,LICENSE} source
python -m pip wheel --no-deps --wheel-dir dist ./source
wheel=$(echo dist/gpukmeans-*.whl)
[[ $wheel != *-any.whl ]]

# One environment serves all, so that bytecode is compiled once. --exact removes the extra before.
uv venv --python "$VIRTUAL_ENV/bin/python" env
for extra in "" sklearn dask parquet hdf5 plot cli all; do
    echo "Installing the wheel${extra:+ with [$extra]}"
    uv pip install --python env --exact "$wheel${extra:+[$extra]}"
    [ -n "$extra" ] || env/bin/python -I "$checkout/ci/check_install.py"
    env/bin/python -I "$checkout/ci/check_extras.py" $extra
done

echo "Installing from a git URL"
python -m pip --python env install --no-deps --force-reinstall "git+file://${checkout// /%20}"
env/bin/python -I "$checkout/ci/check_install.py"
