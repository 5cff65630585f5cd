#!/usr/bin/env bash
# Lays out all of the image's files in DIR, with a static build of the crate in the current folder.
#
#   rootfs.sh amd64|arm64 CARGO_PROFILE DIR
set -euo pipefail
dir=$3

"$(dirname "$0")/binary.sh" "$1" "$2" "$dir/inforce" -C target-feature=+crt-static
umask 022
install -D -m 644 LICENSE "$dir/licenses/LICENSE"
# Mozilla's roots alone: the machine's own bundle may hold its owner's too.
mkdir -p "$dir/etc/ssl/certs"
LC_ALL=C
awk 1 "${CA_ROOTS:-/usr/share/ca-certificates/mozilla}"/*.crt >"$dir/etc/ssl/certs/ca-certificates.crt"
