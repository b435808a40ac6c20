name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    # Debian, whose packages the script installs.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: apt-get update -qq && apt-get install -y -qq python3-venv
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
