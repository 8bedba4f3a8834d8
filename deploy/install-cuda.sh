#!/bin/sh
# Usage: install-cuda.sh DIR
# Makes DIR a toolkit with just what the CUDA driver needs, from NVIDIA's Python
# packages. Build with -DCUDAToolkit_ROOT=DIR, and run with DIR/lib on the
# library path. Needs python3-venv and a C compiler.
set -eu
toolkit=$1

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --no-cache-dir --no-deps --target "$scratch/site" \
  nvidia-cublas==13.1.0.3 nvidia-cuda-crt==13.0.88 nvidia-cuda-nvrtc==13.0.88 \
  nvidia-cuda-runtime==13.0.96 nvidia-cudnn-cu13==9.19.0.56
cuda=$scratch/site/nvidia/cu13
cudnn=$scratch/site/nvidia/cudnn

mkdir -p "$toolkit/include" "$toolkit/lib/stubs" "$toolkit/licenses"
cp -r "$cuda"/include/* "$cudnn"/include/* "$toolkit/include"
mv "$cuda"/lib/libcublasLt.so.* "$cuda"/lib/libnvrtc.so.* "$cuda"/lib/libnvrtc-builtins.so.* \
  "$cudnn"/lib/libcudnn*.so.* "$toolkit/lib"
cp -r "$scratch"/site/*.dist-info "$toolkit/licenses"
for name in cublasLt nvrtc cudnn; do
  ln -sr "$toolkit/lib/lib$name".so.* "$toolkit/lib/lib$name.so"
done

# The packages lack the stub that stands for NVIDIA's driver when linking. Each
# of its functions, named with and without a version, returns
# CUDA_ERROR_STUB_LIBRARY.
cc -E "$toolkit/include/cuda.h" | cat - "$toolkit/include/cuda.h" | grep -o '\<cu[A-Z][A-Za-z0-9_]*(' |
  sort -u | sed 's/.*/int &void) { return 34; }/' >"$scratch/stub.c"
cc -shared -fPIC -Wl,-soname,libcuda.so.1 "$scratch/stub.c" -o "$toolkit/lib/stubs/libcuda.so"
