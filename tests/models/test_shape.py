import json

import gguf
import numpy as np
import pytest

from enginebench.errors import InputError
from enginebench.models.known import KNOWN_CONFIGS
from enginebench.models.shape import checkpoint_shape, shape_on_disk
from tests.support import write_safetensors

KEYS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")


def config(family, sizes, kv_heads, vocabulary, **more):
    named = {"model_type": family, "num_key_value_heads": kv_heads, "vocab_size": vocabulary}
    return dict(zip(KEYS, sizes, strict=True)) | named | {"torch_dtype": "bfloat16"} | more


MIXTRAL = config(
    "mixtral", (4096, 14336, 32, 32), 8, 32000, num_local_experts=8, num_experts_per_tok=2
)
MOE = {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "head_dim": 128}
PUBLISHED = [
    (KNOWN_CONFIGS["Qwen/Qwen3-8B"], 8_190_735_360),
    (KNOWN_CONFIGS["HuggingFaceTB/SmolLM2-135M-Instruct"], 134_515_008),
    (config("llama", (4096, 14336, 32, 32), 8, 128256), 8_030_261_248),
    (config("mistral", (4096, 14336, 32, 32), 8, 32000), 7_241_732_096),
    (config("qwen2", (896, 4864, 24, 14), 2, 151936, tie_word_embeddings=True), 494_032_768),
    (config("gemma2", (2304, 9216, 26, 8), 4, 256000, head_dim=256), 2_614_341_888),
    (config("phi3", (3072, 8192, 32, 32), 32, 32064), 3_821_079_552),
    (MIXTRAL, 46_702_792_704),
    (config("qwen3_moe", (2048, 6144, 48, 32), 4, 151936, **MOE), 30_532_122_624),
    (config("gpt2", (768, 0, 12, 12), 12, 50257, n_positions=1024), 124_439_808),
]


@pytest.mark.parametrize(("given", "parameters"), PUBLISHED, ids=lambda v: str(v)[:24])
def test_parameter_counts_are_exact(given, parameters):
    assert checkpoint_shape(given, [], "").parameters == parameters


def test_a_mixture_activates_only_some_experts():
    assert checkpoint_shape(MIXTRAL, [], "").active_parameters == 12_879_925_248


def test_headers_count_packed_weights_and_leave_out_scales_and_a_tied_head(tmp_path):
    quantized = {
        "quantization_config": {"quant_method": "awq", "bits": 4},
        "tie_word_embeddings": True,
    }
    (tmp_path / "config.json").write_text(
        json.dumps(config("new", (64, 1, 1, 4), 4, 10, **quantized))
    )
    tensors = {"model.embed_tokens.weight": ([10, 64], 2), "lm_head.weight": ([10, 64], 2)}
    tensors |= {"layers.0.q.qweight": ([64, 8], 4), "layers.0.q.scales": ([1, 64], 2)}
    write_safetensors(tmp_path / "model.safetensors", tensors)
    shape = shape_on_disk(tmp_path)
    assert (shape.parameters, shape.weight_bytes) == (640 + 4096, 1280 + 2048 + 128)


def test_gguf_counts_agree_with_the_library_that_wrote_the_file(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(1)
    writer.add_embedding_length(64)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_token_list(["a", "b"])
    kind = gguf.GGMLQuantizationType.Q8_0
    packed = gguf.quants.quantize(np.ones((64, 64), np.float32), kind)
    writer.add_tensor("blk.0.attn_q.weight", packed, raw_dtype=kind)
    for step in ("header_to_file", "kv_data_to_file", "tensors_to_file"):
        getattr(writer, f"write_{step}")()
    writer.close()
    shape = shape_on_disk(tmp_path / "m.gguf")
    assert (shape.parameters, shape.weight_bytes, shape.quantization) == (
        4096,
        packed.nbytes,
        "q8_0",
    )
    assert shape.kv_bytes_per_token() == 2 * 2 * 16 * 2


def test_an_unknown_architecture_is_not_guessed():
    with pytest.raises(InputError, match="safetensors"):
        checkpoint_shape(config("novel", (64, 64, 2, 4), 4, 10), [], "config.json")
