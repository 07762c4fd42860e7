"""The benchmark's models, written in plain JAX, each with a mesh and a sharding plan."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

pin = jax.lax.with_sharding_constraint

Axes = str | tuple[str, ...] | None


@dataclass
class Arg:
    shape: tuple[int, ...]
    spec: P = field(default_factory=P)
    param: bool = True
    below: int = 0  # an integer argument's values lie in [0, below)


@dataclass
class Case:
    about: str
    mesh: dict[str, int]
    args: dict[str, Arg]
    loss: Callable[[dict[str, jax.Array]], jax.Array]
    dtype: str = "float32"


def data(shape: tuple[int, ...], spec: P, below: int = 0) -> Arg:
    return Arg(shape, spec, param=False, below=below)


def make_input(rng: np.random.Generator, arg: Arg) -> np.ndarray:
    if arg.below:
        return rng.integers(0, arg.below, arg.shape, dtype=np.int32)
    scale = math.prod(arg.shape[:-1]) ** -0.5 if arg.param else 1.0
    return np.asarray(rng.standard_normal(arg.shape) * scale, np.float32)


def mse(x: jax.Array) -> jax.Array:
    return jnp.mean(x * x)


def layer_norm(x: jax.Array, gain: jax.Array, bias: jax.Array) -> jax.Array:
    x = x - x.mean(-1, keepdims=True)
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain + bias


def rms_norm(x: jax.Array, gain: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain


def rope(x: jax.Array) -> jax.Array:
    seq, half = x.shape[1], x.shape[3] // 2
    freq = jnp.exp(-jnp.arange(half, dtype=jnp.float32) * (np.log(1e4) / half))
    angle = (jnp.arange(seq, dtype=jnp.float32)[:, None] * freq)[None, :, None, :]
    a, b = x[..., :half], x[..., half:]
    return jnp.concatenate(
        [a * jnp.cos(angle) - b * jnp.sin(angle), b * jnp.cos(angle) + a * jnp.sin(angle)], -1
    )


def attention(q: jax.Array, k: jax.Array, v: jax.Array) -> jax.Array:
    repeat = q.shape[2] // k.shape[2]
    if repeat > 1:
        k, v = jnp.repeat(k, repeat, 2), jnp.repeat(v, repeat, 2)
    seq = q.shape[1]
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    scores = jnp.where(jnp.arange(seq)[:, None] >= jnp.arange(seq), scores, -1e9)
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -jnp.mean(
        jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[-1]), -1)
    )


def broadcast() -> Case:
    args = {
        "x": data((8, 16, 32), P("dp", "sp", "tp")),
        "bias": Arg((32,), P("tp")),
        "position": Arg((1, 16, 32), P(None, "sp", "tp")),
        "gate": Arg((8, 1, 1), P("dp")),
        "scale": Arg(()),
    }
    return Case(
        "elementwise ops whose operands lose mesh axes to padded and size-1 dimensions",
        {"dp": 2, "sp": 2, "tp": 2},
        args,
        lambda a: mse(
            jnp.tanh((a["x"] + a["bias"] + a["position"]) * jnp.exp(a["gate"])) * a["scale"]
        ),
    )


def mlp(batch: int = 16, width: int = 32, hidden: int = 128) -> Case:
    args = {
        "x": data((batch, width), P("dp")),
        "w0": Arg((width, width)),
        "w1": Arg((width, hidden), P(None, "tp")),
        "b1": Arg((hidden,), P("tp")),
        "w2": Arg((hidden, width), P("tp")),
        "b2": Arg((width,)),
    }
    return Case(
        "a replicated layer, then a column- and a row-parallel layer",
        {"dp": 2, "tp": 4},
        args,
        lambda a: mse(
            jax.nn.gelu(jnp.tanh(a["x"] @ a["w0"]) @ a["w1"] + a["b1"]) @ a["w2"] + a["b2"]
        ),
    )


def uneven() -> Case:
    def loss(a: dict[str, jax.Array]) -> jax.Array:
        hidden = pin(jnp.exp(a["x"] @ a["w1"]), P("dp", "tp"))
        return cross_entropy(pin(hidden @ a["w2"] - 3.0, P("dp", "tp")), a["labels"])

    args = {
        "x": data((7, 16), P()),
        "labels": data((7,), P(), 37),
        "w1": Arg((16, 5)),
        "w2": Arg((5, 37)),
    }
    return Case(
        "sizes 7, 5 and 37 that no axis divides; one shard is empty", {"dp": 2, "tp": 4}, args, loss
    )


def gpt(
    about: str,
    mesh: dict[str, int],
    *,
    batch_axes: Axes,
    tp: Axes = None,
    fsdp: Axes = None,
    seq: Axes = None,
    layers: int = 2,
    B: int = 8,
    S: int = 32,
    D: int = 64,
    heads: int = 8,
) -> Case:
    args = {"x": data((B, S, D), P(batch_axes, seq))}
    for i in range(layers):
        for n in ("ln1.gain", "ln1.bias", "ln2.gain", "ln2.bias", "proj.bias", "down.bias"):
            args[f"h.{i}.{n}"] = Arg((D,))
        args[f"h.{i}.qkv"] = Arg((D, 3 * D), P(fsdp, tp))
        args[f"h.{i}.proj"] = Arg((D, D), P(tp, fsdp))
        args[f"h.{i}.up"] = Arg((D, 4 * D), P(fsdp, tp))
        args[f"h.{i}.up.bias"] = Arg((4 * D,), P(tp))
        args[f"h.{i}.down"] = Arg((4 * D, D), P(tp, fsdp))

    def loss(a: dict[str, jax.Array]) -> jax.Array:
        x = a["x"]
        for i in range(layers):
            w = {n.removeprefix(f"h.{i}."): v for n, v in a.items() if n.startswith(f"h.{i}.")}
            qkv = (layer_norm(x, w["ln1.gain"], w["ln1.bias"]) @ w["qkv"]).reshape(
                B, S, heads, 3, D // heads
            )
            x = (
                x
                + attention(qkv[:, :, :, 0], qkv[:, :, :, 1], qkv[:, :, :, 2]).reshape(B, S, D)
                @ w["proj"]
            )
            x = pin(x + w["proj.bias"], P(batch_axes, seq))
            h = jax.nn.gelu(layer_norm(x, w["ln2.gain"], w["ln2.bias"]) @ w["up"] + w["up.bias"])
            x = pin(x + h @ w["down"] + w["down.bias"], P(batch_axes, seq))
        return mse(x)

    return Case(about, mesh, args, loss)


def llama(
    about: str,
    mesh: dict[str, int],
    *,
    batch_axes: Axes,
    tp: Axes = None,
    fsdp: Axes = None,
    seq: Axes = None,
    ulysses: P | None = None,
    layers: int = 2,
    B: int = 4,
    S: int = 64,
    D: int = 64,
    F: int = 176,
    heads: int = 8,
    kv: int = 4,
    V: int = 256,
    lookup: bool = True,
) -> Case:
    d = D // heads
    args = {"labels": data((B, S), P(batch_axes, seq), V)}
    if lookup:
        args |= {"tokens": data((B, S), P(batch_axes, seq), V), "embed": Arg((V, D), P(tp, fsdp))}
    else:
        args["x"] = data((B, S, D), P(batch_axes, seq))
    for i in range(layers):
        args |= {f"layers.{i}.{n}": Arg((D,)) for n in ("norm1", "norm2")}
        for n, out in (("wq", D), ("wk", kv * d), ("wv", kv * d), ("gate", F), ("up", F)):
            args[f"layers.{i}.{n}"] = Arg((D, out), P(fsdp, tp))
        args |= {
            f"layers.{i}.wo": Arg((D, D), P(tp, fsdp)),
            f"layers.{i}.down": Arg((F, D), P(tp, fsdp)),
        }
    args |= {"norm": Arg((D,)), "head": Arg((D, V), P(fsdp, tp))}

    def loss(a: dict[str, jax.Array]) -> jax.Array:
        x = pin(a["embed"][a["tokens"]] if lookup else a["x"], P(batch_axes, seq))
        for i in range(layers):
            w = {
                n: a[f"layers.{i}.{n}"]
                for n in ("norm1", "norm2", "wq", "wk", "wv", "wo", "gate", "up", "down")
            }
            h = rms_norm(x, w["norm1"])
            q, k, v = ((h @ w[n]).reshape(B, S, -1, d) for n in ("wq", "wk", "wv"))
            q, k = rope(q), rope(k)
            if ulysses:
                q, k, v = (pin(t, ulysses) for t in (q, k, v))
            out = attention(q, k, v)
            if ulysses:
                out = pin(out, ulysses)
            x = pin(x + out.reshape(B, S, D) @ w["wo"], P(batch_axes, seq))
            h = rms_norm(x, w["norm2"])
            x = pin(
                x + (jax.nn.silu(h @ w["gate"]) * (h @ w["up"])) @ w["down"], P(batch_axes, seq)
            )
        return cross_entropy(rms_norm(x, a["norm"]) @ a["head"], a["labels"])

    return Case(about, mesh, args, loss)


def moe(G: int = 8, S: int = 32, D: int = 32, F: int = 64, E: int = 8, C: int = 8) -> Case:
    def loss(a: dict[str, jax.Array]) -> jax.Array:
        x = a["x"]
        gates = jax.nn.softmax(x @ a["router"])
        chosen = jax.nn.one_hot(jnp.argmax(gates, -1), E)
        earlier = (jnp.arange(S)[:, None] > jnp.arange(S)).astype(jnp.float32)
        slot = jnp.sum(jnp.einsum("st,gte->gse", earlier, chosen) * chosen, -1).astype(jnp.int32)
        dispatch = chosen[..., None] * jax.nn.one_hot(slot, C)[:, :, None, :]
        tokens = pin(jnp.einsum("gsec,gsd->egcd", dispatch, x), P("ep", "dp"))
        hidden = jax.nn.relu(jnp.einsum("egcd,edf->egcf", tokens, a["up"]))
        out = pin(jnp.einsum("egcf,efd->egcd", hidden, a["down"]), P("ep", "dp"))
        return mse(
            pin(x + jnp.einsum("gsec,egcd->gsd", dispatch * gates[..., None], out), P(("dp", "ep")))
        )

    args = {
        "x": data((G, S, D), P(("dp", "ep"))),
        "router": Arg((D, E)),
        "up": Arg((E, D, F), P("ep")),
        "down": Arg((E, F, D), P("ep")),
    }
    return Case(
        "top-1 mixture of experts with fixed capacity, as einsums", {"dp": 2, "ep": 4}, args, loss
    )


def conv() -> Case:
    def layer(x: jax.Array, w: jax.Array, stride: int) -> jax.Array:
        return jax.lax.conv_general_dilated(
            x, w, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )

    def loss(a: dict[str, jax.Array]) -> jax.Array:
        x = layer(a["x"], a["k1"], 1)
        x = x - x.mean((0, 1, 2))
        x = jax.nn.relu(x * jax.lax.rsqrt((x * x).mean((0, 1, 2)) + 1e-5) * a["gain"])
        return cross_entropy(jnp.tanh(layer(x, a["k2"], 2)).mean((1, 2)) @ a["head"], a["labels"])

    args = {
        "x": data((4, 32, 32, 4), P("dp", "rows")),
        "labels": data((4,), P("dp"), 10),
        "k1": Arg((3, 3, 4, 8)),
        "gain": Arg((8,)),
        "k2": Arg((3, 3, 8, 16)),
        "head": Arg((16, 10)),
    }
    return Case(
        "convolutions split along image rows (halos), batch statistics",
        {"dp": 2, "rows": 4},
        args,
        loss,
    )


def llama_3d(about: str, mesh: dict[str, int], **sizes: Any) -> Case:
    return llama(about, mesh, batch_axes=("dp", "fsdp"), tp="tp", fsdp="fsdp", seq="tp", **sizes)


# Small enough to run.
RUNNABLE: dict[str, Callable[[], Case]] = {
    "broadcast": broadcast,
    "mlp": mlp,
    "uneven": uneven,
    "gpt_dp": lambda: gpt("data parallel", {"dp": 8}, batch_axes="dp"),
    "gpt_tp": lambda: gpt(
        "data and tensor parallel, fused qkv", {"dp": 2, "tp": 4}, batch_axes="dp", tp="tp"
    ),
    "gpt_fsdp": lambda: gpt("fully sharded weights", {"dp": 8}, batch_axes="dp", fsdp="dp"),
    "gpt_tp_sp": lambda: gpt(
        "tensor parallel, sequence split between layers",
        {"dp": 2, "tp": 4},
        batch_axes="dp",
        tp="tp",
        seq="tp",
    ),
    "llama_tp": lambda: llama(
        "vocabulary-parallel lookup and loss; 2 kv heads on 4 devices",
        {"dp": 2, "tp": 4},
        batch_axes="dp",
        tp="tp",
        kv=2,
    ),
    "llama_ulysses": lambda: llama(
        "Ulysses: sequence outside attention, heads inside",
        {"dp": 2, "ulysses": 4},
        batch_axes="dp",
        seq="ulysses",
        ulysses=P("dp", None, "ulysses"),
        lookup=False,
    ),
    "llama_unified": lambda: llama(
        "Ulysses and context parallel together",
        {"dp": 2, "cp": 2, "ulysses": 2},
        batch_axes="dp",
        seq=("cp", "ulysses"),
        ulysses=P("dp", "cp", "ulysses"),
        lookup=False,
    ),
    "llama_3d": lambda: llama_3d(
        "data, fully sharded, tensor and sequence parallel", {"dp": 2, "fsdp": 2, "tp": 2}
    ),
    "moe": moe,
    "conv": conv,
}

LLAMA_8B: dict[str, Any] = {
    "layers": 32,
    "B": 64,
    "S": 8192,
    "D": 4096,
    "F": 14336,
    "heads": 32,
    "kv": 8,
    "V": 128256,
    "lookup": False,
}

# Real sizes, compiled but never run.
LARGE: dict[str, Callable[[], Case]] = {
    "llama_8b": lambda: llama_3d(
        "Llama 3 8B's shapes on 64 devices", {"dp": 2, "fsdp": 8, "tp": 4}, **LLAMA_8B
    ),
    "llama_405b": lambda: llama_3d(
        "Llama 3 405B's shapes on 16,384 devices",
        {"dp": 16, "fsdp": 128, "tp": 8},
        layers=126,
        B=2048,
        S=8192,
        D=16384,
        F=53248,
        heads=128,
        kv=8,
        V=128256,
        lookup=False,
    ),
}
