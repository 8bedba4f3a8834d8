#!/usr/bin/env bash
# Usage: gpu_bundle.sh BUILD_DIR
# Packs the GPU tests and the benchmark, with every library but NVIDIA's, as
# BUILD_DIR/inferry-gpu.tar.xz. docs/gpu.md says how to use it.
set -euo pipefail
build=$(realpath "$1")
cd "$(dirname "$0")/.."

readonly name=inferry-gpu
readonly max_bytes=50000000
readonly programs=("$build"/bin/inferry{,-server} "$build/tests/cuda_driver_test" "$build/tests/gpu_test")
readonly plug_ins=("$build/bin/inferry-cuda.so" "$build/bin/inferry-opencl.so")
readonly nvidia='^lib(cuda|cudnn|cublasLt|nvrtc)[.]so'
# NVIDIA's libraries load these too, and all of glibc must be of one version.
readonly for_nvidia=(libdl.so.2 libm.so.6 libpthread.so.0 librt.so.1 libutil.so.1 libz.so.1)

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
bundle=$scratch/$name
mkdir -p "$bundle"/{bin,lib,libexec,tests/bench}

cp "${programs[@]}" "${plug_ins[@]}" "$bundle/libexec"
strip "$bundle"/libexec/*

ldd "${programs[@]}" "${plug_ins[@]}" >"$scratch/ldd"
awk -v nvidia="$nvidia" '$2 == "=>" && $1 !~ nvidia { print $1, $3 }' "$scratch/ldd" |
  sort -u >"$scratch/libraries"
while read -r library path; do
  [ -f "$path" ] || { echo "$library is not found" >&2 && exit 1; }
  cp "$path" "$bundle/lib/$library"
done <"$scratch/libraries"
libc_folder=$(dirname "$(awk '$1 == "libc.so.6" { print $2 }' "$scratch/libraries")")
cp "${for_nvidia[@]/#/$libc_folder/}" "$bundle/lib"
# A program that it starts finds itself here, beside the plug-ins.
cp "$(awk '$1 ~ /\/ld-linux/ && !seen++ { print $1 }' "$scratch/ldd")" "$bundle/libexec/ld.so"

for program in "${programs[@]}"; do
  cp deploy/gpu-bundle/launch.sh "$bundle/bin/$(basename "$program")"
done
cp deploy/gpu-bundle/run.sh LICENSE "$bundle"
# With the pages that it links to.
cp -r README.md docs "$bundle"
cp tests/bench/{gpu,gpu_serving,checkpoints,seeded_detector,torch_peer}.py "$bundle/tests/bench"
# Without these, an installed package called `tests` would come first.
touch "$bundle"/tests/{,bench/}__init__.py

tar -C "$scratch" --owner=0 --group=0 --use-compress-program "xz -3 -T0" -cf "$scratch/archive" "$name"
bytes=$(stat -c %s "$scratch/archive")
if [ "$bytes" -ge "$max_bytes" ]; then
  echo "The bundle would be $bytes bytes; the limit is $max_bytes" >&2
  exit 1
fi
mv "$scratch/archive" "$build/$name.tar.xz"
echo "$build/$name.tar.xz: $((bytes / 1000000)) MB. On the GPU host, unpack it and run $name/run.sh"
