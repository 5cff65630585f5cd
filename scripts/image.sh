#!/usr/bin/env bash
# Packs folders that rootfs.sh made as an OCI archive, with no container engine. The same files give the same digest.
#
#   image.sh REPOSITORY:VERSION OUT.tar ROOTS/amd64 [ROOTS/arm64]
set -euo pipefail
name=$1 out=$2
oci=application/vnd.oci.image
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/oci/blobs/sha256"

pack() {
  tar --create --directory "$1" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner .
}

digest() {
  sha256sum | cut -d' ' -f1
}

# Stores its input as a blob of this media type, and prints its descriptor.
blob() {
  local file digest
  file=$(mktemp -p "$work")
  cat >"$file"
  digest=$(digest <"$file")
  install -m 644 "$file" "$work/oci/blobs/sha256/$digest"
  jq -cn --arg type "$oci.$1" --arg digest "sha256:$digest" --argjson size "$(wc -c <"$file")" '{mediaType: $type, $digest, $size}'
}

# The Dockerfile says the same, and e2e/dist.sh compares the two.
config() {
  jq -cn --arg architecture "$1" --arg layer "sha256:$2" --arg version "${name##*:}" '{
    $architecture, os: "linux", rootfs: {type: "layers", diff_ids: [$layer]},
    config: {
      User: "65532:65532",
      Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
      ExposedPorts: {"8080/tcp": {}, "8443/tcp": {}},
      Entrypoint: ["/inforce"],
      Cmd: ["run", "--metrics-addr=:8080"],
      Labels: {
        "org.opencontainers.image.title": "inforce",
        "org.opencontainers.image.description": "Shows which policy is in force in a namespace",
        "org.opencontainers.image.licenses": "Apache-2.0",
        "org.opencontainers.image.version": $version
      }
    }
  }'
}

for root in "${@:3}"; do
  arch=${root##*/}
  pack "$root" >"$work/layer.tar"
  layer=$(gzip --no-name <"$work/layer.tar" | blob layer.v1.tar+gzip)
  config=$(config "$arch" "$(digest <"$work/layer.tar")" | blob config.v1+json)
  jq -cn --arg type "$oci.manifest.v1+json" --argjson config "$config" --argjson layer "$layer" \
    '{schemaVersion: 2, mediaType: $type, $config, layers: [$layer]}' |
    blob manifest.v1+json | jq -c --arg architecture "$arch" '.platform = {$architecture, os: "linux"}'
done >"$work/manifests"

index() {
  jq -cs --arg type "$oci.index.v1+json" '{schemaVersion: 2, mediaType: $type, manifests: .}'
}
index <"$work/manifests" | blob index.v1+json |
  jq --arg name "$name" '.annotations = {"io.containerd.image.name": $name, "org.opencontainers.image.ref.name": $name}' |
  index >"$work/oci/index.json"
echo '{"imageLayoutVersion":"1.0.0"}' >"$work/oci/oci-layout"
tar --create --file "$out" --directory "$work/oci" --sort name --mtime @0 --owner 0 --group 0 --numeric-owner blobs index.json oci-layout
