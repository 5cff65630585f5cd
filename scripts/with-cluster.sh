# shellcheck shell=bash
# Sourced by scripts that need a throwaway cluster. It sets KUBECONFIG and $cluster, and cleans up on exit.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$("$root/scripts/tools.sh" etcd kube-apiserver kube-controller-manager kubectl)
cluster=$(mktemp -d)
export KUBECONFIG=$cluster/kubeconfig KUBECACHEDIR=$cluster/cache
started=()

clean_up() {
  local pid
  set +e
  for pid in ${started[@]+"${started[@]}"}; do
    kill "$pid" 2>/dev/null && wait "$pid" 2>/dev/null
  done
  "$root/e2e/control-plane.sh" down "$cluster"
  rm -rf "$cluster"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

"$root/e2e/control-plane.sh" up "$cluster" $$
