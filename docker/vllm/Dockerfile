ARG BASE_IMAGE=vllm/vllm-openai:v0.27.1
FROM ${BASE_IMAGE}

ENV VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1
# The maker's entrypoint is `vllm serve`; enginebench gives the whole command.
ENTRYPOINT []
