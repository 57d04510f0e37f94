# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# The reference study: vLLM against TensorRT-LLM, and TensorRT-LLM's two backends against each
# other. It follows a published comparison on one RTX 3090, which gave no lengths for its decode
# and throughput rows; those below are our choice. On another card, set `hardware: auto`.

name: rtx3090-qwen3-8b
model: Qwen/Qwen3-8B
hardware: rtx-3090

settings:
  dtype: bfloat16
  context_length: 8192
  max_batch_size: 32
  max_batched_tokens: 8192
  kv_cache_tokens: 22528   # the same pool for every engine; it holds 32 x (512 + 128) tokens
  gpu_memory_fraction: 0.9
  cuda_graphs: true
  chunked_prefill: true
  prefix_cache: false

variants:
  vllm: {engine: vllm, version: 0.27.1}
  trtllm-pytorch: {engine: tensorrt-llm, version: 1.2.0rc1, backend: pytorch}
  trtllm-tensorrt: {engine: tensorrt-llm, version: 1.2.0rc1, backend: tensorrt}

comparisons:
  - {baseline: vllm, candidate: trtllm-pytorch}
  - {baseline: trtllm-pytorch, candidate: trtllm-tensorrt}

workloads:
  prefill: {input_tokens: 4096, output_tokens: 1, concurrency: 1}
  decode: {input_tokens: 32, output_tokens: 256, concurrency: 1}
  # Each round is a burst: 1, 8 or 32 requests sent at once to an idle server.
  throughput: {input_tokens: 512, output_tokens: 128, concurrency: [1, 8, 32]}

protocol: {runs: 4, warmup_rounds: 3, rounds: 5, order: balanced}

report:
  title: Qwen3-8B in BF16 on an RTX 3090
