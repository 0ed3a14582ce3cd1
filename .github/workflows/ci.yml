name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.script }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { script: test, python: "3.11" }
          - { script: test, python: "3.13" }
          - { script: test, python: "3.14" }
          - { script: lowest, python: "3.11" }
          - { script: simulated-gpu, python: "3.11" }
          - { script: resolve, python: "3.11" }
          - { script: examples, python: "3.11" }
          - { script: lint, python: "3.11" }
          - { script: package, python: "3.11" }
          - { script: demo, python: "3.11" }
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # pip cannot install a git URL from a shallow clone
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: bash ci/${{ matrix.script }}.sh

  wheel:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The kernels call only the oldest functions of the C library.
      - run: pip wheel --no-deps --wheel-dir dist -C--build-option=--plat-name=manylinux2014_x86_64 .
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
