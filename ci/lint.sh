#!/usr/bin/env bash
# Checks style, types and the direction of imports.
source "$(dirname "$0")/env.sh"

install_checkout dev
status=0
ruff check . || status=1
ruff format --check . || status=1
mypy || status=1
lint-imports --no-cache || status=1
exit $status
