#!/usr/bin/env bash
# A real control plane on free loopback ports, with all of its state in one folder.
#
#   control-plane.sh up DIR OWNER_PID [API SERVER FLAG...]   etcd and kube-apiserver; they end when the owner does
#   control-plane.sh controllers DIR [CONTROLLER,...]        adds kube-controller-manager
#   control-plane.sh kill DIR apiserver|controllers|etcd
#   control-plane.sh restart DIR                             starts a killed API server again
#   control-plane.sh certificate DIR NAME                    issues NAME.crt and NAME.key for 127.0.0.1, and the user NAME
#   control-plane.sh port                                    prints a free port
#   control-plane.sh down DIR
#
# DIR/kubeconfig is the administrator's, and DIR/ca.crt signs every certificate.
set -euo pipefail

command=$1 dir=${2:-}

listening() {
  (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# Below the range that the kernel hands out to clients.
port() {
  local port
  while port=$((10000 + RANDOM % 22000)); do
    listening "$port" || break
  done
  echo "$port"
}

start() {
  local name=$1
  shift
  # In a process group of its own, so that Ctrl-C reaches only the owner, who then cleans up in order.
  set -m
  "$@" </dev/null >>"$dir/$name.log" 2>&1 &
  set +m
  echo $! >"$dir/$name.pid"
}

stop() {
  local pid
  pid=$(cat "$dir/$1.pid" 2>/dev/null) || return 0
  rm -f "$dir/$1.pid"
  kill -KILL "$pid" 2>/dev/null || true
}

# await NAME COMMAND...
await() {
  local name=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    if ((SECONDS > deadline)) || ! kill -0 "$(cat "$dir/$name.pid")" 2>/dev/null; then
      echo "$name did not come up:" >&2
      tail -n 20 "$dir/$name.log" >&2
      return 1
    fi
    sleep 0.2
  done
}

certificate() {
  openssl ecparam -name prime256v1 -genkey -noout -out "$dir/$1.key"
  openssl req -new -key "$dir/$1.key" -subj "/CN=$1" |
    openssl x509 -req -days 7 -CA "$dir/ca.crt" -CAkey "$dir/ca.key" -set_serial "$RANDOM$RANDOM" -out "$dir/$1.crt" \
      -extfile <(printf '%s\n' subjectAltName=IP:127.0.0.1,DNS:localhost authorityKeyIdentifier=keyid) 2>/dev/null
}

admin() {
  kubectl --kubeconfig "$dir/kubeconfig" --cache-dir "$dir/cache" "$@"
}

# Asked many times at each start, and curl is far cheaper to run than kubectl.
serves() {
  curl --disable --fail --silent --noproxy '*' --cacert "$dir/ca.crt" --header "@$dir/admin.header" "$(<"$dir/server.url")$1"
}

apiserver() {
  local flags=() flag
  while IFS= read -r flag; do flags+=("$flag"); done <"$dir/apiserver.flags"
  start apiserver kube-apiserver "${flags[@]}"
  await apiserver serves /readyz
  await apiserver serves /api/v1/namespaces/default
}

# A killed process keeps its port until the last of its threads has ended.
restart() {
  local server deadline=$((SECONDS + 60))
  server=$(<"$dir/server.url")
  while ((SECONDS < deadline)) && listening "${server##*:}"; do sleep 0.05; done
  apiserver
}

watchdog() {
  while kill -0 "$1" 2>/dev/null; do sleep 1; done
  stop controllers
  stop apiserver
  stop etcd
  rm -rf "$dir"
}

up() {
  local owner=$1 etcd peer server token authorization=--authorization-mode=RBAC
  # That plugin refuses every pod until a controller has made the default ServiceAccount.
  local admission=--disable-admission-plugins=ServiceAccount
  shift
  [[ $* == *--enable-admission-plugins=ServiceAccount* ]] && admission=--v=0
  [[ $* == *--authorization-mode* ]] && authorization=--v=0
  etcd=http://127.0.0.1:$(port) peer=http://127.0.0.1:$(port) server=$(port) token=$(openssl rand -hex 16)
  start watchdog watchdog "$owner"
  start etcd etcd --data-dir "$dir/etcd" --unsafe-no-fsync --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"

  openssl ecparam -name prime256v1 -genkey -noout -out "$dir/ca.key"
  openssl req -x509 -new -key "$dir/ca.key" -subj /CN=inforce-test-ca -days 7 -addext keyUsage=keyCertSign -out "$dir/ca.crt"
  certificate serving
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  echo "Authorization: Bearer $token" >"$dir/admin.header"
  echo "$etcd" >"$dir/etcd.url"
  echo "https://127.0.0.1:$server" >"$dir/server.url"
  cat >"$dir/kubeconfig" <<KUBECONFIG
apiVersion: v1
kind: Config
current-context: local
contexts: [{name: local, context: {cluster: local, user: admin}}]
clusters: [{name: local, cluster: {server: "https://127.0.0.1:$server", certificate-authority: "$dir/ca.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
KUBECONFIG
  chmod 600 "$dir/kubeconfig" "$dir/admin.header"
  # Aggregator routing resolves a webhook's Service to its endpoints, of which there are none here. Without it the
  # server would dial the Service's cluster IP, which is off this machine.
  printf '%s\n' --enable-aggregator-routing \
    "--etcd-servers=$etcd" --bind-address=127.0.0.1 --advertise-address=127.0.0.1 "--secure-port=$server" \
    --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/16 "--token-auth-file=$dir/tokens.csv" \
    "--tls-cert-file=$dir/serving.crt" "--tls-private-key-file=$dir/serving.key" "--client-ca-file=$dir/ca.crt" \
    --service-account-issuer=https://kubernetes.default.svc "--service-account-key-file=$dir/ca.key" \
    "--service-account-signing-key-file=$dir/ca.key" --allow-privileged \
    "$admission" "$authorization" "$@" >"$dir/apiserver.flags"
  apiserver
}

aggregated() {
  [[ $(admin get clusterrole admin --output 'jsonpath={.rules}') == *deployments* ]]
}

case $command in
  up) up "${@:3}" ;;
  controllers)
    start controllers kube-controller-manager --kubeconfig "$dir/kubeconfig" --leader-elect=false --secure-port=0 \
      "--controllers=clusterrole-aggregation-controller,namespace-controller${3:+,$3}" --kube-api-qps=200 \
      "--service-account-private-key-file=$dir/ca.key" \
      "--cluster-signing-cert-file=$dir/ca.crt" "--cluster-signing-key-file=$dir/ca.key"
    await controllers aggregated
    ;;
  kill) stop "$3" ;;
  restart) restart ;;
  certificate) certificate "$3" ;;
  port) port ;;
  down) for name in watchdog controllers apiserver etcd; do stop "$name"; done ;;
  *) exit 2 ;;
esac
