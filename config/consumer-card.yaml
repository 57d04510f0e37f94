# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# vLLM, llama.cpp and Ollama on one consumer card of 12 GB or more, with the same 16-bit weights.

name: consumer-card
model: Qwen/Qwen3-1.7B
hardware: auto

settings:
  device: cuda
  context_length: 2048
  max_batch_size: 16
  max_batched_tokens: 2048

variants:
  # The pool is that of the other two: 16 slots of 2,048 tokens.
  vllm: {engine: vllm, dtype: float16, kv_cache_tokens: 32768}
  llama.cpp: {engine: llama.cpp, quantization: f16}
  ollama: {engine: ollama, quantization: f16}

workloads:
  chat:
    input_tokens: 512
    output_tokens: 64
    concurrency: [1, 4, 16]
    steady: true    # each user sends a new request as soon as the last one is answered
    stop: natural   # Ollama cannot be told to ignore the end of an answer

objective: {workload: chat, concurrency: 16, metric: tpot_ms}

protocol: {runs: auto, max_runs: 16, budget_minutes: 120, warmup_rounds: 2, rounds: 5}

report:
  title: Qwen3-1.7B on one card, in vLLM, llama.cpp and Ollama
