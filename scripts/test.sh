#!/bin/sh
# For `make test`. Stages that mostly wait run beside stages that compute.
set -eu

log=build/ctest.log
# The shell keeps Ctrl-C from what runs in the background.
trap 'kill $! 2>/dev/null; exit 130' INT TERM

make --no-print-directory test-tools &
status=0
ninja -C build -j"$JOBS" tests || status=1
wait $! || status=1
[ $status = 0 ] || exit 1

ctest --test-dir build -j"$JOBS" --output-on-failure --no-tests=error >$log 2>&1 &
# NumPy's idle threads would spin on the cores that the tests need.
OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses "$JOBS" tests || status=1
wait $! || status=1
cat $log
[ $status = 0 ] || echo "Tests failed. The reports of pytest and of ctest are above." >&2
exit $status
