#!/bin/sh
# Usage: make_sysroot.sh FOLDER ARCHITECTURE PACKAGE...
# Unpacks another architecture's Debian packages under FOLDER, with all that they
# depend on. It needs no root, and leaves this machine's packages as they are.
# FOLDER/library-owners lists each shared library with its package.
set -eu

mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
folder=$(realpath "$1")
architecture=$2
shift 2
echo "Unpacking Debian's $architecture packages into $folder"

: >"$folder/apt/status"
apt_get() {
  apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
    -o Dir::State::Lists="$folder/apt/lists" -o Dir::State::status="$folder/apt/status" \
    -o Dir::Cache="$folder/apt" -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 "$@"
}
# As in install-packages.sh, one unreachable source must not stop it.
apt_get update || true
apt_get install --download-only --no-install-recommends "$@"

# Debian's packages expect /lib to be /usr/lib.
mkdir -p "$folder/usr/lib"
ln -sfn usr/lib "$folder/lib"
for package in "$folder"/apt/archives/*.deb; do
  owner=$(dpkg-deb --show --showformat '${Package} (>= ${Version})' "$package")
  dpkg-deb --fsys-tarfile "$package" | tar -xv --keep-directory-symlink -C "$folder" |
    awk -F / -v owner="$owner" '$NF ~ /[.]so[.]/ { print $NF, owner }'
done >"$folder/library-owners"
rm -r "$folder/apt"

# A link to an absolute path would lead to this machine's own file.
find "$folder" -type l -lname '/*' -exec sh -c \
  'root=$1; shift; for link; do ln -sfnr "$root$(readlink "$link")" "$link"; done' - "$folder" {} +
