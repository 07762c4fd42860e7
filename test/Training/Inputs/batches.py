"""Writes five batches for data.mlir in several ways, and the losses that they must give."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

root = Path(sys.argv[1])
rng = np.random.default_rng(0)
x = rng.integers(-2, 3, (5, 4, 3)).astype(np.float32)
y = rng.integers(-2, 3, (5, 4)).astype(np.float32)


def write(name: str, **tensors: np.ndarray) -> None:
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, root / name)


write("start.safetensors", w=np.zeros(3, np.float32))
write("all.safetensors", x=x, y=y)
for step, number in enumerate(["1", "02", "9", "10", "100"]):
    write(f"each/step-{number}.safetensors", x=x[step], y=y[step])
(root / "each/._step-1.safetensors").write_text("what macOS adds")
(root / "each/README.md").write_text("no batch")
write("mixed/a.safetensors", x=x[:3], y=y[:3])
write("mixed/b.safetensors", x=x[:0], y=y[:0])
write("mixed/c.SAFETENSORS", x=x[3], y=y[3])
write("mixed/d.safetensors", x=x[4:], y=y[4:])
for step, rows in enumerate([2, 4, 3]):
    write(f"ragged/{step}.safetensors", x=x[step, :rows], y=y[step, :rows])

write("misspelt.safetensors", x=x, Y=y)
write("uneven.safetensors", x=x, y=y[:4])
write("wide.safetensors", x=x.astype(np.float64), y=y)
write("trained.safetensors", x=x, y=y, w=np.zeros(3, np.float32))
write("gap/1.safetensors", x=x[0], y=y[0])
write("gap/2.safetensors", x=x[1])
write("late/1.safetensors", x=x[0])
write("late/2.safetensors", x=x[1], y=y[1])

# The loss is linear, so that every number is exact.
w = np.zeros(3)
for step in range(7):
    print(f"step {step + 1}: loss {y[step % 5] @ x[step % 5] @ w + 0.0:g}")
    w -= 0.125 * y[step % 5] @ x[step % 5]
