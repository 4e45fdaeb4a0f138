"""Small language models with seeded random weights, stored as Hugging Face stores real ones."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS, HEAD_WIDTH = 80, 48, 96, 3, 4, 2, 16

#: Longer than a block and than Gemma's window.
TOKENS = [int(token) for token in np.random.RandomState(1).randint(VOCABULARY, size=28)]

_COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD_WIDTH,
    "rms_norm_eps": 1e-6,
    "eos_token_id": 1,
}
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": {**_COMMON, "model_type": "llama", "rope_theta": 500.0, "tie_word_embeddings": False},
    "gemma": {
        **_COMMON,
        "model_type": "gemma3_text",
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        "sliding_window": 7,
        "query_pre_attn_scalar": 24,
        "rope_theta": 1000.0,
        "rope_local_base_freq": 50.0,
    },
}


def write(folder: Path, family: str) -> Path:
    """The configuration and the weights. `RandomState` gives the same numbers in every version of NumPy."""
    gemma, random = family == "gemma", np.random.RandomState(0)
    queries, keys = HEADS * HEAD_WIDTH, KV_HEADS * HEAD_WIDTH
    layer: dict[str, tuple[int, ...]] = {
        "self_attn.q_proj": (queries, WIDTH),
        "self_attn.k_proj": (keys, WIDTH),
        "self_attn.v_proj": (keys, WIDTH),
        "self_attn.o_proj": (WIDTH, queries),
        "mlp.gate_proj": (HIDDEN, WIDTH),
        "mlp.up_proj": (HIDDEN, WIDTH),
        "mlp.down_proj": (WIDTH, HIDDEN),
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
    }
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (VOCABULARY, WIDTH), "model.norm": (WIDTH,)}
    if gemma:
        layer |= dict.fromkeys(["self_attn.q_norm", "self_attn.k_norm"], (HEAD_WIDTH,))
        layer |= dict.fromkeys(["pre_feedforward_layernorm", "post_feedforward_layernorm"], (WIDTH,))
    else:
        shapes["lm_head"] = (VOCABULARY, WIDTH)
    shapes |= {f"model.layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in layer.items()}

    tensors = {}
    for name, shape in shapes.items():
        mean, deviation = (0, shape[1] ** -0.5) if len(shape) == 2 else (0 if gemma else 1, 0.3)
        tensors[f"{name}.weight"] = random.normal(mean, deviation, shape).astype(ml_dtypes.bfloat16)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIGS[family]))
    return folder
