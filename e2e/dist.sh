#!/usr/bin/env bash
# Makes a debug build of a release, and gives each file to the program that will read it. buildah needs root, or user
# namespaces. `make pods` runs the image, the chart and install.yaml.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$(scripts/tools.sh helm kubectl kubectl-krew jq buildah skopeo)
root=$PWD work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export KUBECONFIG=/nonexistent

PROFILE=dev REPOSITORY=example.com/inforce scripts/dist.sh "$work/dist"
cd "$work"
(cd dist && sha256sum --check --quiet SHA256SUMS)

echo "krew installs the CLI, which uses the host's resolver"
KREW_ROOT=$work/krew KREW_NO_UPGRADE_CHECK=1 kubectl-krew install --manifest dist/inforce.krew.yaml --archive dist/inforce_*_linux_*.tar.gz 2>/dev/null
PATH=$work/krew/bin:$PATH kubectl inforce explain -n shop --from "$root/examples" | grep 'mTLS in shop: STRICT'
[[ $(ldd krew/bin/kubectl-inforce) == *libc.so* ]]

echo "The chart and install.yaml name the image"
helm template dist/inforce-*.tgz --set prometheusRule.enabled=true | grep -cE 'image: example.com/inforce:|alert: InforceNoLeader' | grep -x 2
grep 'image: example.com/inforce:' dist/install.yaml

echo "The SBOM has what is linked, and not what only tests use"
jq -e '[.components[].name] | contains(["kube", "glibc"]) and (index("insta") | not)' dist/*.cdx.json

echo "The Dockerfile's last stage gives the same image"
# unpack SOURCE NAME: the files in NAME/files, and what else matters in NAME.txt.
unpack() {
  skopeo --insecure-policy copy --quiet "$1" "dir:$2"
  mkdir "$2/files"
  tar -xpf "$2/$(jq -r '.layers[].digest[7:]' "$2/manifest.json")" -C "$2/files"
  skopeo inspect --config "dir:$2" | jq -S '{os, architecture, config}' >"$2.txt"
  (cd "$2/files" && find . -mindepth 1 -printf '%p %m %U:%G\n' | sort) >>"$2.txt"
}
unpack "oci-archive:$(echo dist/*_image.tar)" ours
# The first stage needs a registry. It runs rootfs.sh, whose files stand in for it.
mkdir stage && cp -a ours/files stage/rootfs
buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs build --quiet --isolation chroot --identity-label=false \
  --build-context build=stage --tag oci-archive:built.tar --file "$root/Dockerfile" stage >/dev/null
unpack oci-archive:built.tar built
diff ours.txt built.txt
diff -r ours/files built/files
