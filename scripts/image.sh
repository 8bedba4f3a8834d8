#!/usr/bin/env bash
# Usage: image.sh NAME
# Builds the Dockerfile as the image NAME, checks its size, then runs
# image_check.sh inside it, with a read-only root. So too in an image on top of
# it, whose build has compiled the model as root.
# Uses Docker if an engine answers, and otherwise buildah, with no registry.
# BASE, if set, names the base image.
set -euo pipefail
cd "$(dirname "$0")/.."
image=$1
most_megabytes=250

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

# Leaves out what Debian's slim images do, and keeps later packages from adding it.
slim() {
  "${as_root[@]}" chroot "$1" bash -e <<'END'
apt-get clean
rm -r /var/lib/apt/lists/*
for folder in doc info lintian locale man; do
  echo "path-exclude /usr/share/$folder/*" >>/etc/dpkg/dpkg.cfg.d/slim
  [ ! -d "/usr/share/$folder" ] || find "/usr/share/$folder" -type f ! -name copyright -delete
done
echo 'path-include /usr/share/doc/*/copyright' >>/etc/dpkg/dpkg.cfg.d/slim
find /usr/share/man /usr/share/locale -type l -delete
END
}

# Reads the bytes of each layer, one a line. What a later layer deletes still counts.
check_size() {
  local megabytes
  megabytes=$(awk '{ sum += $1 } END { printf "%d", sum / 1e6 }')
  echo "The image unpacks to $megabytes MB."
  if [ "$megabytes" -eq 0 ] || [ "$megabytes" -ge "$most_megabytes" ]; then
    echo "It should be under $most_megabytes MB, and not empty." >&2
    return 1
  fi
}

bootstrap_debian() {
  echo "Making the base image $1 with debootstrap"
  "${as_root[@]}" debootstrap --variant=minbase trixie "$scratch/debian" >"$scratch/log" ||
    { tail "$scratch/log" >&2 && return 1; }
  slim "$scratch/debian"
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$scratch/debian" /
  buildah commit --quiet --rm "$container" "$1"
  container=
}

with_buildah() {
  echo "No Docker engine answers, so buildah builds the image."
  deploy/install-packages.sh buildah
  [ "$(id -u)" -eq 0 ] || as_root=(sudo)
  local base=${BASE:-localhost/inferry-base:trixie-slim}
  if [ -z "${BASE:-}" ] && ! buildah inspect --type image "$base" &>/dev/null; then
    bootstrap_debian "$base"
  fi
  # The OCI format has no HEALTHCHECK.
  buildah bud --format docker --build-arg "BASE=$base" --tag "$image" .
  buildah inspect --type image --format '{{printf "%s" .Manifest}}' "$image" |
    .venv/bin/python -c 'import json, sys
for layer in json.load(sys.stdin)["layers"]: print(layer["size"])' | check_size
  buildah bud --format docker --build-arg "BASE=$image" --tag "$image-compiled" "$check"
  check_with_buildah "$image"
  check_with_buildah "$image-compiled"
  buildah rmi "$image-compiled" >/dev/null
}

# buildah has no --read-only, so root remounts the container's own view of /,
# and then becomes the image's user.
check_with_buildah() {
  local user
  user=$(buildah inspect --type image --format '{{.Docker.Config.User}}' "$1")
  container=$(buildah from --pull-never "$1")
  "${as_root[@]}" rm -f "$scratch"/out/*
  buildah run --user 0 --cap-add CAP_SYS_ADMIN --volume "$check:/check:ro" \
    --volume "$scratch/out:/out" "$container" -- sh -c "mount -o remount,bind,ro / &&
      exec setpriv --reuid ${user%:*} --regid ${user#*:} --clear-groups --inh-caps=-all \
        bash /check/image_check.sh"
  buildah rm "$container" >/dev/null
  container=
}

with_docker() {
  docker build ${BASE:+--build-arg "BASE=$BASE"} --tag "$image" .
  docker history --human=false --format '{{.Size}}' "$image" | check_size
  docker build --build-arg "BASE=$image" --tag "$image-compiled" "$check"
  for each in "$image" "$image-compiled"; do
    docker run --rm --read-only --cap-drop ALL --volume "$check:/check:ro" --tmpfs /out:mode=1777 \
      --entrypoint bash "$each" /check/image_check.sh
  done
  docker rmi "$image-compiled" >/dev/null
}

check=$scratch/check
.venv/bin/python -m scripts.sample_model "$check"
cp scripts/image_check.sh "$check"
cat >"$check/Dockerfile" <<'END'
ARG BASE
FROM ${BASE}
COPY colours /models/colours
ENV INFERRY_CACHE_DIR=/compiled EXPECTS_CACHE=1
USER root
RUN inferry compile /models
USER 10001:10001
END
chmod -R a+rX "$scratch"
mkdir --mode 1777 "$scratch/out"

if timeout 20 docker info &>/dev/null; then
  with_docker
else
  with_buildah
fi
echo "The image $image is built, and its server answers."
