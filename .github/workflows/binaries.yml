name: Binaries

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 install --locked --path . --root staged
      - run: staged/bin/receipts demo
      # An archive keeps the file executable.
      - run: cp LICENSE-* staged/bin && tar -czf "receipts-${{ matrix.target }}.tar.gz" -C staged/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: receipts-${{ matrix.target }}
          path: receipts-${{ matrix.target }}.tar.gz
