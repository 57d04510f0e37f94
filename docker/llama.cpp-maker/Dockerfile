ARG BASE_IMAGE=ghcr.io/ggml-org/llama.cpp:server-cuda-b11382
FROM ${BASE_IMAGE}

# The maker keeps the program and its libraries in /app; enginebench gives the whole command.
ENV PATH=/app:${PATH} LD_LIBRARY_PATH=/app:${LD_LIBRARY_PATH}
ENTRYPOINT []
