"""Writes a checkpoint as nanotron does, damages it in many ways, and prints what mw-ckpt says."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import files

ROOT = Path("saved")
METADATA = ROOT / "checkpoint_metadata.json"
WHOLE = ROOT / "model/a/model_w.safetensors"


def get_path(rank):
    return ROOT / f"model/a/model_w_pp-rank-0-of-1_tp-rank-{rank}-of-2.safetensors"


def write_shard(rank, begin, values, dtype="I32", version="1.5", shape="(np.int64(4),)"):
    metadata = {
        "version": version,
        "unsharded_shape": shape,
        "local_global_slices_pairs": f"None,None,None#{begin},{begin + len(values)},None",
    }
    data = struct.pack(f"<{len(values)}i", *values)
    files.write(get_path(rank), metadata, {"data": (dtype, [len(values)], data)})


def write_metadata(version="1.5", **manifest):
    custom = {"meshwright": {"version": 1, **manifest}} if manifest else None
    METADATA.write_text(json.dumps({"version": version, "tp": 2, "custom_metas": custom}))


def edit(change):
    get_path(1).write_bytes(change(get_path(1).read_bytes()))


CASES = {
    "intact": lambda: None,
    "agreeing_overlap": lambda: write_shard(1, 1, [1, 2, 3]),
    "conflicting_overlap": lambda: write_shard(1, 1, [7, 2, 3]),
    "gap": lambda: write_shard(1, 3, [3]),
    "missing_shard": lambda: get_path(1).unlink(),
    "missing_tensor": lambda: write_metadata(tensors={"model": ["a.w", "gone"]}),
    "truncated_data": lambda: edit(lambda raw: raw[:-1]),
    "empty_file": lambda: edit(lambda raw: b""),
    "mixed_types": lambda: write_shard(1, 2, [2, 3], dtype="F32"),
    "newer_shard": lambda: write_shard(1, 2, [2, 3], version="1.10"),
    "newer_checkpoint": lambda: write_metadata(version="2.0"),
    "newer_manifest": lambda: METADATA.write_text(
        '{"version": "1.5", "custom_metas": {"meshwright": {"version": 2}}}'
    ),
    "absurd_header": lambda: edit(lambda raw: struct.pack("<Q", 2**62) + raw[8:]),
    "absurd_shape": lambda: write_shard(1, 2, [2, 3], shape=f"({2**62},)"),
    "slice_outside": lambda: write_shard(1, 3, [3, 4]),
    "escaping_name": lambda: write_metadata(tensors={"model": ["../w"]}),
    "unfinished": METADATA.unlink,
    "renamed_shard": lambda: (get_path(1).unlink(), get_path(0).rename(WHOLE)),
    "missing_stage": lambda: [
        path.rename(str(path).replace("0-of-1", "0-of-2")) for path in map(get_path, (0, 1))
    ],
    "missing_comma": lambda: METADATA.write_text('{"version": "1.5"\n"tp": 2}'),
    "key_twice": lambda: METADATA.write_text('{"version": "1.5", "tp": 2, "tp": 4}'),
    "fraction": lambda: METADATA.write_text('{"version": "1.5", "tp": 2.5}'),
}

for name, damage in CASES.items():
    shutil.rmtree(ROOT, ignore_errors=True)
    get_path(0).parent.mkdir(parents=True)
    write_shard(0, 0, [0, 1])
    write_shard(1, 2, [2, 3])
    write_metadata()
    damage()
    run = subprocess.run(["mw-ckpt", "merge", ROOT, "-o", name], capture_output=True, text=True)
    if run.returncode == 0:
        assert files.read(Path(name))[1] == {"a.w": files.make_iota("I32", [4])}
    else:
        assert run.returncode == 1 and not list(Path().glob(f"*{name}*"))
    print(f"{name}:", run.stderr.strip().removeprefix("mw-ckpt: error: ") or "merged")
