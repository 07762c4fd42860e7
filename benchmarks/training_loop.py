"""A Flax and Optax training loop, under `jax.jit` and under `meshwright.jax.jit`."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.training.train_state import TrainState
from jax import P

import meshwright.jax
from harness import print_header, print_row

BF16 = {"dtype": jnp.bfloat16}
ROUNDS = 15


@dataclass(frozen=True)
class Sizes:
    layers: int = 4
    width: int = 256
    vocabulary: int = 1024
    batch: int = 8
    sequence: int = 128


@dataclass(frozen=True)
class Layout:
    mesh: dict[str, int]
    batch: Any
    fsdp: str | None = None
    tp: str | None = None

    def get_spec(self, name: str) -> Any:
        """A layer's weights have a first dimension for the scan."""
        fsdp, tp = self.fsdp, self.tp
        specs = {
            "*query*kernel*": P(None, fsdp, tp),
            "*key*kernel*": P(None, fsdp, tp),
            "*value*kernel*": P(None, fsdp, tp),
            "*'out'*kernel*": P(None, tp, None, fsdp),
            "*up*kernel*": P(None, fsdp, tp),
            "*down*kernel*": P(None, tp, fsdp),
            "*embedding*": P(tp, fsdp),
        }
        return next((spec for pattern, spec in specs.items() if fnmatchcase(name, pattern)), P())


LAYOUTS = {
    "data": Layout({"dp": 8}, "dp"),
    "data and tensor": Layout({"dp": 2, "tp": 4}, "dp", tp="tp"),
    "fully sharded and tensor": Layout({"fsdp": 4, "tp": 2}, "fsdp", fsdp="fsdp", tp="tp"),
}


class Block(nn.Module):  # type: ignore[misc]
    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, x: Any, _: None) -> Any:
        attention = nn.MultiHeadAttention(4, dropout_rate=0.1, deterministic=False, **BF16)
        x += attention(nn.LayerNorm(**BF16)(x), mask=nn.make_causal_mask(x[..., 0]))
        hidden = nn.gelu(nn.Dense(4 * x.shape[-1], name="up", **BF16)(nn.LayerNorm(**BF16)(x)))
        hidden = nn.Dropout(0.1, deterministic=False)(hidden)
        return x + nn.Dense(x.shape[-1], name="down", **BF16)(hidden), None


class Transformer(nn.Module):  # type: ignore[misc]
    sizes: Sizes

    @nn.compact  # type: ignore[untyped-decorator]
    def __call__(self, tokens: Any) -> Any:
        embed = nn.Embed(self.sizes.vocabulary, self.sizes.width, **BF16)
        layers = nn.scan(
            nn.remat(Block),
            variable_axes={"params": 0},
            split_rngs={"params": True, "dropout": True},
            length=self.sizes.layers,
        )
        x, _ = layers(name="layers")(embed(tokens), None)
        return embed.attend(nn.LayerNorm(**BF16)(x)).astype(jnp.float32)


def train_step(state: Any, tokens: Any, key: Any) -> Any:
    def loss(params: Any) -> Any:
        rngs = {"dropout": jax.random.fold_in(key, state.step)}
        logits = state.apply_fn({"params": params}, tokens[:, :-1], rngs=rngs)
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    value, gradients = jax.value_and_grad(loss)(state.params)
    return state.apply_gradients(grads=gradients), value


class Training:
    def __init__(self, sizes: Sizes, layout: Layout) -> None:
        kinds = (jax.sharding.AxisType.Auto,) * len(layout.mesh)
        mesh = jax.make_mesh(tuple(layout.mesh.values()), tuple(layout.mesh), kinds)
        shape = sizes.batch, sizes.sequence + 1
        tokens = np.random.default_rng(0).integers(0, sizes.vocabulary, shape, np.int32)
        self.tokens = jax.make_array_from_callback(
            shape, jax.NamedSharding(mesh, P(layout.batch)), lambda index: tokens[index]
        )
        model = Transformer(sizes)
        optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(3e-3))

        def create() -> Any:
            params = model.init(jax.random.key(0), tokens[:, :-1])["params"]
            return TrainState.create(apply_fn=model.apply, params=params, tx=optimizer)

        self.shardings = jax.tree.map_with_path(
            lambda path, _: jax.NamedSharding(mesh, layout.get_spec(jax.tree_util.keystr(path))),
            jax.eval_shape(create),
        )
        self._create = jax.jit(create, out_shardings=self.shardings)

    def run(self, jit: Callable[..., Any]) -> Iterator[tuple[Any, float]]:
        """Yields the state and the loss after each step."""
        step = jit(train_step, donate_argnums=0, out_shardings=(self.shardings, None))
        state, key = self._create(), jax.random.key(1)
        while True:
            state, loss = jax.block_until_ready(step(state, self.tokens, key))
            yield state, float(loss)


def compare_steps() -> None:
    print_header("Parallelism", "`jax.jit`", "`meshwright.jax.jit`", "Ratio", "Losses differ by")
    for name, layout in LAYOUTS.items():
        training = Training(Sizes(), layout)
        runs = [training.run(jit) for jit in (jax.jit, meshwright.jax.jit)]
        seconds: list[list[float]] = [[], []]
        losses: list[list[float]] = [[], []]
        # A shared machine's speed drifts, so the two take turns. The first step compiles.
        for _ in range(1 + ROUNDS):
            for run, times, values in zip(runs, seconds, losses, strict=True):
                start = time.perf_counter()
                values.append(next(run)[1])
                times.append(time.perf_counter() - start)
        theirs, ours = (statistics.median(times[1:]) for times in seconds)
        difference = np.abs(np.divide(losses[1], losses[0]) - 1).max()
        print_row(
            name,
            f"{1e3 * theirs:.0f} ms",
            f"{1e3 * ours:.0f} ms",
            f"{ours / theirs:.2f}",
            f"{difference:.0e}",
        )
