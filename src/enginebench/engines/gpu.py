"""What vLLM, TensorRT-LLM and SGLang have in common."""

from typing import ClassVar

from enginebench.engines.base import Engine, Facts, Refusals
from enginebench.errors import suggest
from enginebench.models.shape import Shape
from enginebench.study.schema import Variant

_QUANTIZATIONS = ("none", "fp8", "awq", "gptq")
_KV_DTYPES = ("auto", "fp8")


class GpuEngine(Engine):
    needs_gpu = True
    startup_guess_s = 100
    to_prove: ClassVar[tuple[str, ...]] = ("version", "dtype", "kv_cache_tokens", "prefix_cache")
    defaults: ClassVar[Facts] = {
        "context_length": 8192,
        "max_batch_size": 64,
        "max_batched_tokens": 8192,
        "kv_cache_tokens": None,
        "gpu_memory_fraction": 0.85,
        "dtype": "auto",
        "kv_dtype": "auto",
        "quantization": None,
        "tensor_parallel": 1,
        "gpus": None,
        "cuda_graphs": True,
        "chunked_prefill": True,
        "prefix_cache": False,
        "lock_clocks_mhz": None,
    }

    def with_defaults(self, settings: Facts) -> Facts:
        count = settings.get("tensor_parallel") or len(settings.get("gpus") or [0])
        return self.defaults | {"tensor_parallel": count, "gpus": list(range(count))} | settings

    def refusals(self, variant: Variant) -> Refusals:
        yield from super().refusals(variant)
        settings = variant.settings.given()
        for key, choices in (("quantization", _QUANTIZATIONS), ("kv_dtype", _KV_DTYPES)):
            if (value := settings.get(key)) and value not in choices:
                yield key, f'{self.name} does not take "{value}". {suggest(value, choices)}'
        if len(set(settings["gpus"])) != settings["tensor_parallel"]:
            yield "gpus", f"list {settings['tensor_parallel']} GPUs, as tensor_parallel says."
        context, step = settings["context_length"], settings["max_batched_tokens"]
        if not settings["chunked_prefill"] and step < context:
            yield "max_batched_tokens", f"without chunked prefill it must be {context} or more."
        if step < settings["max_batch_size"]:
            yield "max_batched_tokens", "it must be at least max_batch_size."
        if settings.get("kv_cache_tokens", context) < context:
            yield "kv_cache_tokens", f"it must hold one full context: {context} or more."

    def model_refusals(self, variant: Variant, shape: Shape | None) -> Refusals:
        if str(variant.model).endswith(".gguf"):
            yield "model", f"{self.name} is given safetensors checkpoints, not GGUF files."
        if shape is None:
            return
        asked, stored = variant.settings.quantization, shape.quantization
        if asked and stored and asked != stored:
            yield "quantization", f"the checkpoint is {stored}. Remove this key, or change `model`."
        elif asked in ("awq", "gptq") and not stored:
            yield "quantization", f"{asked} needs a checkpoint made with it. Name one in `model`."
        if shape.max_context and (variant.settings.context_length or 0) > shape.max_context:
            yield "context_length", f"the model's own limit is {shape.max_context}. Lower it."

    def least_capability(self, variant: Variant, shape: Shape | None) -> tuple[float, str]:
        return (8.0, "bfloat16") if served_dtype(variant, shape) == "bfloat16" else (7.5, "float16")


def served_dtype(variant: Variant, shape: Shape | None) -> str:
    """Engines differ in what `auto` means, so it is settled here where the checkpoint is known."""
    if variant.settings.dtype != "auto" or shape is None:
        return str(variant.settings.dtype)
    return "float16" if shape.dtype == "float16" else "bfloat16"


def quantizes_at_load(variant: Variant, shape: Shape | None) -> bool:
    return variant.settings.quantization == "fp8" and not (shape and shape.quantization)


def quantization_family(name: str) -> str:
    """Engines name the kernel too: `awq_marlin`, `fp8_per_tensor`."""
    return next((known for known in _QUANTIZATIONS if known in name.lower()), name)
