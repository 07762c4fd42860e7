"""Reshards a checkpoint from tp=4 to tp=8, beside `cp -r` of the same files.

Both sides end with their files on disk, and read from a warm page cache.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

MAX_RATIO = 1.5
MAX_MEMORY = 256e6


class Weight(NamedTuple):
    name: str
    shape: tuple[int, int]
    split_dim: int
    chunks: tuple[int, ...] = ()


def get_llama_weights() -> list[Weight]:
    """Two layers and the embedding of Llama 3 8B, and a smaller head: 2 GB in bf16."""
    weights = [Weight("embed", (128256, 4096), 0), Weight("head", (9600, 4096), 0)]
    for layer in range(2):
        weights += [
            Weight(f"layers.{layer}.qkv", (6144, 4096), 0, (4096, 1024, 1024)),
            Weight(f"layers.{layer}.o", (4096, 4096), 1),
            Weight(f"layers.{layer}.gate_up", (28672, 4096), 0, (14336, 14336)),
            Weight(f"layers.{layer}.down", (4096, 14336), 1),
        ]
    return weights


MODELS = {
    "Llama 3 8B's first layers": get_llama_weights(),
    "One tensor, split by columns": [Weight("table", (244144, 4096), 1)],
}


def write_whole(path: Path, weights: list[Weight]) -> int:
    import numpy as np
    from ml_dtypes import bfloat16
    from safetensors.numpy import save_file

    block = np.frombuffer(os.urandom(1 << 20), bfloat16)
    tensors = {weight.name: np.resize(block, weight.shape) for weight in weights}
    save_file(tensors, path)
    return sum(tensor.nbytes for tensor in tensors.values())


def format_program(weights: list[Weight]) -> str:
    arguments = []
    for index, (name, (rows, columns), split_dim, chunks) in enumerate(weights):
        dims = '{}, {"tp"}' if split_dim else '{"tp"}, {}'
        fused = f", mw.chunks = {{dim = 0, sizes = {list(chunks)}}}" if chunks else ""
        arguments.append(
            f'%w{index}: tensor<{rows}x{columns}xbf16> {{mw.name = "{name}", '
            f"mw.sharding = #mw.sharding<@mesh, [{dims}]>{fused}}}"
        )
    return f'mw.mesh @mesh = <["tp"=4]>\nfunc.func @main({", ".join(arguments)}) {{ return }}'


def measure(command: list[str], output: Path) -> tuple[float, int]:
    """The seconds and the peak resident bytes of a command, whose output is then removed."""
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{command} failed")
    shutil.rmtree(output)
    subprocess.run(["sync", "--file-system", output.parent], check=True)
    return seconds, usage.ru_maxrss * 1024


def compare(title: str, tool: str, folder: Path, repeat: int) -> bool:
    whole, program, source, output = (folder / name for name in ("all", "mlir", "tp4", "out"))
    # In another process, because a command's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as pool:
        size = pool.submit(write_whole, whole, MODELS[title]).result()
    program.write_text(format_program(MODELS[title]))
    quiet = "--progress=-1"
    subprocess.run([tool, "split", whole, "--program", program, "-o", source, quiet], check=True)
    whole.unlink()

    script = 'cp -r --reflink=never "$0" "$1" && find "$1" -exec sync {} +'
    copy = ["sh", "-c", script, str(source), str(output)]
    reshard = [tool, "reshard", str(source), "-o", str(output), "--tp=8", quiet]
    rounds = [(measure(copy, output), measure(reshard, output)) for _ in range(repeat)]
    copy_time = statistics.median(peer[0] for peer, _ in rounds)
    own_time = statistics.median(own[0] for _, own in rounds)
    memory = max(own[1] for _, own in rounds)
    print(
        f"| {title} | {size / 1e9:.2f} | {copy_time:.2f} | {own_time:.2f} "
        f"| {own_time / copy_time:.2f} | {memory / 1e6:.0f} |",
        flush=True,
    )
    return own_time <= MAX_RATIO * copy_time and memory < MAX_MEMORY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mw-ckpt", default=str(Path(__file__).parents[1] / "build/bin/mw-ckpt"))
    parser.add_argument("--folder", help="on the disk to measure, with 4 GB free")
    parser.add_argument("--repeat", type=int, default=5)
    arguments = parser.parse_args()

    print("| Checkpoint | GB | `cp -r`, s | `reshard`, s | Ratio | Peak MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    verdicts = []
    for title in MODELS:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            verdicts.append(compare(title, arguments.mw_ckpt, Path(folder), arguments.repeat))
    if not all(verdicts):
        sys.exit(f"the limits are {MAX_RATIO} times the copy's time, and {MAX_MEMORY / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
