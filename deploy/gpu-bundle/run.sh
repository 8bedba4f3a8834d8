#!/bin/sh
# Usage: run.sh [all | tests | driver | kernels | served | bench] [OPTION...]
# Runs the tests and the benchmarks on cuda:0. A part that fails, or that takes
# ten minutes, does not stop the others.
# The options go to `served` if that is named, and otherwise to
# `bench`. PYTHON names the interpreter that has PyTorch.
set -u
cd "$(dirname "$0")" || exit

what=all
case ${1:-} in
  all | tests | driver | kernels | served | bench) what=$1 && shift ;;
  '' | -*) ;;
  *) echo "Usage: $0 [all | tests | driver | kernels | served | bench] [OPTION...]" >&2 && exit 2 ;;
esac

failed=
part() {
  printf '\n== %s\n' "$1"
  title=$1
  shift
  timeout 590 "$@" || failed="$failed, $title"
}

wants() {
  for name in all "$@"; do [ "$what" = "$name" ] && return; done
  return 1
}

export INFERRY_REQUIRE_GPU=1 INFERRY_TEST_CONTEXT=cuda:0
if wants tests driver; then
  # Without the device, every test would fail in the same words.
  bin/cuda_driver_test --gtest_brief=1 --gtest_filter=DeviceTest.IsAsListed || exit
  # A fault in a kernel breaks the whole process, so each suite has its own.
  for suite in DeviceTest StreamTest ProductTest ConvolutionTest AttentionTest; do
    part $suite bin/cuda_driver_test --gtest_brief=1 --gtest_filter="$suite.*"
  done
fi
if wants tests kernels; then
  part gpu_test bin/gpu_test --gtest_brief=1
fi
serve() { part served "${PYTHON:-python3}" -m tests.bench.gpu_serving --server bin/inferry-server "$@"; }
case $what in
  all) serve ;;
  served) serve "$@" ;;
esac
bench() { part "benchmark $*" "${PYTHON:-python3}" -m tests.bench.gpu --inferry bin/inferry "$@"; }
if wants bench; then
  case " $* " in
    *" --networks"*) bench "$@" ;;
    *) for network in resnet-50 vit-b-16 minilm; do bench --networks $network "$@"; done ;;
  esac
fi

if [ -n "$failed" ]; then
  printf '\nFailed: %s\n' "${failed#, }" >&2
  exit 1
fi
printf '\nAll passed.\n'
