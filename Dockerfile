# inferry-server and the inferry CLI. `--target cuda` adds the CUDA driver. See docs/guides/deploy.md.

ARG BASE=debian:13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY deploy/packages.txt deploy/install-packages.sh deploy/
RUN deploy/install-packages.sh build package
COPY . .
RUN cmake -S . -B build -G Ninja -DINFERRY_BUILD_TESTS=OFF \
    && ninja -C build -j"$(nproc)" inferry-server inferry \
    && strip build/bin/* \
    && deploy/library-packages.sh build/bin/* >build/library-packages.txt

FROM build AS cuda-build
RUN deploy/install-packages.sh python && deploy/install-cuda.sh /opt/cuda
RUN cmake -S . -B build -DINFERRY_CUDA=ON -DCUDAToolkit_ROOT=/opt/cuda \
    && ninja -C build -j"$(nproc)" inferry_cuda \
    && strip build/bin/inferry-cuda.so \
    && rm -r /opt/cuda/lib/stubs

FROM ${BASE} AS cpu
COPY --from=build /src/deploy/packages.txt /src/deploy/install-packages.sh \
    /src/build/library-packages.txt /tmp/setup/
# These libraries come in the packages of those that the programs load, and take 20 MB.
RUN for unused in libgrpc_unsecure libhwy_contrib libicui18n libonnx libprotoc; do \
        echo "path-exclude /usr/lib/*/$unused.so*"; \
    done >/etc/dpkg/dpkg.cfg.d/unused-libraries \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get satisfy -qq --no-install-recommends \
        "$(cat /tmp/setup/library-packages.txt)" \
    && /tmp/setup/install-packages.sh run \
    && apt-get clean && rm -r /var/lib/apt/lists/* /tmp/setup \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin inferry \
    && mkdir /models \
    && install -d -o inferry -g inferry /cache
COPY --from=build /src/build/bin/inferry-server /src/build/bin/inferry \
    /src/build/bin/inferry-opencl.so /usr/local/bin/
COPY deploy/health-check.sh /usr/local/bin/inferry-health-check
COPY LICENSE /usr/share/doc/inferry/

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# HTTP, gRPC and metrics.
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=10s --timeout=3s --start-period=5m CMD ["inferry-health-check"]
# Variables, not arguments, so that both can replace them.
ENV INFERRY_HOST=0.0.0.0 INFERRY_MODEL_REPOSITORY=/models HF_HOME=/cache \
    INFERRY_CACHE_DIR=/cache/networks INFERRY_CACHE_SIZE=4GiB
ENTRYPOINT ["inferry-server"]

FROM cpu AS cuda
COPY --from=cuda-build /opt/cuda/lib /opt/cuda/lib
COPY --from=cuda-build /opt/cuda/licenses /usr/share/doc/cuda
COPY --from=cuda-build /src/build/bin/inferry-cuda.so /usr/local/bin/
# NVRTC and cuDNN load their parts by name. Some clusters mount the driver at
# /usr/local/nvidia; elsewhere NVIDIA's container runtime adds it.
ENV LD_LIBRARY_PATH=/opt/cuda/lib:/usr/local/nvidia/lib64 \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    INFERRY_CONTEXT=cuda:0

# The last stage is the default.
FROM cpu
