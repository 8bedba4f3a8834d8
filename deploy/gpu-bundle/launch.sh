#!/bin/sh
# Starts the bundle's program of the same name on the bundle's own loader and
# libraries, so that the host's glibc does not matter. NVIDIA's libraries are
# the host's, and are built for a glibc older than any that builds Inferry.
set -eu
bundle=$(dirname "$(dirname "$(readlink -f "$0")")")

# Those that pip installed beside PyTorch, so that both sides use the same.
pip_folders() {
  "${PYTHON:-python3}" -c '
import glob, nvidia
print(":".join(lib for root in nvidia.__path__ for lib in sorted(glob.glob(root + "/*/lib"))))
' 2>/dev/null || true
}

# An empty entry would mean the current folder.
folders=$bundle/lib
for more in "${INFERRY_CUDA_LIBRARIES:-$(pip_folders)}" "${LD_LIBRARY_PATH:-}" \
  "${CUDA_HOME:-/usr/local/cuda}/lib64" /usr/local/nvidia/lib64; do
  folders=$folders${more:+:$more}
done

export INFERRY_PLUGIN_DIR="$bundle/libexec"
exec "$bundle/libexec/ld.so" --library-path "$folders" "$bundle/libexec/$(basename "$0")" "$@"
