name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - uses: actions/cache@v4
        with:
          key: ${{ hashFiles('Cargo.lock', 'tests/sandbox/toolbox/pins.py') }}
          path: |
            ~/.cargo/registry
            ~/.cache/nodegroup-tagger
            target
      - run: .ci/run
