#!/bin/sh
# Usage: install-packages.sh GROUP...
# Installs what this machine lacks of the named groups in packages.txt.
set -eu

list=$(dirname "$0")/packages.txt

if ! command -v apt-get >/dev/null; then
  echo "No apt-get here: install the equivalents of [$*] in $list yourself." >&2
  exit 0
fi

missing=
for group in "$@"; do
  packages=$(awk -v header="[$group]" \
    '/^\[/ { inside = ($1 == header) } inside && /^[a-z0-9]/ { print $1 }' "$list")
  if [ -z "$packages" ]; then
    echo "$list has no group [$group]" >&2
    exit 2
  fi
  for package in $packages; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -qx installed || missing="$missing $package"
  done
done
[ -n "$missing" ] || exit 0

echo "Installing Debian packages:$missing"
as_root=
if [ "$(id -u)" -ne 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "That needs root, and there is no sudo. As root, run: $0 $*" >&2
    exit 1
  fi
  as_root=sudo
fi
# One unreachable third-party source must not stop the install, which fails by
# itself if Debian's own lists are missing.
$as_root apt-get update -qq || true
# shellcheck disable=SC2086  # One word a package.
$as_root env DEBIAN_FRONTEND=noninteractive \
  apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing
