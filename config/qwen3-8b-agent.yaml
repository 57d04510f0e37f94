# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# Which serves an agent's conversations faster with a warm prefix cache, vLLM or SGLang?
# The conversations are made up: qwen3-8b-agent.jsonl is the recipe that enginebench generates them
# from. To measure your own traffic, name your log under `sessions`.

name: qwen3-8b-agent
model: Qwen/Qwen3-8B
hardware: auto

settings:
  dtype: bfloat16
  context_length: 16384
  max_batch_size: 32
  max_batched_tokens: 8192
  kv_cache_tokens: 22528   # the same pool for both; 8 conversations outgrow it, so eviction counts
  gpu_memory_fraction: 0.9

variants:
  vllm: {engine: vllm, version: 0.35.0}
  sglang: {engine: sglang, version: 0.5.23}

workloads:   # `concurrency` and `requests` count conversations
  agent: {sessions: qwen3-8b-agent.jsonl, concurrency: [4, 8], requests: 16}

objective: {workload: agent, concurrency: 4, metric: ttft_ms}

protocol: {runs: auto, max_runs: 8, budget_minutes: 180, warmup_rounds: 0, rounds: 2}

report:
  title: An agent on Qwen3-8B, in vLLM and SGLang
