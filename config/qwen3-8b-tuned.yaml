# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# vLLM against SGLang, each with the best settings that a search finds. See `-n` for the hours.

name: qwen3-8b-tuned
model: Qwen/Qwen3-8B
hardware: auto

settings: {dtype: bfloat16, context_length: 4096}

variants:
  vllm:
    engine: vllm
    tune: &space
      max_batch_size: [16, 32, 64]
      max_batched_tokens: [1024, 4096]
      gpu_memory_fraction: [0.85, 0.9]
      kv_dtype: [auto, fp8]   # an 8-bit cache can change the answers, hence `quality` below
  sglang: {engine: sglang, tune: *space}

workloads:
  chat:
    input_tokens: 512
    output_tokens: 128
    concurrency: 32
    steady: true   # each of the 32 users sends a new request as soon as the last one is answered
    slo: {ttft_ms: 5000, tpot_ms: 60}

objective: {workload: chat, concurrency: 32, metric: output_tokens_per_s}

quality: {body: {chat_template_kwargs: {enable_thinking: false}}}

protocol: {runs: auto, max_runs: 12, budget_minutes: 180, warmup_rounds: 1, rounds: 3}

report:
  title: Qwen3-8B, vLLM and SGLang at their best
