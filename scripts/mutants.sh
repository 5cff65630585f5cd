#!/usr/bin/env bash
# Removes each mechanism in e2e/mutants.txt in turn, from a copy of the tree, and expects its test to fail.
#
#   scripts/mutants.sh [REGEX]    only the rows whose guarantee, mechanism or file matches
set -euo pipefail
cd "$(dirname "$0")/.."
table=e2e/mutants.txt only=${1:-.}

fail() {
  echo "mutants.sh: $*" >&2
  exit 1
}

# A target directory of its own, or cargo could later take a mutant for a fresh build of the checkout.
mkdir -p "${CARGO_TARGET_DIR:-target}/mutants"
CARGO_TARGET_DIR=$(cd "${CARGO_TARGET_DIR:-target}/mutants" && pwd)
export CARGO_TARGET_DIR
tree=$CARGO_TARGET_DIR/tree log=$CARGO_TARGET_DIR/log original=$CARGO_TARGET_DIR/original
mkdir "$tree" || fail "another run is under way; if not, remove $tree"
trap 'rm -rf "$tree"' EXIT
git ls-files --cached --others --exclude-standard | while read -r path; do
  if [[ -f $path ]]; then echo "$path"; fi
done | tar -cf - -T - | tar -xmf - -C "$tree"
cd "$tree"

# Calls a function for each chosen row, with the row's fields in variables.
each_row() {
  local key value guarantee mechanism file text replacement name
  while read -r key value <&3; do
    case $key in
      '' | '#'*) ;;
      guarantee) guarantee=$value ;;
      mechanism) mechanism=$value ;;
      file) file=$value ;;
      -) text=$value ;;
      +) replacement=$value ;;
      test)
        name=$value
        [[ ${mechanism:-} && ${file:-} && ${text:-} && ${replacement+set} ]] || fail "the row of $name lacks a field"
        if [[ "$guarantee $mechanism $file" =~ $only ]]; then "$1"; fi
        unset mechanism file text replacement
        ;;
      *) fail "$table has an unknown field: $key" ;;
    esac
  done 3<"$table"
  [[ ! ${mechanism:-} ]] || fail "the last row names no test"
}

# Prints the mutated file. White space and trailing commas are ignored, since rustfmt moves them.
mutated() {
  TEXT=$text REPLACEMENT=$replacement perl -0777 -e '
    my $pattern = join "\\s*", map { /[)\]}]/ ? ",?\\s*\Q$_" : quotemeta } $ENV{TEXT} =~ /\S/g;
    my $source = <STDIN>;
    my $count = $source =~ s/$pattern/$ENV{REPLACEMENT}/g || 0;
    $count == 1 or die "found $count times: $ENV{TEXT}\n";
    print $source;
  ' <"$file" || fail "$mechanism: the text must be in $file exactly once"
}

# Sets $outcome. A test that hangs, or that does not exist, has neither passed nor failed.
run_test() {
  cargo test --locked --lib --no-run >"$log" 2>&1 || fail "$mechanism: it does not compile; see $log"
  timeout 300 cargo test --locked --lib -- --exact "$name" >"$log" 2>&1 || true
  case $(<"$log") in
    *'. 1 passed; 0 failed;'*) outcome=passed ;;
    *'. 0 passed; 1 failed;'*) outcome=failed ;;
    *) fail "$mechanism: $name does not exist, or did not finish; see $log" ;;
  esac
}

check_text() {
  mutated >/dev/null
  rows=$((rows + 1))
}

check_test() {
  [[ $passing == *" $name "* ]] && return
  run_test
  [[ $outcome == passed ]] || fail "$name fails with nothing removed; see $log"
  passing+="$name "
}

try_mutant() {
  local source verdict=caught
  source=$(mutated)
  cp "$file" "$original"
  printf '%s\n' "$source" >"$file"
  run_test
  cp "$original" "$file"
  [[ $outcome == failed ]] || verdict=SURVIVED survivors=$((survivors + 1))
  printf '%-9s %s: %s\n' "$verdict" "$guarantee" "$mechanism"
}

rows=0 survivors=0 passing=' '
each_row check_text
((rows > 0)) || fail "no row matches $only"
echo "Running the tests of $rows mutants with nothing removed"
each_row check_test
each_row try_mutant
((survivors == 0)) || fail "$survivors of $rows mutants survived"
echo "All $rows mutants were caught"
