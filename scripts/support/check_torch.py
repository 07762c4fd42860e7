"""Trains a small transformer through `parallelize` on 1, 2 and 4 ranks, beside one device.

Several ranks also train it as a pipeline.
Ranks share GPUs if there are too few. The status is 77 if this machine cannot run the check.
"""

import argparse
import copy
import os
import sys
import tempfile
from typing import Any

try:
    import torch
    import torch.distributed as dist
    from torch import Tensor, nn

    import meshwright.torch
    from meshwright import P
except ImportError as error:
    print(f"cannot train through PyTorch: {error}; run pip install 'meshwright[torch]'")
    sys.exit(77)

WIDTH, HEADS, VOCABULARY = 128, 4, 251
SPECS = {
    "*.qkv.weight": P("tp", "dp"),
    "*.up.weight": P("tp", "dp"),
    "*.out.weight": P("dp", "tp"),
    "*.down.weight": P("dp", "tp"),
    "table.weight": P("tp"),
}


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.dropout = nn.LayerNorm(WIDTH), nn.Dropout(0.1)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norm(x)).unflatten(-1, (HEADS, 3, -1)).permute(3, 0, 2, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.dropout(self.down(self.up(x).relu()))


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.table, self.blocks = nn.Embedding(VOCABULARY, WIDTH), nn.Sequential(Block(), Block())

    def forward(self, ids: Tensor) -> Tensor:
        logits = self.blocks(self.table(ids[:, :-1])) @ self.table.weight.T / WIDTH
        return nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())


def train(model: Any, ids: Tensor) -> Tensor:
    """Returns the losses of steps in float32, in bfloat16, and last with dropout."""
    optimizer, losses = torch.optim.AdamW(model.parameters(), 1e-3), []
    for is_narrow, drops in [(False, False)] * 3 + [(True, False), (True, True)]:
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=is_narrow):
            losses.append(model.train(drops)(ids))
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad()
    return torch.stack(losses).detach()


def compare(mesh: Any, **options: Any) -> None:
    torch.manual_seed(0)
    device, data = mesh.device_type, mesh["dp"]
    reference, ids = Model().to(device), torch.randint(VOCABULARY, (4, 33)).to(device)
    model, own = copy.deepcopy(reference).eval(), ids.chunk(data.size())[data.get_local_rank()]
    meshwright.torch.parallelize(model, mesh, [own], auto=False, **options)
    actual, expected = train(model, own), train(reference, ids)
    torch.testing.assert_close(actual[:3], expected[:3], rtol=1e-4, atol=0)
    torch.testing.assert_close(actual[3:], expected[3:], rtol=5e-2, atol=0)


def run_rank(rank: int, ranks: int, device: str, folder: str) -> None:
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if device == "cuda":
        torch.cuda.set_device(rank % torch.cuda.device_count())
        if ranks > torch.cuda.device_count():
            # NCCL refuses two ranks on one GPU unless it takes them for two hosts.
            os.environ |= {"NCCL_HOSTID": f"rank-{rank}", "NCCL_NET": "Socket"}
    backend = dist.get_default_backend_for_device(device)
    dist.init_process_group(backend, f"file://{folder}/store", world_size=ranks, rank=rank)
    sizes = min(ranks, 2), max(ranks // 2, 1)
    compare(dist.init_device_mesh(device, sizes, mesh_dim_names=("dp", "tp")), shardings=SPECS)
    if ranks > 1:
        mesh = dist.init_device_mesh(device, sizes, mesh_dim_names=("pp", "dp"))
        compare(mesh, stages="pp", schedule="zb-v", microbatches=2, zero=3)
    dist.destroy_process_group()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4], choices=[1, 2, 4])
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.device_count():
        print("cannot train through PyTorch: it sees no GPU")
        return 77
    for ranks in options.ranks:
        with tempfile.TemporaryDirectory() as folder:
            arguments = ranks, options.device, folder
            torch.multiprocessing.start_processes(run_rank, arguments, ranks, start_method="fork")
        print(f"PyTorch trains as on one device, on {ranks} rank(s)", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
