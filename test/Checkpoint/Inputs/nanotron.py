"""FOLDER MODEL LAYERS: writes a small checkpoint of one tp rank, with nanotron's names."""

import json
import sys
from pathlib import Path

import files

root, model, num_layers = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
LAYER = {
    "llama": {"post_attention_layernorm.weight": [4], "mlp.down_proj.weight": [4, 8]},
    "starcoder2": {"ff.c_proj.weight": [4, 8]},
    "mamba": {"mixer.A_log": [8, 2]},
}[model]
SHAPES = {
    "token_position_embeddings.pp_block.token_embedding.weight": [64, 4],
    **{f"decoder.{i}.pp_block.{n}": s for i in range(num_layers) for n, s in LAYER.items()},
    "final_layer_norm.pp_block.weight": [4],
    "lm_head.pp_block.weight": [64, 4],
}

for name, shape in SHAPES.items():
    *modules, leaf = name.split(".")
    folder = root.joinpath("model", *modules)
    folder.mkdir(parents=True)
    metadata, ranks = {}, ""
    if len(shape) == 2:
        rest = "|None,None,None"
        pairs = f"None,None,None{rest}#0,{shape[0]},None{rest}"
        metadata = {"unsharded_shape": str(tuple(shape)), "local_global_slices_pairs": pairs}
        ranks = "_pp-rank-0-of-1_tp-rank-0-of-1"
    tensors = {"data": files.make_iota("F32", shape)}
    files.write(folder / f"model_{leaf}{ranks}.safetensors", metadata, tensors)
(root / "checkpoint_metadata.json").write_text(
    json.dumps({"version": "1.5", "metas": {"data_stages": [{"name": "main"}]}})
)
