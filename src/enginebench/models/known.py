"""Models whose shape is known without a network: those that the shipped studies use."""

from typing import Any

_QWEN3_8B: dict[str, Any] = {
    "model_type": "qwen3",
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}

KNOWN_CONFIGS: dict[str, dict[str, Any]] = {
    "Qwen/Qwen3-8B": _QWEN3_8B,
    "Qwen/Qwen3-8B-FP8": _QWEN3_8B | {"quantization_config": {"quant_method": "fp8"}},
    "Qwen/Qwen3-8B-AWQ": _QWEN3_8B
    | {
        "torch_dtype": "float16",
        "quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128},
    },
    "HuggingFaceTB/SmolLM2-135M-Instruct": {
        "model_type": "llama",
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 30,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49152,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
    },
}


def known_config(name: str) -> dict[str, Any] | None:
    """By hub name, with or without the owner, in any letter case."""
    for known, config in KNOWN_CONFIGS.items():
        if name.lower() in (known.lower(), known.lower().split("/")[1]):
            return config
    return None
