"""vLLM."""

import re
from typing import TYPE_CHECKING, ClassVar

from enginebench.engines.base import Facts, Launch, Places, at_least, is_true, last_match
from enginebench.engines.gpu import GpuEngine, quantization_family, quantizes_at_load, served_dtype
from enginebench.models.shape import Shape
from enginebench.study.schema import Variant

if TYPE_CHECKING:
    from enginebench.client.endpoint import Endpoint


class Vllm(GpuEngine):
    name = "vllm"
    default_version = "0.27.1"
    base_image = "vllm/vllm-openai:v{version}"
    program = "vllm"
    flags: ClassVar = {
        "dtype": "--dtype",
        "context_length": "--max.model.len",
        "max_batch_size": "--max.num.seqs",
        "max_batched_tokens": "--max.num.batched.tokens",
        "kv_cache_tokens": "--(kv.cache.memory.bytes|num.gpu.blocks.override|block.size)",
        "kv_dtype": "--kv.cache.dtype",
        "quantization": "--quantization|-q",
        "cuda_graphs": "--(no.)?enforce.eager",
        "chunked_prefill": "--(no.)?enable.chunked.prefill",
        "prefix_cache": "--(no.)?enable.prefix.caching",
    }
    metrics: ClassVar = {
        "cache_hit_tokens": "vllm:prefix_cache_hits_total",
        "preemptions": "vllm:num_preemptions_total",
        "queued": "vllm:num_requests_waiting",
        "running": "vllm:num_requests_running",
        "kv_use": "vllm:kv_cache_usage_perc",
    }

    def launch(self, variant: Variant, places: Places, shape: Shape | None) -> Launch:
        settings = variant.settings
        values = {
            "--served-model-name": "model",
            "--host": places.host,
            "--port": places.port,
            "--dtype": served_dtype(variant, shape),
            "--max-model-len": settings.context_length,
            "--max-num-seqs": settings.max_batch_size,
            "--max-num-batched-tokens": settings.max_batched_tokens,
            "--gpu-memory-utilization": settings.gpu_memory_fraction,
            "--tensor-parallel-size": settings.tensor_parallel,
            "--kv-cache-dtype": settings.kv_dtype,
            "--seed": 0,
            "--generation-config": "vllm",  # no sampling defaults from the checkpoint
        }
        if settings.kv_cache_tokens:
            # Counting blocks needs nothing from the model. The size is that version's default.
            block = 64 if at_least(variant.version, "0.35") else 16
            values["--block-size"] = block
            values["--num-gpu-blocks-override"] = -(-settings.kv_cache_tokens // block)
        if quantizes_at_load(variant, shape):
            values["--quantization"] = "fp8"
        switches = {
            "enable-prefix-caching": settings.prefix_cache,
            "enable-chunked-prefill": settings.chunked_prefill,
            "enforce-eager": not settings.cuda_graphs,
            "enable-prompt-tokens-details": True,
        }
        command = ["vllm", "serve", str(places.model)]
        command += [str(word) for pair in values.items() for word in pair]
        command += [f"--{name}" if on else f"--no-{name}" for name, on in switches.items()]
        # Without pinned memory 0.27.1 dies under WSL2. Nothing else reads the variable.
        return Launch(command, {"VLLM_NO_USAGE_STATS": "1", "VLLM_WSL2_ENABLE_PIN_MEMORY": "1"})

    def read_back(self, endpoint: "Endpoint", log: str, packages: dict[str, str]) -> Facts:
        config = last_match(r"LLM engine \(v.*?\) with config: (.*)", log) or ""
        given = last_match(r"non-default args: (.*)", log) or ""
        stated = dict(reversed(re.findall(r"(?:^|, )(\w+)=([\w.-]+)", config)))
        fields = {
            "dtype": ("dtype", lambda text: text.removeprefix("torch.")),
            "context_length": ("max_seq_len", int),
            "tensor_parallel": ("tensor_parallel_size", int),
            "quantization": ("quantization", quantization_family),
            "kv_dtype": ("kv_cache_dtype", quantization_family),
            "cuda_graphs": ("enforce_eager", lambda text: not is_true(text)),
            "prefix_cache": ("enable_prefix_caching", is_true),
            "chunked_prefill": ("enable_chunked_prefill", is_true),
            "speculative": ("speculative_config", lambda text: text != "None"),
        }
        return {
            key: read(stated[name]) for key, (name, read) in fields.items() if name in stated
        } | {
            "version": endpoint.get_json("/version").get("version")
            or last_match(r"LLM engine \(v(.*?)\)", log),
            "kv_cache_tokens": last_match(
                r"GPU KV cache size: ([\d,]+) tokens", log, lambda text: int(text.replace(",", ""))
            ),
            "max_batch_size": last_match(r"'max_num_seqs': (\d+)", given, int),
            "max_batched_tokens": last_match(r"'max_num_batched_tokens': (\d+)", given, int),
        }


ENGINE = Vllm()
