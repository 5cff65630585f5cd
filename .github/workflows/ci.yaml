name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  make:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        target: [check, test, faults, demo, package, image]
    steps:
    - uses: actions/checkout@v4
    - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
    - uses: Swatinem/rust-cache@v2
    - run: make ${{ matrix.target }}
