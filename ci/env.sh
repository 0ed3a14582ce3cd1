# Sourced by the other scripts: enters the checkout, and makes and activates ./.venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [ ! -x .venv/bin/pip ]; then
    python="${PYTHON:-$(command -v python3 || echo python)}"
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "gpukmeans needs Python 3.11 or later. Set PYTHON to one." >&2
        exit 1
    fi
    "$python" -m venv --clear .venv
fi
source .venv/bin/activate

# Prints the extra that matches the NVIDIA driver, or nothing if there is no GPU.
cuda_extra() {
    local driver
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || return 0
    driver=${driver%%.*}
    [[ $driver =~ ^[0-9]+$ ]] || return 0
    if [ "$driver" -ge 580 ]; then echo cuda13; else echo cuda12; fi
}

# Installs the checkout with the given extras, and compiles its CPU kernels if they have changed.
install_checkout() {
    local IFS=,
    local extras="$*"
    echo "Installing gpukmeans${extras:+[$extras]} into .venv"
    python -m pip install --quiet --disable-pip-version-check --editable ".${extras:+[$extras]}"
    python -m gpukmeans.kernels.cpu.build
}

# Runs uv, which fills an environment in a second or two and can choose the lowest versions.
uv() {
    [ -x "$VIRTUAL_ENV/bin/uv" ] || python -m pip install --quiet --disable-pip-version-check uv
    UV_SYSTEM_CERTS=1 "$VIRTUAL_ENV/bin/uv" --quiet "$@"
}
