# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# Is an 8-bit model faster than a 16-bit one on this processor?
# This study needs no GPU, account or token. Every key is described in the manual's study.md.

name: default                                # results go to results/<name>/
model: HuggingFaceTB/SmolLM2-135M-Instruct   # a hub name, a folder or a GGUF file
hardware: auto                               # or a card, such as rtx-3090
runtime: auto                                # docker, process or apptainer

settings:                                    # for every variant; a variant may override them
  context_length: 512
  max_batch_size: 4
  memory_limit_gb: 4

variants:                                    # the first is the baseline
  f16: {engine: llama.cpp, version: 9222, settings: {quantization: f16}}
  q8_0: {engine: llama.cpp, version: 9222, settings: {quantization: q8_0}}
  # mine: {engine: custom, command: [my-server, --port, "{port}"]}
  # live: {url: "http://127.0.0.1:8000"}

workloads:                                   # each concurrency is one cell
  chat: {input_tokens: 32, output_tokens: 8, concurrency: [1, 4]}

protocol:
  runs: 4                                    # fresh server starts per variant
  warmup_rounds: 1
  rounds: 3
  order: balanced                            # A-B-B-A

report:
  title: SmolLM2-135M on llama.cpp, F16 against Q8_0
  margin_pct: 2                              # a gap proved smaller than this is "equivalent"
