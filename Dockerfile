# docker build -t ropelab . && docker run --rm -it --gpus all ropelab
ARG BASE=nvidia/cuda:12.8.1-devel-ubuntu24.04
FROM ${BASE}

WORKDIR /ropelab
COPY scripts/setup scripts/setup-cuda scripts/common.sh scripts/unpack.sh scripts/
COPY scripts/cmake/toolkit.cmake scripts/cmake/driver_probe.c scripts/cmake/
RUN scripts/setup && rm -rf /var/lib/apt/lists/*

COPY . .
# No GPU is visible while an image builds. Name yours with --build-arg CUDAARCHS=89.
ARG CUDAARCHS
RUN cmake -B build -G Ninja && cmake --build build && cmake --install build --prefix /usr/local

ENTRYPOINT ["ropelab"]
CMD ["scripts/sweeps/quick.lua"]
