# From the repository's root:
#   docker build -f deploy/image/Dockerfile -t oncorisk:0.2.0 .
#   docker build -f deploy/image/Dockerfile -t oncorisk:0.2.0-cuda --build-arg VARIANT=cuda .
ARG VARIANT=cpu

# Debian 12 has the Python and the Java that constraints.txt is tested with.
FROM debian:12-slim AS cpu
# Spark's launch scripts call ps.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates openjdk-17-jre-headless procps python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/*

# Torch's wheels bring the CUDA libraries. Triton builds its launcher with a C compiler at run time.
FROM cpu AS cuda
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev python3-dev \
    && rm -rf /var/lib/apt/lists/*
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM cpu AS build
ARG VARIANT
RUN apt-get update \
    && apt-get install --yes --no-install-recommends maven python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0 \
    && python3 -m venv --without-pip /opt/oncorisk
ENV PATH=/opt/oncorisk/bin:/opt/uv/bin:$PATH \
    VIRTUAL_ENV=/opt/oncorisk \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_CACHE=1
WORKDIR /source
# The libraries come first, so that a change to our code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN if [ "$VARIANT" = cpu ]; then export UV_TORCH_BACKEND=cpu; fi \
    && uv pip install --constraints constraints.txt --requirements pyproject.toml
COPY deploy/image/kafka-connector ./
RUN ./kafka-connector /opt/oncorisk/kafka
COPY . .
RUN uv pip install --no-deps . \
    && install deploy/image/spark-executor /opt/oncorisk/bin/

FROM ${VARIANT}
# Ray asks the cloud's metadata addresses where it runs, unless it finds this file in its HOME.
RUN useradd --uid 10001 --user-group --no-create-home oncorisk \
    && install --directory /home/oncorisk \
    && echo '{}' >/home/oncorisk/ray_bootstrap_config.yaml \
    && install --directory --owner oncorisk --group oncorisk --mode 700 /var/lib/oncorisk
COPY --from=build /opt/oncorisk /opt/oncorisk
# Only /var/lib/oncorisk, /tmp and /dev/shm are written, so the root can be read-only.
ENV PATH=/opt/oncorisk/bin:$PATH \
    HOME=/home/oncorisk \
    LANG=C.UTF-8 \
    XDG_CACHE_HOME=/var/lib/oncorisk/cache \
    NUMBA_CACHE_DIR=/var/lib/oncorisk/cache/numba \
    MPLCONFIGDIR=/var/lib/oncorisk/cache/matplotlib \
    TRITON_HOME=/var/lib/oncorisk/cache \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    RAY_ENABLE_AUTO_CONNECT=0 \
    ONCORISK_WORKSPACE=/var/lib/oncorisk/workspace \
    ONCORISK_KAFKA__JARS=/opt/oncorisk/kafka
USER 10001:10001
WORKDIR /var/lib/oncorisk
EXPOSE 8000
# tini reaps what Spark and Ray leave, and signals only oncorisk, which stops them in order.
ENTRYPOINT ["tini", "--", "oncorisk"]
CMD ["--help"]
