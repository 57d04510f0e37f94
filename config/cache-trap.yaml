# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# This study is meant to fail. It sends one prompt again and again to a server whose prompt cache
# is on, as many benchmarks do by accident. The cache check fails, and no winner is named.

name: cache-trap
model: HuggingFaceTB/SmolLM2-135M-Instruct

settings: {quantization: q8_0, context_length: 512, max_batch_size: 1, memory_limit_gb: 4}

variants:
  cache-off: {engine: llama.cpp, prefix_cache: false}
  cache-on: {engine: llama.cpp, prefix_cache: true}

workloads:
  same-prompt: {input_tokens: 256, output_tokens: 8, repeat_prompt: true}

protocol: {runs: 2, warmup_rounds: 1, rounds: 3}

report:
  title: The prefix cache trap
