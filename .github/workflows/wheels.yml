name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: manylinux_x86_64, runner: ubuntu-24.04 }
          - { target: musllinux_x86_64, runner: ubuntu-24.04 }
          - { target: manylinux_aarch64, runner: ubuntu-24.04-arm }
          - { target: musllinux_aarch64, runner: ubuntu-24.04-arm }
          - { target: macosx_arm64, runner: macos-15 }
          - { target: win_amd64, runner: windows-2025 } # its image has MinGW-w64 on the PATH
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel>=3.2"
      - name: Build and test
        run: python -m cibuildwheel
        env:
          CIBW_BUILD: cp3*-${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: wheelhouse/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
