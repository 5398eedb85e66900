"""Tiny models of transformers, with ropelab in place of their own RoPE."""

import sys
from typing import Any

import pytest
import ropelab
import torch
import transformers

SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,  # large enough for attention to depend on positions
    "bos_token_id": 1,
    "eos_token_id": 2,
}
IMAGE_START, IMAGE, PATCHES = 60, 61, (1, 4, 6)


def qwen3() -> tuple[Any, dict[str, Any]]:
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
    config = transformers.Qwen3Config(
        **SIZES, head_dim=16, max_position_embeddings=64, rope_parameters=yarn | {"rope_theta": 1e3}
    )
    return transformers.Qwen3ForCausalLM(config), {"input_ids": torch.randint(3, 60, (2, 12))}


def gemma3() -> tuple[Any, dict[str, Any]]:
    kinds = {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e4},
    }
    config = transformers.Gemma3TextConfig(
        **SIZES, head_dim=16, sliding_window=6, layer_types=list(kinds), rope_parameters=kinds
    )
    return transformers.Gemma3ForCausalLM(config), {"input_ids": torch.randint(3, 60, (2, 12))}


def qwen2_vl() -> tuple[Any, dict[str, Any]]:
    mrope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    vision = {"depth": 1, "embed_dim": 32, "hidden_size": 64, "num_heads": 2, "patch_size": 2}
    config = transformers.Qwen2VLConfig(
        text_config=SIZES | {"rope_parameters": mrope},
        vision_config=vision,
        image_token_id=IMAGE,
        vision_start_token_id=IMAGE_START,
    )
    ids = torch.tensor([[5, IMAGE_START, *[IMAGE] * 6, 7, 8, 9]])
    return transformers.Qwen2VLForConditionalGeneration(config), {
        "input_ids": ids,
        "mm_token_type_ids": (ids == IMAGE).int(),
        "pixel_values": torch.randn(24, 24),
        "image_grid_thw": torch.tensor([PATCHES]),
    }


def outcome(model: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    model.zero_grad()
    result = model(**inputs, labels=inputs["input_ids"], use_cache=False)
    result.loss.backward()
    return {"logits": result.logits} | {name: p.grad for name, p in model.named_parameters()}


def use_plans(model: Any, patch: pytest.MonkeyPatch) -> Any:
    """The model's rotary module hands on a plan and the positions, in place of cos and sin."""

    def plan_and_positions(x: Any, position_ids: Any, layer_type: str | None = None) -> Any:
        rope = ropelab.Rope.from_config(model.config, layout="bhsd", layer_type=layer_type)
        return rope, position_ids

    text_model = getattr(model.model, "language_model", model.model)
    patch.setattr(text_model.rotary_emb, "forward", plan_and_positions)
    return lambda q, k, rope, ids: rope(q, k, positions=ids)


@pytest.mark.parametrize("way", ["drop_in", "from_config"])
@pytest.mark.parametrize("build", [qwen3, gemma3, qwen2_vl])
def test_logits_and_gradients(
    build: Any, way: str, device: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    # TF32 would magnify the last bits of the gradients that reach Qwen2-VL's convolution.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, inputs = build()
    model, inputs = model.to(device), {name: x.to(device) for name, x in inputs.items()}
    stock, module = outcome(model, inputs), sys.modules[type(model).__module__]
    rotate = ropelab.apply_rotary_pos_emb if way == "drop_in" else use_plans(model, monkeypatch)
    monkeypatch.setattr(module, "apply_rotary_pos_emb", rotate)
    torch.testing.assert_close(outcome(model, inputs), stock, atol=5e-5, rtol=1e-4)

    monkeypatch.setattr(module, "apply_rotary_pos_emb", lambda q, k, *_: (q, k))
    assert not torch.allclose(outcome(model, inputs)["logits"], stock["logits"], atol=1e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dim", [1, 2])
def test_the_drop_in_takes_what_the_original_does(dim: int, dtype: torch.dtype) -> None:
    stock = transformers.models.qwen3.modeling_qwen3.apply_rotary_pos_emb
    compiled = torch.compile(ropelab.apply_rotary_pos_emb, fullgraph=True, backend="eager")
    q, k = (torch.randn(2, heads, 5, 8).transpose(1, dim).to(dtype) for heads in (4, 2))
    cos, sin = torch.randn(2, 1, 5, 8)
    for rotate in (ropelab.apply_rotary_pos_emb, compiled):
        torch.testing.assert_close(rotate(q, k, cos, sin, dim), stock(q, k, cos, sin, dim))
    with pytest.raises(ValueError, match="cos and sin must be"):
        ropelab.apply_rotary_pos_emb(q, k, cos[0], sin[0], dim)
