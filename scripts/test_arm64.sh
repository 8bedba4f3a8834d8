#!/bin/sh
# Usage: test_arm64.sh quick|all
# For `make test-arm64`: runs the tests of build/arm64 under QEMU.
set -eu

build=$PWD/build/arm64
export QEMU_LD_PREFIX="$build/sysroot" OPENBLAS_NUM_THREADS=1
# With none of the later instructions, with the dot product, and with all.
plain=cortex-a72 middle=neoverse-n1 newest=max,sve=off,sme=off,pauth=off
tiles='Conv.RoundsItsFactorsOnArm:Conv.PackedProduct*:IntegerConv.*'

ninja -C "$build" -j"$JOBS" cpu_test
test_tiles() {
  echo "The tiles on $1"
  INFERRY_TEST_INT8_METHOD=$2 qemu-aarch64 -cpu "$1" "$build/tests/cpu_test" --gtest_brief --gtest_filter="$tiles"
}
test_tiles $plain packed
test_tiles $middle 'dot product'
test_tiles $newest i8mm
[ "$1" = all ] || exit 0

tests="engine_test import_test model_test quantize_test vision_test repository_test server_test cli_test"
# shellcheck disable=SC2086  # One word a test.
ninja -C "$build" -j"$JOBS" run_many $tests
status=0
export QEMU_CPU=$middle
ctest --test-dir "$build" -j"$JOBS" --output-on-failure --no-tests=error \
  -R "^(cpu_test|$(echo "$tests" | tr ' ' '|'))$" || status=1

# The Python tests start these, and so test the programs of the Debian package.
rm -rf "$build/emulated"
dpkg-deb --extract "$build"/package/inferry_*.deb "$build/emulated"
emulate() {
  install -D /dev/stdin "$build/emulated/$1" <<END
#!/bin/sh
exec qemu-aarch64 "$2" "\$@"
END
}
emulate bin/inferry-server "$build/emulated/usr/bin/inferry-server"
emulate bin/inferry "$build/emulated/usr/bin/inferry"
emulate tests/run_many "$build/tests/run_many"
python_tests() {
  INFERRY_BIN_DIR=$build/emulated/bin .venv/bin/python -m pytest --numprocesses "$JOBS" "$@" || status=1
}
python_tests tests/arm64/check_same_integers.py tests/parity/test_node_cases.py \
  tests/parity/test_public_models.py tests/tflite/test_tflite_public_models.py \
  tests/mxnet/test_mxnet_models.py
echo "A known answer through gRPC, with pages of 64 KiB"
# QEMU refuses a system call on the part of such a page that is past the end of
# its file, which is where gRPC's library keeps its buffer for epoll.
cp "$QEMU_LD_PREFIX"/usr/lib/aarch64-linux-gnu/libgrpc.so.* "$build/emulated"
truncate --size %64K "$build"/emulated/libgrpc.so.*
export QEMU_PAGESIZE=65536 QEMU_SET_ENV="LD_LIBRARY_PATH=$build/emulated"
if qemu-aarch64 -E LD_SHOW_AUXV=1 "$build/bin/inferry" --version | grep -q 'AT_PAGESZ: *65536'; then
  python_tests tests/e2e/test_known_answers.py -k 'test_yolox and chelsea or ultraface'
else
  echo "This QEMU cannot change the size of pages, as Debian 12's can." >&2
  status=1
fi
exit $status
