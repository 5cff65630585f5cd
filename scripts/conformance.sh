#!/usr/bin/env bash
# Runs the conformance cases in the given folder, with its real CRDs on a throwaway cluster.
set -euo pipefail
data=${1:?give the folder of conformance data: make conformance DATA=...}
# shellcheck source=scripts/with-cluster.sh
source "$(dirname "$0")/with-cluster.sh"
# A copy, since other builds may replace the binary while the cases run.
inforce=$cluster/inforce
cp "${CARGO_TARGET_DIR:-$root/target}/debug/inforce" "$inforce"

kubectl apply --server-side --filename "$data/crds" --filename "$root/crds" --filename "$root/e2e/crds/kyverno-webhooks.yaml" >/dev/null
kubectl wait --for condition=Established crd --all >/dev/null
# The GitOps cases bind the role edit, which is empty until it is aggregated.
"$root/e2e/control-plane.sh" controllers "$cluster"
kubectl create namespace foo >/dev/null
"$inforce" run --metrics-addr 127.0.0.1:0 2>"$cluster/operator.log" &
started+=($!)
python3 "$root/scripts/conformance.py" "$inforce" "$data"
