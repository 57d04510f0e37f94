"""llama.cpp's server: conda-forge's CPU build."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from enginebench.engines.base import Engine, Facts, Launch, Places, Refusals, last_match
from enginebench.errors import suggest
from enginebench.hardware.cpu import physical_cores
from enginebench.models.shape import Shape
from enginebench.study.schema import Variant

if TYPE_CHECKING:
    from enginebench.client.endpoint import Endpoint

_FILE_TYPES = (
    *("f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q5_k_s", "q5_1", "q5_0"),
    *("q4_k_m", "q4_k_s", "q4_1", "q4_0", "q3_k_l", "q3_k_m", "q3_k_s", "q2_k"),
)
_UNQUANTISED = ("f16", "bf16", "f32")
_KV_TYPES = ("f16", "bf16", "f32", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0")
_CONTEXT_STEP = 256
_CONVERTER = 1  # Raise this when a change to models/convert.py changes its output.


def _is_gguf(variant: Variant) -> bool:
    return str(variant.model).endswith(".gguf")


class LlamaCpp(Engine):
    name = "llama.cpp"
    default_version = "9222"
    base_image = "python:3.12-slim-bookworm"
    compile_guess_s = 6
    to_prove = ("version", "quantization", "kv_cache_tokens", "prefix_cache")
    defaults: ClassVar[Facts] = {
        "context_length": 2048,
        "max_batch_size": 8,
        "max_batched_tokens": 2048,
        "kv_dtype": "f16",
        "quantization": None,
        "prefix_cache": False,
        "threads": None,
    }
    flags: ClassVar = {
        "context_length": "-c|--ctx-size|-np|--parallel|-kvu|--kv-unified",
        "max_batch_size": "-np|--parallel",
        "kv_dtype": "-ctk|--cache-type-k",
        "prefix_cache": "--(no-)?cache-prompt|-cram|--cache-ram",
        "threads": "-t|--threads",
    }
    metrics: ClassVar = {
        "queued": "llamacpp:requests_deferred",
        "running": "llamacpp:requests_processing",
    }

    def with_defaults(self, settings: Facts) -> Facts:
        same = {"none": "f16", "fp16": "f16", "auto": "f16"}
        types = {key: settings.get(key) for key in ("quantization", "kv_dtype")}
        return self.defaults | settings | {k: same[v] for k, v in types.items() if v in same}

    def refusals(self, variant: Variant) -> Refusals:
        yield from super().refusals(variant)
        choices = {"quantization": _FILE_TYPES, "kv_dtype": _KV_TYPES}
        for key, known in choices.items():
            if (value := getattr(variant.settings, key)) and value not in known:
                yield key, f'"{value}" is not a type of llama.cpp. {suggest(value, known)}'

    def model_refusals(self, variant: Variant, shape: Shape | None) -> Refusals:
        from enginebench.models.convert import refusal
        from enginebench.models.library import ModelSource

        if not _is_gguf(variant):
            config = ModelSource(str(variant.model), variant.revision).config()
            if config and (reason := refusal(config)):
                yield "model", reason
        elif shape and variant.settings.quantization and shape.quantization not in _UNQUANTISED:
            yield "quantization", f"the file is already {shape.quantization}. Remove this key."

    def compile_inputs(self, variant: Variant) -> Facts | None:
        if _is_gguf(variant) and not variant.settings.quantization:
            return None
        return {"type": variant.settings.quantization or "f16", "converter": _CONVERTER}

    def compile(self, variant: Variant, places: Places, run: Callable[[Launch], None]) -> None:
        from enginebench.models.convert import to_gguf

        assert places.model and places.compiled
        source, target = places.model, places.compiled / "model.gguf"
        file_type = variant.settings.quantization or "f16"
        if not _is_gguf(variant):
            source = target if file_type == "f16" else places.scratch / "f16.gguf"
            to_gguf(places.model, source)
        if source != target:
            run(Launch(["llama-quantize", str(source), str(target), file_type.upper()]))

    def launch(self, variant: Variant, places: Places, shape: Shape | None) -> Launch:
        settings = variant.settings.given()
        values = {
            "--model": places.compiled / "model.gguf" if places.compiled else places.model,
            "--alias": "model",
            "--host": places.host,
            "--port": places.port,
            "--ctx-size": _slot_context(variant) * settings["max_batch_size"],
            "--parallel": settings["max_batch_size"],
            "--batch-size": settings["max_batched_tokens"],
            "--threads": settings.get("threads")
            or len(settings.get("cpus", ()))
            or physical_cores(),
            "--cache-type-k": settings["kv_dtype"],
            "--cache-type-v": settings["kv_dtype"],
            "--cache-ram": 1024 if settings["prefix_cache"] else 0,
            "--seed": 0,
            "--log-verbosity": 4,  # the level that names the file type
        }
        command = ["llama-server", *(str(word) for pair in values.items() for word in pair)]
        cache = "--cache-prompt" if settings["prefix_cache"] else "--no-cache-prompt"
        return Launch([*command, cache, "--metrics"])

    def expected(self, variant: Variant) -> Facts:
        facts = super().expected(variant)
        if "context_length" in facts and not variant.url:
            facts["context_length"] = _slot_context(variant)
        return facts if _is_gguf(variant) or variant.url else {"quantization": "f16"} | facts

    def read_back(self, endpoint: "Endpoint", log: str, packages: dict[str, str]) -> Facts:
        props = endpoint.get_json("/props")
        return {
            # conda-forge's build calls itself build 1, so its package gives the version.
            "version": packages.get("llama.cpp") or _build_number(props),
            "quantization": last_match(r"file type +=\s(.+)", log, _file_type),
            "context_length": last_match(r"n_ctx_seq += (\d+)", log, int),
            "kv_cache_tokens": last_match(r"llama_context: n_ctx += (\d+)", log, int),
            "max_batch_size": props.get("total_slots"),
            "kv_dtype": last_match(r", K \((\w+)\):", log),
            "threads": last_match(r"system_info: n_threads = (\d+)", log, int),
            "prefix_cache": last_match(r"prompt cache is (\w+)", log, "enabled".__eq__),
        }


def _slot_context(variant: Variant) -> int:
    return -(-(variant.settings.context_length or 1) // _CONTEXT_STEP) * _CONTEXT_STEP


def _build_number(props: Facts) -> str | None:
    return last_match(r"^b(\d{2,})", str(props.get("build_info")))


def _file_type(text: str) -> str:
    """`Q4_K - Medium` is q4_k_m; `Q2_K - Medium` is the only q2_k."""
    name, _, size = text.strip().lower().partition(" - ")
    return f"{name}_{size[0]}" if size and name != "q2_k" else name


ENGINE = LlamaCpp()
