"""A published training run as a program: a transformer with the kernels that Megatron-LM has.

A model with a gated MLP has Llama's layers, and any other GPT's, with biases and dropout.

| Dimension | Counts | | |
|---|---|---|---|
| m, b | micro-batches, and the sequences in one | k, g | heads of keys, and of queries for each |
| s, t | positions of queries, and of keys | d, u | features of a head, and of all for one key |
| h, f | features of the model, and of its MLP | c, v | halves of a gated MLP, and words |
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from training_program import Form, Program, Split, Tape, Tensor

# GPT-2's, for a run that does not give its own.
DEFAULT_VOCABULARY = 50257
# Megatron pads each device's share of the words to a multiple of this.
VOCABULARY_BLOCK = 128

ATTENTION_MAPS = "indexing_maps = [{}]".format(
    ", ".join(
        f"affine_map<(s, t, k, g, b, d, e) -> ({', '.join(dims)})>"
        for dims in ("bskgd", "btkd", "btke", "bskge", "bkgs")
    )
)


def count_microbatches(run: dict[str, Any]) -> int:
    count: int = -(-run["global_batch"] // (run["dp"] * run["micro_batch"]))
    return count


def get_sum_type(run: dict[str, Any]) -> str:
    """Megatron adds up fp16 gradients as they are, and bf16 ones in f32."""
    return "f16" if run["dtype"] == "fp16" else "f32"


def count_stage_layers(run: dict[str, Any]) -> list[int]:
    """Unless the run says, the stages at the ends get fewer, to make up for the vocabulary."""
    if run["stage_layers"] and run["virtual_stages"] == 1:
        return list(run["stage_layers"])
    stages, layers = run["pp"] * run["virtual_stages"], run["model"]["layers"]
    counts = [-(-layers // stages)] * stages
    for n in range(sum(counts) - layers):
        counts[n // 2 if n % 2 else -1 - n // 2] -= 1
    return counts


class Transformer:
    def __init__(self, run: dict[str, Any]) -> None:
        self.run, self.model = run, run["model"]
        model, tp = self.model, run["tp"]
        self.element = "f16" if run["dtype"] == "fp16" else "bf16"
        # Devices that outnumber the heads of keys hold copies of them.
        key_heads = max(model["kv_heads"] or model["heads"], tp)
        group, features = -(-model["heads"] // key_heads), model["hidden"] // model["heads"]
        block = VOCABULARY_BLOCK * tp
        sizes = {
            "m": count_microbatches(run),
            "b": run["micro_batch"] * run["dp"],
            "s": run["seq"],
            "t": run["seq"],
            "h": model["hidden"],
            "f": model["ffn"],
            "k": key_heads,
            "g": group,
            "d": features,
            "u": (group + 2) * features,
            "c": 2 if model["gated"] else 1,
            "v": -(-(model["vocab"] or DEFAULT_VOCABULARY) // block) * block,
        }
        self.program = Program({axis: run[axis] for axis in ("pp", "dp", "cp", "tp")}, sizes)
        self.tape = Tape(self.program, get_sum_type(run))
        # Inside a block, and between two.
        self.inner: Split = {"b": ("dp",), "s": ("cp",)} | dict.fromkeys("kfv", ("tp",))
        self.outer: Split = {
            "b": ("dp",),
            "s": ("cp", "tp") if run["sequence_parallel"] else ("cp",),
        }

    def add_weight(self, dims: str) -> Tensor:
        return self.tape.add_weight((dims, self.element), self.inner)

    def add_bias(self, dims: str) -> list[Tensor]:
        return [] if self.model["gated"] else [self.add_weight(dims)]

    def apply(
        self,
        name: str,
        x: Tensor,
        split: Split,
        *,
        weights: Sequence[Tensor] = (),
        form: Form | None = None,
        keeps: str = "nothing",
    ) -> Tensor:
        """One kernel in each pass, and one more for the gradients of `weights`.

        The backward pass `keeps` the input, the output, a mask, or nothing.
        """
        form = form or x.form
        forms = [form, *[(form[0], "i8")] * (keeps == "mask")]
        y, *mask = self.program.add_kernel(name, [x, *weights], forms, split)
        kept = {"input": [x], "output": [y], "mask": mask, "nothing": []}[keeps]

        def backward() -> None:
            dy = self.tape.take(y)
            dx = self.program.add_kernel(f"{name}_backward", [dy, *kept], [x.form], split)[0]
            self.tape.add(x, dx)
            self.sum_into(weights, [dy, *kept], split)

        self.tape.record(backward, weights)
        return y

    def sum_into(self, weights: Sequence[Tensor], inputs: list[Tensor], split: Split) -> None:
        if weights:
            sums = self.program.add_kernel("sum", inputs, [w.form for w in weights], split)
            for weight, term in zip(weights, sums, strict=True):
                self.tape.add(weight, term)

    def multiply(self, x: Tensor, w: Tensor, dims: str, bias: Sequence[Tensor] = ()) -> Tensor:
        add_product = partial(self.program.add_kernel, split=self.inner, kind="product")
        (y,) = add_product("product", [x, w], [(dims, self.element)])
        is_weight = "b" not in w.dims

        def backward() -> None:
            dy = self.tape.take(y)
            # What sequence parallelism has gathered is gathered again, rather than kept.
            kept = self.program.add_barrier(x, dy) if x.split["s"] != self.inner["s"] else x
            self.tape.add(x, add_product("input_gradient", [dy, w], [x.form])[0])
            # PyTorch's FSDP reduces gradients in f32, unless its precision is pure.
            is_wide = is_weight and self.run["extra"].get("fsdp_precision") == "DEFAULT"
            form = (w.dims, "f32") if is_wide else w.form
            self.tape.add(w, add_product("weight_gradient", [dy, kept], [form])[0])
            self.sum_into(bias, [dy], self.inner)

        self.tape.record(backward, [w, *bias] * is_weight)
        return y

    def add_residual(self, x: Tensor, y: Tensor, bias: Sequence[Tensor]) -> Tensor:
        """GPT's kernel also adds the bias of `y`, and drops out."""
        forms = [x.form, *[(x.dims, "i8")] * len(bias)]
        total, *mask = self.program.add_kernel("residual", [x, y, *bias], forms, self.outer)

        def backward() -> None:
            dy = self.tape.take(total)
            self.tape.add(x, dy)
            if mask:
                (dy,) = self.program.add_kernel("undrop", [dy, *mask], [y.form], self.outer)
            self.tape.add(y, dy)
            self.sum_into(bias, [dy], self.outer)

        self.tape.record(backward, bias)
        return total

    def split_heads(self, fused: Tensor) -> list[Tensor]:
        forms = [(dims, self.element) for dims in ("bskgd", "bskd", "bskd")]
        parts = self.program.add_kernel("split", [fused], forms, self.inner, "view")

        def backward() -> None:
            cotangents = list(map(self.tape.take, parts))
            self.tape.add(
                fused, self.program.add_kernel("join", cotangents, [fused.form], self.inner)[0]
            )

        self.tape.record(backward)
        return parts

    def attend_in_one_kernel(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        attributes = [ATTENTION_MAPS, *["ring"] * (self.run["cp"] > 1)]
        rows = "bkgs", "f32"
        results = self.program.add_op(
            "mw.attention %0, %1, %2 ahead 0",
            [q, k, v],
            [q.form, rows, rows],
            self.inner,
            attributes,
        )

        def backward() -> None:
            dy = self.tape.take(results[0])
            cotangents = self.program.add_op(
                "mw.attention_backward %0, %1, %2 from (%3, %4, %5) by %6 ahead 0",
                [q, k, v, *results, dy],
                [q.form, k.form, v.form],
                self.inner,
                attributes,
            )
            for tensor, cotangent in zip((q, k, v), cotangents, strict=True):
                self.tape.add(tensor, cotangent)

        self.tape.record(backward)
        return results[0]

    def attend_unfused(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        keys, values = map(self.rename_positions, (k, v))
        scores = self.multiply(q, keys, "bkgst")
        weights = self.apply("softmax", scores, self.inner, keeps="output")
        if not self.model["gated"]:
            weights = self.apply("dropout", weights, self.inner, keeps="mask")
        heads = self.multiply(weights, values, "bkgsd")
        return self.apply("transpose", heads, self.inner, form=q.form)

    def rename_positions(self, x: Tensor) -> Tensor:
        renamed = Tensor(x.name, x.dims.replace("s", "t"), x.element, x.split)

        def backward() -> None:
            dy = self.tape.take(renamed)
            self.tape.add(x, Tensor(dy.name, x.dims, dy.element, dy.split))

        self.tape.record(backward)
        return renamed

    def attend(self, fused: Tensor) -> Tensor:
        q, k, v = self.split_heads(fused)
        if self.model["gated"]:
            q, k = (self.apply("rotate", x, self.inner) for x in (q, k))
        attend = self.attend_in_one_kernel if self.run["flash"] else self.attend_unfused
        if self.run["recompute"] == "selective":
            return self.tape.checkpoint(attend, q, k, v)
        return attend(q, k, v)

    def make_norm(self) -> Callable[[Tensor], Tensor]:
        weights = [self.add_weight("h"), *self.add_bias("h")]
        return partial(self.apply, "norm", split=self.outer, weights=weights, keeps="input")

    def make_layer(self) -> Callable[[Tensor], Tensor]:
        norms = self.make_norm(), self.make_norm()
        fused, out, up, down = map(self.add_weight, ("kuh", "hkgd", "fch", "hf"))
        fused_bias, out_bias, up_bias, down_bias = map(self.add_bias, ("ku", "h", "fc", "h"))

        def run_layer(x: Tensor) -> Tensor:
            y = self.multiply(norms[0](x), fused, "bsku", fused_bias)
            x = self.add_residual(x, self.multiply(self.attend(y), out, "bsh"), out_bias)
            y = self.multiply(norms[1](x), up, "bsfc", up_bias)
            y = self.apply("activate", y, self.inner, form=("bsf", self.element), keeps="input")
            return self.add_residual(x, self.multiply(y, down, "bsh"), down_bias)

        if self.run["recompute"] == "full":
            return partial(self.tape.checkpoint, run_layer)
        return run_layer

    def end_stage(self, x: Tensor) -> Tensor:
        y = self.program.add_barrier(x, ends_stage=True)
        self.tape.record(lambda: self.tape.add(x, self.tape.take(y)))
        return y

    def embed(self, ids: Tensor, table: Tensor) -> Tensor:
        add_kernel = partial(self.program.add_kernel, split=self.inner)
        (rows,) = add_kernel("embed", [table, ids], [("bsh", self.element)], kind="lookup")

        def backward() -> None:
            inputs = [self.tape.take(rows), ids]
            self.tape.add(table, add_kernel("embed_backward", inputs, [table.form])[0])

        self.tape.record(backward, [table])
        return self.apply("position", rows, self.outer)

    def add_loss(self, logits: Tensor, labels: Tensor) -> None:
        add_kernel, rows = partial(self.program.add_kernel, split=self.inner), ("bs", "f32")
        is_fused = self.run["extra"].get("fused_cross_entropy")
        x = logits if is_fused else add_kernel("widen", [logits], [(logits.dims, "f32")])[0]
        (maxima,) = add_kernel("max", [x], [rows])
        if not is_fused:
            (x,) = add_kernel("exp", add_kernel("subtract", [x, maxima], [x.form]), [x.form])
        (sums,) = add_kernel("sum_exp", [x, maxima, labels], [rows])
        if not is_fused:
            (x,) = add_kernel("divide", [x, sums], [x.form])
        (loss,) = add_kernel("mean", [sums, maxima], [("", "f32")])
        self.program.add_to_total(loss, "f32")
        (x,) = add_kernel("loss_backward", [x, sums, labels], [x.form])
        self.tape.add(logits, x if is_fused else add_kernel("narrow", [x], [logits.form])[0])

    def format(self) -> str:
        batch = self.program.add_argument(("mbs", "i64"), self.inner)
        (ids,) = self.program.add_kernel("load", [batch], [("bs", "i64")], self.inner, "view")
        table = self.add_weight("vh")
        x = self.embed(ids, table)
        for stage, layers in enumerate(count_stage_layers(self.run)):
            x = self.end_stage(x) if stage else x
            for _ in range(layers):
                x = self.make_layer()(x)
        x = self.make_norm()(x)
        self.add_loss(
            self.multiply(x, table if self.model["tied"] else self.add_weight("vh"), "bsv"), ids
        )
        self.tape.play()
        return self.program.format(count_microbatches(self.run))
