# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# Which serves the same weights faster on this processor, llama.cpp or Ollama?
# This study needs no GPU, account or token. Every key is described in the manual's study.md.

name: default                                # results go to results/<name>/
model: HuggingFaceTB/SmolLM2-135M-Instruct   # a hub name, a folder or a GGUF file
hardware: auto                               # or a card, such as rtx-3090
runtime: auto                                # docker, process or apptainer

settings:                                    # for every variant; a variant may override them
  quantization: q8_0
  context_length: 512
  max_batch_size: 2
  threads: 1                                 # so that even two cores leave one for the client
  memory_limit_gb: 4

variants:                                    # the first is the baseline
  llama.cpp: {engine: llama.cpp}
  ollama: {engine: ollama}
  # grid: {engine: llama.cpp, matrix: {quantization: [q8_0, q4_k_m]}}
  # best: {engine: llama.cpp, tune: auto}    # needs an objective; see tuned.yaml
  # mine: {engine: custom, command: [my-server, --port, "{port}"]}
  # live: {url: "http://127.0.0.1:8000"}

workloads:                                   # each number of users is measured apart
  short:
    input_tokens: 16
    output_tokens: 24
    concurrency: [1, 2]
    steady: true                             # users who are out of step, in place of bursts
    requests: 2                              # in each round
    stop: natural                            # Ollama cannot be told to ignore the end of an answer

# quality: {count: 30}                       # also compare the answers

protocol:
  runs: 4                                    # fresh server starts per variant, or auto
  warmup_rounds: 0                           # a steady load's ramp already warms the server up
  rounds: 4
  order: balanced                            # A-B-B-A

report:
  title: SmolLM2-135M in Q8_0, llama.cpp against Ollama
  margin_pct: 2                              # a gap proved smaller than this is "equivalent"
