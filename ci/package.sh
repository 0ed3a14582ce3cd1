#!/usr/bin/env bash
# Checks that a wheel and a git URL each install and run outside the checkout.
source "$(dirname "$0")/env.sh"

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH

# Building from a copy keeps files left in an old build/ out of the wheel.
mkdir source
cp -R "$checkout"/{gpukmeans,pyproject.toml,README.md,LICENSE} source
python -m pip wheel --no-deps --wheel-dir dist ./source

python -m venv env
for requirement in dist/gpukmeans-*.whl "git+file://${checkout// /%20}"; do
    echo "Installing $requirement"
    env/bin/python -m pip install "$requirement"
    env/bin/python -I "$checkout/ci/check_install.py"
    env/bin/python -m pip uninstall --yes gpukmeans
done
