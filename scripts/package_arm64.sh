#!/bin/sh
# For `make package-arm64`: packs build/arm64 into build/arm64/package.
set -eu
build=build/arm64

# dpkg-shlibdeps knows only the packages that this machine has installed.
libraries=$(readelf --dynamic "$build"/bin/* | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' |
  awk 'NR == FNR { needed[$1]; next } $1 in needed { print $2, $3, $4 }' - "$build/sysroot/library-owners" |
  sort -u | paste -sd,)
others=$(sed -n 's/^set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS "\(.*\)")/\1/p' "$build/CPackConfig.cmake")
rm -rf "$build/package"
cpack --config "$build/CPackConfig.cmake" -B "$PWD/$build/package" \
  -D CPACK_DEBIAN_SERVER_PACKAGE_SHLIBDEPS=OFF -D "CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS=$others,$libraries"
rm -r "$build/package/_CPack_Packages"
