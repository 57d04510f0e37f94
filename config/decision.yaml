# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# How many machines like this one serve 50 requests a second, with which engine, and at what cost?
# The requests are tiny and the trials short, so that the study takes minutes on a small processor.

name: decision
model: HuggingFaceTB/SmolLM2-135M-Instruct

settings:
  quantization: q8_0
  context_length: 512
  max_batch_size: 4
  threads: 1                # so that even two cores leave one for the client
  memory_limit_gb: 4

variants:                   # the prices are examples, for one machine
  llama.cpp: {engine: llama.cpp, price_per_hour: 0.10}
  ollama: {engine: ollama, price_per_hour: 0.10}

workloads:
  short:
    input_tokens: 8
    output_tokens: 4
    stop: natural           # Ollama cannot be told to ignore the end of an answer
    slo: {ttft_ms: 600}     # 90% of requests must get their first token this soon
    # trial_requests makes the capacity a rough one. Remove it before you buy machines.
    search: {over: rate, min: 1, max: 64, precision_pct: 10, trial_requests: 40}

demand: {workload: short, rate: 50}   # changing this or a price measures nothing again

protocol: {runs: 4}

report:
  title: SmolLM2-135M for 50 requests a second, on llama.cpp or Ollama
