#!/usr/bin/env bash
# Makes sure that the named programs can be run, and prints a PATH that has them.
#
#   PATH=$(scripts/tools.sh etcd kube-apiserver)
#
# Each is looked for in $INFORCE_TOOLS and on PATH. Failing that it is installed under $INFORCE_CACHE: from
# conda-forge if micromamba, mamba or conda is there, else from its official release, with its checksum verified.
set -euo pipefail

kubernetes=1.34.3 etcd=3.6.5 helm=3.19.0 prometheus=3.5.0
cache=${INFORCE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/inforce}
PATH=${INFORCE_TOOLS:+$INFORCE_TOOLS:}$PATH:$cache/tools/bin:$cache/downloads
os=$(uname -s | tr '[:upper:]' '[:lower:]')
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

fail() {
  echo "tools.sh: $*" >&2
  exit 1
}

from_conda() {
  local conda package verb=create
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  case $1 in
    kube-apiserver | kube-controller-manager) package=kubernetes-server=$kubernetes ;;
    kubectl) package=kubernetes-client=$kubernetes ;;
    helm) package='kubernetes-helm' ;;
    promtool) package=prometheus ;;
    *) package=$1 ;;
  esac
  [[ -d $cache/tools/conda-meta ]] && verb=install
  "$conda" "$verb" --yes --quiet --prefix "$cache/tools" --override-channels --channel conda-forge "$package" >&2
  command -v "$1" >/dev/null
}

# fetch URL CHECKSUM_URL: leaves the verified file in $scratch, under its own name.
fetch() {
  local name=${1##*/} expected actual
  curl --fail --silent --show-error --location --output "$scratch/$name" "$1"
  expected=$(curl --fail --silent --show-error --location "$2" | awk -v name="$name" 'NF == 1 || $2 == name { print $1 }')
  actual=$(openssl dgst -sha256 -r "$scratch/$name" | cut -d' ' -f1)
  [[ $actual == "$expected" ]] || fail "the checksum of $1 does not match"
}

# unpack PROGRAM URL CHECKSUM_URL
unpack() {
  fetch "$2" "$3"
  tar -xzf "$scratch/${2##*/}" -C "$scratch" --strip-components 1
  install "$scratch/$1" "$cache/downloads/"
}

from_release() {
  local url
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p "$cache/downloads"
  case $1 in
    kube*)
      url=https://dl.k8s.io/release/v$kubernetes/bin/$os/$arch/$1
      fetch "$url" "$url.sha256"
      install "$scratch/$1" "$cache/downloads/"
      ;;
    etcd)
      url=https://github.com/etcd-io/etcd/releases/download/v$etcd
      unpack "$1" "$url/etcd-v$etcd-$os-$arch.tar.gz" "$url/SHA256SUMS"
      ;;
    helm)
      url=https://get.helm.sh/helm-v$helm-$os-$arch.tar.gz
      unpack "$1" "$url" "$url.sha256sum"
      ;;
    prometheus | promtool)
      url=https://github.com/prometheus/prometheus/releases/download/v$prometheus
      unpack "$1" "$url/prometheus-$prometheus.$os-$arch.tar.gz" "$url/sha256sums.txt"
      ;;
    *) fail "$1 is needed; install it, or put it in \$INFORCE_TOOLS" ;;
  esac
  rm -rf "$scratch"
}

for program in "$@"; do
  command -v "$program" >/dev/null && continue
  echo "Installing $program under $cache" >&2
  from_conda "$program" || from_release "$program"
done
echo "$PATH"
