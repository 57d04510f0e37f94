# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# llama.cpp against Ollama on this processor, each with the best settings that a search finds.

name: tuned
model: HuggingFaceTB/SmolLM2-135M-Instruct

settings: {quantization: q8_0, context_length: 512, memory_limit_gb: 4}

variants:                 # `auto` tries threads, max_batch_size and flash_attention
  llama.cpp: {engine: llama.cpp, tune: auto}
  ollama: {engine: ollama, tune: auto}

workloads:
  chat:
    input_tokens: 16
    output_tokens: 24
    concurrency: 4
    steady: true
    requests: 4
    stop: natural         # Ollama cannot be told to ignore the end of an answer
    slo: {ttft_ms: 2000}  # a setting that misses this is picked only if all do

objective: {workload: chat, concurrency: 4, metric: output_tokens_per_s}

protocol: {runs: auto, max_runs: 10, tune_trials: 24, warmup_rounds: 0, rounds: 3}

report:
  title: SmolLM2-135M in Q8_0, llama.cpp and Ollama at their best
