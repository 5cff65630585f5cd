#!/usr/bin/env bash
# Makes the files of a release in the given folder. docs/releasing.md lists them, and these settings.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$(scripts/tools.sh helm kubectl jq)

out=$(realpath -m "$1")
read -ra arches <<<"${ARCHES:-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')}"
profile=${PROFILE:-dist}
repository=${REPOSITORY:-localhost/inforce}
downloads=${DOWNLOADS:-file://$out}
package=$(cargo metadata --locked --no-deps --format-version 1 | jq '.packages[0]')
version=$(jq -r .version <<<"$package")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for field in version appVersion; do
  grep -qx "$field: $version" config/chart/Chart.yaml || { echo "dist.sh: set $field in Chart.yaml to $version" >&2 && exit 1; }
done
mkdir -p "$out"
rm -f "$out"/inforce[-_.]* "$out/install.yaml" "$out"/SHA256SUMS*

# Prints the platform's entry for krew.
cli_archive() {
  local name=inforce_${version}_linux_$1.tar.gz
  # Not the image's binary: to look up a name, static glibc loads the host's NSS modules, and crashes if they are newer.
  scripts/binary.sh "$1" "$profile" "$work/cli/inforce"
  tar --create --mtime @0 --owner 0 --group 0 --numeric-owner LICENSE -C "$work/cli" inforce | gzip --no-name >"$out/$name"
  cat <<END
  - selector: {matchLabels: {os: linux, arch: $1}}
    uri: $downloads/$name
    sha256: "$(sha256sum <"$out/$name" | cut -d' ' -f1)"
    bin: inforce
END
}

for arch in "${arches[@]}"; do
  scripts/rootfs.sh "$arch" "$profile" "$work/$arch"
  cli_archive "$arch" >>"$work/platforms"
done
scripts/image.sh "$repository:$version" "$out/inforce_${version}_image.tar" "${arches[@]/#/$work/}"

cat - "$work/platforms" >"$out/inforce.krew.yaml" <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata: {name: inforce}
spec:
  version: v$version
  homepage: ${downloads%/releases/*}
  shortDescription: Show which policy is in force in a namespace
  description: $(jq .description <<<"$package")
  platforms:
END

cp -RL config crds "$work"
sed -i "s|^  repository: .*|  repository: $repository|" "$work/config/chart/values.yaml"
helm package "$work/config/chart" --destination "$out" >/dev/null

echo "{resources: [config/default], images: [{name: inforce, newName: '$repository'}]}" >"$work/kustomization.yaml"
kubectl kustomize "$work" >"$out/install.yaml"

# The crates that are linked in, which Cargo.lock overstates, and what comes from this machine.
{
  cargo tree --locked --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p} {l}' | tail -n +2 |
    sed -E 's/^([^ ]+) v/cargo \1 /; s| */ *| OR |g' | sort -u
  echo "generic glibc $(getconf GNU_LIBC_VERSION | cut -d' ' -f2) LGPL-2.1-or-later"
  echo "generic rust-std $(rustc --version | cut -d' ' -f2) MIT OR Apache-2.0"
} | jq -Rn --arg version "$version" '{
  bomFormat: "CycloneDX", specVersion: "1.5", version: 1,
  metadata: {component: {type: "application", name: "inforce", $version, licenses: [{expression: "Apache-2.0"}]}},
  components: [inputs | split(" ") | {
    type: "library", name: .[1], version: .[2], purl: "pkg:\(.[0])/\(.[1])@\(.[2] | @uri)",
    licenses: [{expression: .[3:] | join(" ")}]
  }]
}' >"$out/inforce_$version.cdx.json"

cd "$out"
sha256sum inforce[-_.]* install.yaml >SHA256SUMS
du --apparent-size --human-readable inforce[-_.]* install.yaml SHA256SUMS
