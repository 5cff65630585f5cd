#!/usr/bin/env bash
# Tests a debug build of a release as real pods. It wrecks the cluster that it is given.
#
#   CLUSTER   the kubeconfig of a throwaway cluster
#   LOAD      a command that takes an image archive, and makes it available to the nodes
#   ENTER     a command that runs another where Services' addresses can be reached; empty if they can be from here
set -euo pipefail
cd "$(dirname "$0")/.."
: "${CLUSTER:?give the kubeconfig of a throwaway cluster: see docs/releasing.md}" "${LOAD:?give a command that loads an image archive}"
PATH=$(scripts/tools.sh helm kubectl jq curl python3)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
root=$PWD work=$CARGO_TARGET_DIR/pods arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
read -ra load <<<"$LOAD"

# The release that is upgraded from, as it was.
mkdir -p "$work/released"
git archive 0c98d5b | tar -x -C "$work/released"
(cd "$work/released" && "$root/scripts/rootfs.sh" "$arch" dev "$work/$arch")
scripts/image.sh localhost/inforce:0.1.0 "$work/released.tar" "$work/$arch"
"${load[@]}" "$work/released.tar"

PROFILE=dev REPOSITORY=localhost/inforce ARCHES=$arch scripts/dist.sh "$work/dist"
"${load[@]}" "$work"/dist/*_image.tar

INFORCE_PODS_KUBECONFIG=$(realpath "$CLUSTER") INFORCE_PODS_FILES=$work \
  cargo test --locked --test e2e --config "target.'cfg(all())'.runner='${ENTER:-} env'" -- "pods::${ONLY:-}" --test-threads 1
