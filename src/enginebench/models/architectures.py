"""Reads a Hugging Face config.json, and derives the tensors of the families it knows."""

from collections.abc import Iterator
from typing import Any

from enginebench.models.tensors import Tensor

_FAMILIES = ("llama", "mistral", "mixtral", "phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")
_FAMILIES_TIED_BY_DEFAULT = ("gemma", "gemma2", "gemma3_text", "gpt2")


class UnknownArchitecture(Exception):
    pass


class Config:
    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw | raw.get("text_config", {})
        self.family: str = self.raw.get("model_type", "")
        self.hidden = self.need("hidden_size", "n_embd", "d_model")
        self.layers = self.need("num_hidden_layers", "n_layer", "n_layers")
        self.heads = self.need("num_attention_heads", "n_head", "n_heads")
        self.kv_heads = self.get("num_key_value_heads") or self.heads
        self.head_dim = self.get("head_dim") or self.hidden // self.heads
        self.experts = self.get("num_experts", "num_local_experts", "n_routed_experts")
        self.active_experts = self.get("num_experts_per_tok", "experts_per_token") or 1
        self.max_context = self.get("max_position_embeddings", "n_positions") or None
        self.tied = self.raw.get("tie_word_embeddings", self.family in _FAMILIES_TIED_BY_DEFAULT)
        self.dtype: str = self.raw.get("dtype") or self.raw.get("torch_dtype") or "float32"
        self.quantized: dict[str, Any] = self.raw.get("quantization_config") or {}
        self.quantization: str | None = self.quantized.get("quant_method")

    def get(self, *keys: str) -> int:
        return next((int(self.raw[key]) for key in keys if self.raw.get(key)), 0)

    def need(self, *keys: str) -> int:
        if (value := self.get(*keys)) <= 0:
            raise UnknownArchitecture(f"it has no {keys[0]}. Is it a language model's config?")
        return value

    @property
    def bits(self) -> int | None:
        """Bits per quantised weight."""
        if not self.quantization:
            return None
        groups = self.quantized.get("config_groups", {}).values()
        stated = [self.quantized.get("bits"), *(group["weights"]["num_bits"] for group in groups)]
        is_4_bit = "4" in self.quantization or self.quantized.get("load_in_4bit")
        return next(filter(None, stated), 4 if is_4_bit else 8)

    @property
    def kv_values_per_layer(self) -> int:
        if latent := self.get("kv_lora_rank"):
            return latent + self.get("qk_rope_head_dim")
        return 2 * self.kv_heads * self.head_dim

    @property
    def full_attention_layers(self) -> int:
        """Windowed and recurrent layers do less attention work; a floor may leave it out."""
        if kinds := self.raw.get("layer_types"):
            return sum(kind in ("full_attention", "attention") for kind in kinds)
        window = self.get("sliding_window") if self.raw.get("use_sliding_window", True) else 0
        return 0 if 0 < window < (self.max_context or 10**9) else self.layers


def tensors_of(model: Config) -> list[Tensor]:
    """The checkpoint's tensors, summed over layers and experts."""
    if model.family not in _FAMILIES + _FAMILIES_TIED_BY_DEFAULT:
        raise UnknownArchitecture(
            f'the parameters of a "{model.family}" model cannot be counted from its config alone. '
            "Name a folder that also holds its safetensors files."
        )
    width = 4 if model.dtype == "float32" else 2
    bits = float(model.bits or 8 * width)
    if (group := model.quantized.get("group_size", 0)) and group > 0:
        bits += (16 + bits) / group  # a scale and a zero point per group
    counts = _gpt2(model) if model.family == "gpt2" else _llama_like(model)
    return [
        Tensor(name, count, round(count * bits / 8) if name.endswith("linear") else count * width)
        for name, count in counts
    ]


def _gpt2(model: Config) -> Iterator[tuple[str, int]]:
    hidden, inner = model.hidden, model.get("n_inner") or 4 * model.hidden
    yield "wte.weight", model.need("vocab_size") * hidden
    yield "wpe.weight", model.need("n_positions") * hidden
    yield "layers.linear", model.layers * (4 * hidden * hidden + 2 * hidden * inner)
    yield "layers.vectors", model.layers * (9 * hidden + inner) + 2 * hidden


def _llama_like(model: Config) -> Iterator[tuple[str, int]]:
    hidden, layers, family = model.hidden, model.layers, model.family
    query, key = model.heads * model.head_dim, model.kv_heads * model.head_dim
    yield "embed_tokens.weight", model.need("vocab_size") * hidden
    yield "lm_head.weight", model.need("vocab_size") * hidden
    yield "attention.linear", layers * hidden * 2 * (query + key)
    norms = 4 if family in ("gemma2", "gemma3_text") else 2
    yield "norms", (layers * norms + 1) * hidden
    if family in ("qwen3", "qwen3_moe", "gemma3_text"):
        yield "attention.norms", layers * 2 * model.head_dim
    if family in ("qwen2", "qwen2_moe"):
        yield "attention.biases", layers * (query + 2 * key)
    elif model.raw.get("attention_bias"):
        yield "attention.biases", layers * (query + 2 * key + hidden)

    step, dense_only = model.get("decoder_sparse_step") or 1, model.raw.get("mlp_only_layers") or []
    sparse = sum((i + 1) % step == 0 and i not in dense_only for i in range(layers))
    sparse = sparse if model.experts else 0
    if dense := layers - sparse:
        inner = model.need("intermediate_size")
        yield "mlp.linear", dense * 3 * hidden * inner
        if model.raw.get("mlp_bias"):
            yield "mlp.biases", dense * (2 * inner + hidden)
    if sparse:
        inner = model.need("moe_intermediate_size", "intermediate_size")
        yield "mlp.experts.linear", sparse * model.experts * 3 * hidden * inner
        yield "mlp.router", sparse * model.experts * hidden
        if shared := model.get("shared_expert_intermediate_size"):
            yield "mlp.shared.linear", sparse * 3 * hidden * shared
            yield "mlp.shared.gate", sparse * hidden
