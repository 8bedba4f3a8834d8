#!/usr/bin/env bash
# Usage: image.sh NAME
# Builds the Dockerfile as the image NAME, then runs image_check.sh inside it.
# Uses Docker if an engine answers, and otherwise buildah, with no registry.
# BASE, if set, names the base image.
set -euo pipefail
cd "$(dirname "$0")/.."
image=$1

scratch=$(mktemp -d)
container=
as_root=()

clean_up() {
  [ -z "$container" ] || buildah rm "$container" >/dev/null
  "${as_root[@]}" rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT

# vfs and chroot need no kernel feature that a container may be denied.
buildah() {
  "${as_root[@]}" env STORAGE_DRIVER=vfs BUILDAH_ISOLATION=chroot buildah "$@"
}

bootstrap_debian() {
  echo "Making the base image $1 with debootstrap"
  "${as_root[@]}" debootstrap --variant=minbase trixie "$scratch/debian" >"$scratch/log" ||
    { tail "$scratch/log" >&2 && return 1; }
  "${as_root[@]}" chroot "$scratch/debian" apt-get clean
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$scratch/debian" /
  buildah commit --quiet --rm "$container" "$1"
  container=
}

with_buildah() {
  echo "No Docker engine answers, so buildah builds the image."
  deploy/install-packages.sh buildah
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  local base=${BASE:-localhost/inferry-base:trixie}
  if [ -z "${BASE:-}" ] && ! buildah inspect --type image "$base" &>/dev/null; then
    bootstrap_debian "$base"
  fi
  # The OCI format has no HEALTHCHECK.
  buildah bud --format docker --build-arg "BASE=$base" --tag "$image" .
  container=$(buildah from --pull-never "$image")
  buildah run --volume "$check:/check:ro" "$container" -- bash /check/image_check.sh
}

with_docker() {
  docker build ${BASE:+--build-arg "BASE=$BASE"} --tag "$image" .
  docker run --rm --volume "$check:/check:ro" --entrypoint bash "$image" /check/image_check.sh
}

check=$scratch/check
.venv/bin/python -m scripts.sample_model "$check"
cp scripts/image_check.sh "$check"
chmod -R a+rX "$scratch"

if timeout 20 docker info &>/dev/null; then
  with_docker
else
  with_buildah
fi
echo "The image $image is built, and its server answers."
