ARG BASE_IMAGE=nvcr.io/nvidia/tensorrt-llm/release:1.2.0rc1
FROM ${BASE_IMAGE}

# The maker's entrypoint stays, since it may set library paths before it runs the command.
ENV TRTLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1
