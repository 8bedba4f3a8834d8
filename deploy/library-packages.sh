#!/bin/sh
# Usage: library-packages.sh PROGRAM...
# Prints the Debian packages of the shared libraries that the programs load, as
# `apt-get satisfy` takes them. Their names change with each Debian release.
set -eu

# dpkg-shlibdeps runs only in a folder that looks like a package's source.
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
mkdir "$folder/debian" "$folder/bin"
touch "$folder/debian/control"
cp "$@" "$folder/bin"
cd "$folder"
dependencies=$(dpkg-shlibdeps --warnings=0 -O bin/*)
echo "${dependencies#shlibs:Depends=}"
