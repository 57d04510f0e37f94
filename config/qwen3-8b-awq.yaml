# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# What 4-bit weights gain, and which engine serves them better. TensorRT-LLM does not load
# AWQ checkpoints.

name: qwen3-8b-awq
model: Qwen/Qwen3-8B
hardware: auto

settings:
  dtype: float16
  context_length: 8192
  max_batch_size: 32
  max_batched_tokens: 8192
  kv_cache_tokens: 22528   # the same pool for every engine; it holds 32 x (512 + 128) tokens
  gpu_memory_fraction: 0.9
  cuda_graphs: true
  chunked_prefill: true
  prefix_cache: false

variants:
  vllm-16-bit: {engine: vllm, version: 0.27.1}
  vllm-awq: {engine: vllm, version: 0.27.1, model: Qwen/Qwen3-8B-AWQ, quantization: awq}
  sglang-awq: {engine: sglang, version: 0.5.23, model: Qwen/Qwen3-8B-AWQ, quantization: awq}

comparisons:
  - {baseline: vllm-16-bit, candidate: vllm-awq}
  - {baseline: vllm-awq, candidate: sglang-awq}

workloads:
  prefill: {input_tokens: 4096, output_tokens: 1, concurrency: 1}
  decode: {input_tokens: 32, output_tokens: 256, concurrency: 1}
  # As in the reference study, each round is a burst of 1, 8 or 32 requests to an idle server.
  throughput: {input_tokens: 512, output_tokens: 128, concurrency: [1, 8, 32]}

objective: {workload: throughput, concurrency: 32, metric: output_tokens_per_s}

protocol: {runs: auto, max_runs: 16, budget_minutes: 240, warmup_rounds: 3, rounds: 5}

report:
  title: Qwen3-8B with AWQ weights
