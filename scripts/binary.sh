#!/usr/bin/env bash
# Builds the crate in the current folder, and installs its binary as FILE.
#
#   binary.sh amd64|arm64 CARGO_PROFILE FILE [RUSTC FLAG...]
#
# The flags reach only the last step, so the dependencies of any other build are used again. Another machine's
# architecture needs its Rust target, and Debian's cross compiler for it. $CARGO_FLAGS goes to cargo.
set -euo pipefail
arch=$1 profile=$2 file=$3
case $arch in
  amd64) cpu=x86_64 ;;
  arm64) cpu=aarch64 ;;
  *) echo "binary.sh: choose amd64 or arm64, not $arch" >&2 && exit 2 ;;
esac

built=${CARGO_TARGET_DIR:-target} cross=()
if [[ $cpu != "$(uname -m)" ]]; then
  triple=$cpu-unknown-linux-gnu
  built+=/$triple cross=(--target "$triple" --config "target.$triple.linker='$cpu-linux-gnu-gcc'")
fi
read -ra flags <<<"${CARGO_FLAGS:-}"
cargo rustc --locked --profile "$profile" --bin inforce "${cross[@]}" "${flags[@]}" -- -C strip=symbols "${@:4}"
install -D -m 755 "$built/${profile/#dev/debug}/inforce" "$file"
