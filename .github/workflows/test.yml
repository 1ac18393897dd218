name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  debian:
    name: Lint, the site, installs, and tests on the native device and Debian's PoCL
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run lint docs ports install native pocl

  conda:
    name: Python ${{ matrix.python }}, ${{ matrix.driver }}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.10", numpy: "numpy==1.26.*", driver: pocl }
          - { python: "3.15", numpy: numpy, driver: intel-opencl-rt }
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: pystream
          create-args: -c conda-forge python=${{ matrix.python }} ${{ matrix.driver }}
      - run: make test test-opencl NUMPY='${{ matrix.numpy }}' ARGS=--require-packages
