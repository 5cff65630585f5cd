#!/usr/bin/env bash
# Installs from the packaged crate and from a git URL, and runs each binary outside the checkout.
set -euo pipefail
# shellcheck source=scripts/with-cluster.sh
source "$(dirname "$0")/with-cluster.sh"
cd "$root"
target=${CARGO_TARGET_DIR:-$root/target}

cargo package --locked --no-verify --allow-dirty
tar -xzf "$target"/package/inforce-*.crate -C "$cluster"
install() {
  cargo install --debug --locked --target-dir "$target" --root "$cluster/$1" "${@:2}"
}
install crate --path "$cluster"/inforce-*/
install git --git "file://$root"

cp -R examples "$cluster"
cd "$cluster"
for source in crate git; do
  inforce=$cluster/$source/bin/inforce
  "$inforce" explain -n shop --from examples | grep 'mTLS in shop: STRICT'
  "$inforce" crds | kubectl apply --server-side -f - >/dev/null
  "$inforce" run --metrics-addr 127.0.0.1:0 2>"$source.log" &
  started=($!)
  kubectl create namespace "from-$source"
  kubectl wait --for create -n "from-$source" effectivepolicy/default --timeout 60s
  kubectl wait --for condition=Ready -n "from-$source" effectivepolicy/default --timeout 60s
  kill "${started[0]}"
  wait "${started[0]}"
done
