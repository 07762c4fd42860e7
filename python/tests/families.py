"""Tiny models of `transformers` and `timm` as they come, each with a batch and a loss."""

import functools
import sys
from unittest import mock

import torch
import transformers

BATCH, LENGTH, VOCABULARY = 4, 6, 37
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LAYER = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
ENCODER = LAYER | {"num_attention_heads": 4}
DECODER = ENCODER | TOKENS | {"num_key_value_heads": 2, "head_dim": 4, "use_cache": False}
IMAGES = {"image_size": 8, "patch_size": 4}
DEEPSEEK = (
    ENCODER
    | TOKENS
    | {
        "first_k_dense_replace": 0,
        "kv_lora_rank": 8,
        "moe_intermediate_size": 8,
        "n_routed_experts": 8,
        "num_experts_per_tok": 3,
        "num_key_value_heads": 4,
        "q_lora_rank": 8,
        "qk_nope_head_dim": 4,
        "qk_rope_head_dim": 4,
        "v_head_dim": 4,
    }
)
TRANSLATOR = (
    TOKENS
    | {"d_model": 16, "decoder_start_token_id": 1}
    | {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 24}.items()
    }
)


def make_text(padded=False):
    ids = torch.randint(4, VOCABULARY, (BATCH, LENGTH))
    if not padded:
        return {"input_ids": ids, "labels": ids}
    mask = torch.arange(LENGTH) < torch.tensor([[6], [3], [5], [2]])
    return {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}


def make_padded_text():
    return make_text(padded=True)


def make_images(size=8):
    return {"pixel_values": torch.randn(BATCH, 3, size, size), "labels": torch.arange(BATCH) % 2}


def make_speech():
    return {"input_features": torch.randn(BATCH, 8, 12), "labels": make_text()["labels"]}


def make_captions():
    """Token 3 stands for a patch of the image."""
    text = make_text()
    text["input_ids"] = text["labels"].index_fill(1, torch.arange(4), 3)
    return text | {"pixel_values": make_images()["pixel_values"]}


def make_patches():
    """Token 4 comes before an image, and token 3 stands for its four patches."""
    ids = make_text()["labels"].clamp(min=6)
    ids[:, :2] = torch.tensor([4, 3])
    return {
        "input_ids": ids,
        "labels": ids,
        "mm_token_type_ids": (ids == 3).int(),
        "pixel_values": torch.randn(BATCH * 4, 3 * 2 * 4 * 4),
        "image_grid_thw": torch.tensor([[1, 2, 2]] * BATCH),
    }


def make_sound():
    return {"input_values": torch.randn(BATCH, 200), "labels": make_text()["labels"][:, :3]}


def make_pairs():
    return make_images() | make_text() | {"labels": None, "return_loss": True}


def from_transformers(name, make_batch=make_text, **settings):
    def make():
        kind = getattr(transformers, name)
        return kind(kind.config_class(**settings)).eval(), make_batch()

    return make


def make_lora():
    import peft

    model, batch = FAMILIES["llama"]()
    config = peft.LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    return peft.get_peft_model(model, config).eval(), batch


@functools.cache
def import_timm():
    """It imports torchvision, which its models do not use, and which needs a CUDA build."""
    parts = ["", ".datasets", ".models.feature_extraction", ".ops.misc", ".transforms"]
    stand_in = mock.MagicMock(FrozenBatchNorm2d=type("FrozenBatchNorm2d", (), {}))
    stand_in.transforms = stand_in.functional = stand_in
    stand_ins = {f"torchvision{part}": stand_in for part in [*parts, ".transforms.functional"]}
    sys.modules.update(stand_ins)
    try:
        import timm
    finally:
        for name in stand_ins:
            del sys.modules[name]
    return timm


def from_timm(name, size=16, **settings):
    def make():
        model = import_timm().create_model(name, num_classes=5, **settings)
        return model, {"x": make_images(size)["pixel_values"]}

    return make


def get_loss(output):
    return output.logsumexp(1).mean() if torch.is_tensor(output) else output.loss


