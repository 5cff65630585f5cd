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
        target: [check, test, faults, demo, package, image, test-dist]
    steps:
    - uses: actions/checkout@v4
    - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
    - uses: Swatinem/rust-cache@v2
    - run: make ${{ matrix.target }}
  pods:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
    - uses: actions/checkout@v4
      with:
        fetch-depth: 0 # The release that is upgraded from.
    - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
    - uses: Swatinem/rust-cache@v2
    - name: Start kind, and route its Services to it
      run: |
        kind create cluster --kubeconfig "$RUNNER_TEMP/kubeconfig" --wait 2m
        node=$(docker inspect --format '{{ .NetworkSettings.Networks.kind.IPAddress }}' kind-control-plane)
        sudo ip route add 10.96.0.0/16 via "$node"
    - run: make pods CLUSTER="$RUNNER_TEMP/kubeconfig" LOAD="kind load image-archive"
