#!/bin/sh
# For `make sanitize`: runs the tests of build/asan, and build/tests/tsan_test.
set -eu

reports=$PWD/build/sanitizer-reports
rm -rf "$reports"
mkdir "$reports"
# Reports go to files, since a test may expect its program to fail, or never ask.
export ASAN_OPTIONS="log_path=$reports/asan:exitcode=86:allocator_may_return_null=1"
export UBSAN_OPTIONS="log_path=$reports/ubsan:exitcode=86:print_stacktrace=1"
export LSAN_OPTIONS="suppressions=$PWD/tests/leaks.supp:print_suppressions=0"
export TSAN_OPTIONS="log_path=$reports/tsan"
# NumPy's idle threads would spin on the cores that the tests need.
export OPENBLAS_NUM_THREADS=1
export INFERRY_SANITIZED=1 INFERRY_BIN_DIR="$PWD/build/asan/bin"

ninja -C build/asan -j"$JOBS" inferry-server inferry tests
ninja -C build -j"$JOBS" tsan_test

status=0
ctest --test-dir build/asan -j"$JOBS" --output-on-failure --no-tests=error || status=1
build/tests/tsan_test --gtest_brief || status=1
# This build has no GPU driver.
.venv/bin/python -m pytest --numprocesses "$JOBS" tests \
  --ignore tests/gpu/test_gpu_models.py --ignore tests/gpu/test_gpu_server.py || status=1

for report in "$reports"/*; do
  [ -e "$report" ] || break
  cat "$report"
  status=1
done
exit $status
