#!/usr/bin/env bash
# Makes sure that the named programs can be run, and prints a PATH that has them.
#
#   PATH=$(scripts/tools.sh etcd kube-apiserver)
#
# Each is looked for in $INFORCE_TOOLS and on PATH. Failing that it is put under $INFORCE_CACHE, which needs no root:
# from conda-forge if micromamba, mamba or conda is there, or for Prometheus out of the system's package if apt is;
# else from its official release, with its checksum verified.
set -euo pipefail

kubernetes=1.34.3 etcd=3.6.5 helm=3.19.0 prometheus=3.5.0 actionlint=1.7.12 krew=0.5.0 nca=2.1.0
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
    kube-* | kubelet) package=kubernetes-server=$kubernetes ;;
    kubectl) package=kubernetes-client=$kubernetes ;;
    helm) package='kubernetes-helm' ;;
    *) package=$1 ;;
  esac
  [[ -d $cache/tools/conda-meta ]] && verb=install
  "$conda" "$verb" --yes --quiet --prefix "$cache/tools" --override-channels --channel conda-forge "$package" >&2
  command -v "$1" >/dev/null
}

# Unpacks the package without installing it, so no service starts and apt's own state is left alone.
from_apt() {
  local state=$scratch/apt package
  command -v apt-get >/dev/null || return 1
  mkdir -p "$state/lists/partial" "$state/cache" "$state/debs"
  # Run by root, apt downloads as a user of its own.
  if [[ $EUID == 0 ]]; then
    chmod go+x "$scratch" && chown _apt "$state/debs"
  fi
  # The system's update hooks act on the whole machine.
  cat >"$state/apt.conf" <<CONFIG
#clear APT::Update;
Dir::State::Lists "$state/lists";
Dir::Cache "$state/cache";
CONFIG
  local apt=(apt-get -qq --config-file "$state/apt.conf")
  "${apt[@]}" update >&2 || return 1
  # Newer distributions give promtool a package of its own.
  for package in prometheus promtool; do
    (cd "$state/debs" && "${apt[@]}" download "$package" >&2 && dpkg -x "$package"_*.deb ../root) || return 1
    if "$state/root/usr/bin/$1" --version >/dev/null 2>&1; then
      install "$state"/root/usr/bin/prom* "$cache/downloads/"
      return
    fi
  done
  return 1
}

# The benchmarks compare with it.
analyzer_from_pypi() {
  python3 -m venv "$cache/nca"
  "$cache/nca/bin/pip" install --quiet "network-config-analyzer==$nca" >&2
  ln -sf "$cache/nca/bin/nca" "$cache/downloads/nca"
}

# fetch URL CHECKSUM_URL: leaves the verified file in $scratch, under its own name.
fetch() {
  local name=${1##*/} expected actual
  curl --fail --silent --show-error --location --output "$scratch/$name" "$1"
  expected=$(curl --fail --silent --show-error --location "$2" | awk -v name="$name" 'NF == 1 || $2 == name { print $1 }')
  actual=$(openssl dgst -sha256 -r "$scratch/$name" | cut -d' ' -f1)
  [[ $actual == "$expected" ]] || fail "the checksum of $1 does not match"
}

# unpack PROGRAM URL CHECKSUM_URL [ITS NAME IN THE ARCHIVE]
unpack() {
  fetch "$2" "$3"
  tar -xzf "$scratch/${2##*/}" -C "$scratch"
  install "$(find "$scratch" -type f -name "${4:-$1}")" "$cache/downloads/$1"
}

from_release() {
  local url
  case $1 in
    kube-* | kubelet | kubectl)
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
    actionlint)
      url=https://github.com/rhysd/actionlint/releases/download/v$actionlint
      unpack "$1" "$url/actionlint_${actionlint}_${os}_$arch.tar.gz" "$url/actionlint_${actionlint}_checksums.txt"
      ;;
    kubectl-krew)
      url=https://github.com/kubernetes-sigs/krew/releases/download/v$krew/krew-${os}_$arch.tar.gz
      unpack "$1" "$url" "$url.sha256" "krew-${os}_$arch"
      ;;
    prometheus | promtool)
      url=https://github.com/prometheus/prometheus/releases/download/v$prometheus
      unpack "$1" "$url/prometheus-$prometheus.$os-$arch.tar.gz" "$url/sha256sums.txt"
      ;;
    *) fail "$1 is needed; install it, or put it in \$INFORCE_TOOLS" ;;
  esac
}

programs=("$@")
# They make the control plane's certificates and see it come up, and they fetch and verify downloads.
[[ $* == *kube-apiserver* ]] && programs=(openssl curl "$@")

for program in ${programs[@]+"${programs[@]}"}; do
  command -v "$program" >/dev/null && continue
  echo "Installing $program under $cache" >&2
  mkdir -p "$cache/downloads"
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  case $program in
    # conda-forge has no promtool.
    prometheus | promtool) from_apt "$program" || from_release "$program" ;;
    nca) analyzer_from_pypi ;;
    *) from_conda "$program" || from_release "$program" ;;
  esac
  rm -rf "$scratch"
done
echo "$PATH"
