#!/usr/bin/env bash
# Checks the library as an embedder builds it: with no default features, and with a Kubernetes version of their own.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "library.sh: $*" >&2
  exit 1
}

tree=$(cargo tree --locked --no-default-features --edges normal --prefix none --format '{p} {f}')
if grep -E '^(cel|clap|jmespath|kube-runtime|prost|rayon|schemars|tracing-subscriber) ' <<<"$tree"; then
  fail "the library depends on crates of the CLI"
fi
if grep -E '^k8s-openapi .*v1_' <<<"$tree"; then
  fail "the library chooses a Kubernetes version"
fi
# k8s-openapi refuses to build with two versions, and this one is not ours.
cargo clippy --locked --lib --no-default-features --features k8s-openapi/latest -- -D warnings
