#!/bin/bash
# Runs inside the image, beside what sample_model.py wrote: starts the server,
# sends it a picture, checks the answer, and stops it. Only /out is writable.
set -euo pipefail
cd "$(dirname "$0")"
scratch=/out
log=$scratch/server.log

fail() {
  cat "$log"
  echo "The image's check failed: $1" >&2
  exit 1
}

# Free ports on loopback, because under buildah the network is the host's.
touch "$log"
INFERRY_HOST=127.0.0.1 INFERRY_GRPC_PORT=0 INFERRY_HTTP_PORT=0 INFERRY_METRICS_PORT=0 \
  inferry-server colours 2>>"$log" &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT

[ "$(id -u)" -ne 0 ] || fail "it runs as root"
! ldd /usr/local/bin/inferry-opencl.so | grep 'not found' || fail "the OpenCL driver lacks a library"
[[ $(LC_ALL=C touch /tmp/probe 2>&1) == *Read-only* ]] || fail "its root is writable"
ready='ready: gRPC on ([0-9.:]+), .*metrics on [0-9.]+:([0-9]+)'
until [[ $(<"$log") =~ $ready ]]; do
  kill -0 "$server" 2>/dev/null || fail "the server ended"
  [ "$SECONDS" -lt 60 ] || fail "the server was not ready in a minute"
  sleep 0.2
done
grpc_address=${BASH_REMATCH[1]}
metrics_port=${BASH_REMATCH[2]}

INFERRY_METRICS_PORT=$metrics_port inferry-health-check ||
  fail "the health check refuses a ready server"
answer=$(inferry detect colours green.png --server "$grpc_address" --top-k 1 --json \
  --draw "$scratch") || fail "the request failed"
echo "$answer"
[[ $answer == *'"class_name": "green"'* ]] || fail "a green picture should be called green"

[ -z "${EXPECTS_CACHE:-}" ] || grep -q 'from the cache' "$log" ||
  fail "it did not use what the image's build compiled"

kill -TERM "$server"
wait "$server" || fail "the server did not exit with 0 on SIGTERM"
if inferry-health-check "$metrics_port" 2>/dev/null; then
  fail "the health check accepts a stopped server"
fi
