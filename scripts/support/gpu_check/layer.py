"""layer.mlir in PyTorch: makes its inputs and results, times eager mode, and judges a run.

The status is 77 if this machine lacks PyTorch or the device.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

try:
    import torch
    from safetensors.torch import load_file, save_file
    from torch import Tensor
    from torch.nn import functional
except ImportError as error:
    print(error)
    sys.exit(77)

# Of the norm of a result in f32. Rounding to bf16 causes about a quarter of this.
TOLERANCE = 0.04


def compute_loss(weights: dict[str, Tensor]) -> Tensor:
    def normalize(x: Tensor, gain: str) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], weights[gain], eps=1e-5)

    def project(x: Tensor, name: str) -> Tensor:
        heads = (x @ weights[name].flatten(1)).unflatten(1, (-1, weights[name].shape[-1]))
        return heads.transpose(0, 1)[None]

    x = weights["x"]
    normal = normalize(x, "gain1")
    q, k, v = (project(normal, name) for name in ("query", "key", "value"))
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    x = x + heads[0].transpose(0, 1).flatten(1) @ weights["mix"].flatten(1).T
    normal = normalize(x, "gain2")
    hidden = functional.silu(normal @ weights["gate"]) * (normal @ weights["up"])
    return (x + hidden @ weights["down"].T).float().square().sum()


def run_step(weights: dict[str, Tensor]) -> list[Tensor]:
    loss = compute_loss(weights)
    return [loss.detach(), *torch.autograd.grad(loss, list(weights.values()))]


def prepare(manifest: Path, scratch: Path, device: str, repeats: int) -> None:
    torch.manual_seed(0)
    inputs = {}
    for port in json.loads(manifest.read_text())["program"]["main"]["arguments"]:
        values = torch.randn(port["shape"])
        if port["name"].startswith("gain"):
            values = 1 + values / 10
        elif port["name"] != "x":
            values /= len(values) ** 0.5
        inputs[port["name"]] = values.bfloat16()
    save_file(inputs, scratch / "inputs.safetensors")

    def place(dtype: torch.dtype) -> dict[str, Tensor]:
        return {
            name: value.to(device, dtype, copy=True).requires_grad_()
            for name, value in inputs.items()
        }

    expected = {
        f"result{i}": x.cpu().contiguous() for i, x in enumerate(run_step(place(torch.float32)))
    }
    save_file(expected, scratch / "expected.safetensors")

    weights, seconds = place(torch.bfloat16), []
    synchronize = torch.get_device_module(device).synchronize
    for _ in range(repeats):
        synchronize()
        start = time.perf_counter()
        run_step(weights)
        synchronize()
        seconds.append(time.perf_counter() - start)
    # As mw-launch does, it leaves out the first.
    (scratch / "eager_ms").write_text(str(statistics.median(seconds[1:]) * 1e3))


def compare(scratch: Path) -> bool:
    actual, is_right = load_file(scratch / "output.safetensors"), True
    for name, expected in load_file(scratch / "expected.safetensors").items():
        error = float((actual[name].float() - expected).norm() / expected.norm())
        if not error <= TOLERANCE:
            print(f"{name} differs from PyTorch's by {error:.3g} of its norm")
            is_right = False
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="where the tensor files are")
    parser.add_argument("--prepare", type=Path, metavar="MANIFEST")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=11)
    options = parser.parse_args()
    if not options.prepare:
        return int(not compare(options.scratch))
    if not torch.get_device_module(options.device).is_available():
        print("PyTorch sees no GPU")
        return 77
    prepare(options.prepare, options.scratch, options.device, options.repeats)
    return 0


if __name__ == "__main__":
    sys.exit(main())