FAMILIES = {
    "bart": from_transformers("BartForConditionalGeneration", make_padded_text, **TRANSLATOR),
    "bert": from_transformers("BertForMaskedLM", make_padded_text, **ENCODER, **TOKENS),
    "bloom": from_transformers("BloomForCausalLM", hidden_size=16, n_layer=1, n_head=4, **TOKENS),
    "clip": from_transformers(
        "CLIPModel",
        make_pairs,
        text_config=ENCODER | TOKENS,
        vision_config=ENCODER | IMAGES,
        projection_dim=8,
    ),
    "deberta_v2": from_transformers(
        "DebertaV2ForMaskedLM",
        make_padded_text,
        relative_attention=True,
        pos_att_type=["p2c", "c2p"],
        position_buckets=4,
        **ENCODER,
        **TOKENS,
    ),
    "deepseek_v2": from_transformers("DeepseekV2ForCausalLM", **DEEPSEEK),
    "deepseek_v3": from_transformers("DeepseekV3ForCausalLM", n_group=2, topk_group=1, **DEEPSEEK),
    "gemma2": from_transformers("Gemma2ForCausalLM", sliding_window=3, **DECODER),
    "gpt2": from_transformers("GPT2LMHeadModel", n_embd=16, n_layer=1, n_head=4, **TOKENS),
    "gpt_neox": from_transformers("GPTNeoXForCausalLM", rotary_pct=0.5, **ENCODER, **TOKENS),
    "gpt_oss": from_transformers(
        "GptOssForCausalLM", num_local_experts=4, num_experts_per_tok=2, **DECODER
    ),
    "llama": from_transformers("LlamaForCausalLM", make_padded_text, **DECODER),
    "llama4": from_transformers(
        "Llama4ForCausalLM", num_local_experts=4, intermediate_size_mlp=24, **DECODER
    ),
    "llava": from_transformers(
        "LlavaForConditionalGeneration",
        make_captions,
        text_config=DECODER | {"model_type": "llama"},
        vision_config=ENCODER | IMAGES | {"model_type": "clip_vision_model"},
        image_token_index=3,
        vision_feature_layer=-1,
    ),
    "longformer": from_transformers(
        "LongformerForMaskedLM", make_padded_text, attention_window=6, **ENCODER, **TOKENS
    ),
    "lora": make_lora,
    "mamba": from_transformers(
        "MambaForCausalLM", hidden_size=16, state_size=4, num_hidden_layers=1, **TOKENS
    ),
    "mixtral": from_transformers(
        "MixtralForCausalLM", num_local_experts=4, output_router_logits=True, **DECODER
    ),
    "phi3": from_transformers("Phi3ForCausalLM", **DECODER),
    "qwen2_vl": from_transformers(
        "Qwen2VLForConditionalGeneration",
        make_patches,
        text_config=DECODER | {"rope_parameters": {"rope_theta": 1e4, "mrope_section": [1, 1, 0]}},
        vision_config={
            "depth": 1,
            "embed_dim": 16,
            "hidden_size": 16,
            "num_heads": 2,
            "patch_size": 4,
        },
        image_token_id=3,
        vision_start_token_id=4,
    ),
    "qwen3_moe": from_transformers(
        "Qwen3MoeForCausalLM",
        num_experts=6,
        num_experts_per_tok=2,
        moe_intermediate_size=8,
        **DECODER,
    ),
    "swin": from_transformers(
        "SwinForImageClassification",
        functools.partial(make_images, 16),
        image_size=16,
        patch_size=2,
        embed_dim=8,
        depths=[2, 1],
        num_heads=[2, 4],
        window_size=4,
    ),
    "t5": from_transformers(
        "T5ForConditionalGeneration",
        make_padded_text,
        d_model=16,
        d_kv=4,
        d_ff=24,
        num_layers=1,
        num_heads=4,
        decoder_start_token_id=0,
        **TOKENS,
    ),
    "vit": from_transformers("ViTForImageClassification", make_images, **ENCODER, **IMAGES),
    "wav2vec2": from_transformers(
        "Wav2Vec2ForCTC",
        make_sound,
        conv_dim=(8, 8),
        conv_kernel=(10, 3),
        conv_stride=(5, 2),
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        **ENCODER,
        **TOKENS,
    ),
    "whisper": from_transformers(
        "WhisperForConditionalGeneration",
        make_speech,
        num_mel_bins=8,
        max_source_positions=6,
        **TRANSLATOR,
    ),
    "timm_convnext": from_timm(
        "convnext_atto", 32, depths=(1,) * 4, dims=(8,) * 4, ls_init_value=1
    ),
    "timm_efficientnet": from_timm("test_efficientnet", 64),
    "timm_nfnet": from_timm("test_nfnet", 32),
    "timm_resnet": from_timm("test_resnet", 64),
}
