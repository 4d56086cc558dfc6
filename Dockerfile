# One image runs the pipeline's steps, the Ray nodes and the server.
#   docker build -t afterclick:cpu .
#   docker build -t afterclick:gpu --build-arg DEVICE=gpu .
ARG DEVICE=cpu

FROM python:3.11-slim-bookworm AS base
# LightGBM needs OpenMP, and KubeRay's own probes call wget.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home afterclick
COPY constraints.txt /etc/afterclick/
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/etc/afterclick/constraints.txt

FROM base AS cpu
RUN pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch

# PyTorch's default build brings the CUDA libraries; the node supplies the driver.
FROM base AS gpu
RUN pip install torch
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64

FROM ${DEVICE}
RUN --mount=type=bind,target=/source pip install /source
USER 1000:1000
WORKDIR /home/afterclick
ENV AFTERCLICK_HOME=/tmp/afterclick \
    NUMBA_CACHE_DIR=/home/afterclick/numba \
    RAY_USAGE_STATS_ENABLED=0
# The cache may be read-only. On a node with another CPU than the builder's, kernels compile again at start.
RUN python -m afterclick.inference.precompile
CMD ["afterclick", "--help"]
