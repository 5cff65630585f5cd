#!/usr/bin/env bash
# Runs the operator against a throwaway control plane, and asks the three questions of the README.
set -euo pipefail
echo "Starting etcd, kube-apiserver and kube-controller-manager on loopback..."
# shellcheck source=scripts/with-cluster.sh
source "$(dirname "$0")/with-cluster.sh"
cd "$root"
PATH=${CARGO_TARGET_DIR:-$root/target}/debug:$PATH

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

ask() {
  printf '\n# %s\n' "$*"
}

# await KIND/NAME CONDITION, in the namespace shop
await() {
  kubectl wait --namespace shop --for create "$1" --timeout 60s >/dev/null
  kubectl wait --namespace shop --for "$2" "$1" --timeout 60s >/dev/null || {
    cat "$cluster/operator.log" >&2
    return 1
  }
}

e2e/control-plane.sh controllers "$cluster"
kubectl apply --server-side --kustomize config/default >/dev/null
kubectl apply --server-side --filename e2e/crds >/dev/null
kubectl wait --for condition=Established crd --all >/dev/null
kubectl apply --recursive --filename examples >/dev/null

# The operator runs under the service account that config/default gives it.
cp "$KUBECONFIG" "$cluster/operator.kubeconfig"
kubectl --kubeconfig "$cluster/operator.kubeconfig" config set-credentials admin \
  --token "$(kubectl create token inforce --namespace inforce-system --duration 24h)" >/dev/null
metrics=127.0.0.1:$(e2e/control-plane.sh port)
inforce run --kubeconfig "$cluster/operator.kubeconfig" --metrics-addr "$metrics" 2>"$cluster/operator.log" &
started+=($!)

await effectivepolicy/default 'jsonpath={.status.summary.executors}=1/1'
await guardrail/production-is-strict condition=Satisfied
kubectl wait --for condition=Ready effectivepolicies --all --all-namespaces --timeout 60s >/dev/null

ask What is in force here?
show kubectl get effectivepolicies -A

ask Who can?
kubectl apply --filename docs/access.yaml >/dev/null
show inforce who-can get secrets -n shop --indirect
await guardrail/production-secrets condition=Satisfied=False
await guardrail/cluster-admins condition=Satisfied=False
show kubectl get guardrails

ask Will this deployer succeed?
show kubectl get executors -A
show kubectl delete rolebinding deployer -n shop
await effectivepolicy/default 'jsonpath={.status.summary.executors}=0/1'
show kubectl get executors -A

if [[ -t 0 && -t 1 ]]; then
  cat <<TEXT

The cluster is yours to explore in this shell. Type exit to stop it and clean up. Try:
  kubectl apply -f examples/shop.yaml && kubectl get executors -A
  inforce explain -n shop deploy/legacy
  inforce who-can become cluster-admin
  inforce audit
  kubectl apply -f docs/refused.yaml && inforce can-reach -n orders cart payments
  curl -s $metrics/metrics
TEXT
  PS1='inforce-demo$ ' bash --norc -i || true
fi
