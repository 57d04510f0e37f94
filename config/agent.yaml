# yaml-language-server: $schema=../workflow/schemas/study.schema.json
#
# How much does llama.cpp's prefix cache speed up an agent's conversations on this processor?
# The conversations are made up: agent.jsonl is the recipe that enginebench generates them from.
# To measure your own traffic, name your log under `sessions`.

name: agent
model: HuggingFaceTB/SmolLM2-135M-Instruct

settings: {quantization: q8_0, context_length: 2048, max_batch_size: 1, threads: 1, memory_limit_gb: 4}

variants:
  cache-off:
    engine: llama.cpp
    prefix_cache: false
    # SmolLM2's own chat template leaves tools and tool calls out of the prompt. This one shows them.
    args: &template
      - --chat-template
      - >-
        {%- for message in messages -%}
        {{- "<|im_start|>" + message.role + "\n" + (message.content or "") -}}
        {%- if loop.first and tools -%} {{- "\nTools: " + tools | tojson -}} {%- endif -%}
        {%- for call in message.tool_calls or [] -%} {{- call.function | tojson -}} {%- endfor -%}
        {{- "<|im_end|>\n" -}}
        {%- endfor -%}
        {%- if add_generation_prompt -%} {{- "<|im_start|>assistant\n" -}} {%- endif -%}
  cache-on: {engine: llama.cpp, prefix_cache: true, args: *template}

workloads:
  agent: {sessions: agent.jsonl, concurrency: 1, requests: 1}   # one conversation in each round

objective: {workload: agent, concurrency: 1, metric: ttft_ms}

protocol: {runs: 3, warmup_rounds: 0, rounds: 2}

report:
  title: An agent on SmolLM2-135M, with and without the prefix cache
