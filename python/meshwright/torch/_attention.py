"""Attention on a block of queries and one of keys, by PyTorch's fused kernels.

Queries are `[batch, key head, head of its group, position, feature]`, and keys and values lack
the third dimension. A mask has those of `"bhgqk"` along which it differs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._kernels import list_parameters

aten = torch.ops.aten

# Each fused kernel and its backward op, by a name that an FX graph can hold.
KERNELS = {
    name: tuple(
        getattr(aten, f"_scaled_dot_product_{name}{end}").default for end in ("", "_backward")
    )
    for name in (
        "cudnn_attention",
        "efficient_attention",
        "flash_attention",
        "flash_attention_for_cpu",
    )
}


class Settings(NamedTuple):
    kernel: str
    is_causal: bool
    scale: float | None
    mask_dims: str


class Position(NamedTuple):
    """Where one device's blocks lie. The defaults are for whole sequences."""

    # Under a causal mask, query `i` of its block sees the keys up to `i + distance` of theirs.
    distance: int = 0
    # The block's keys among all of the mask's.
    first_key: int = 0
    stride: int = 1
    # Whether other blocks of keys add to the results, and whether some are still to come.
    is_step: bool = False
    is_final: bool = True


class _Piece(NamedTuple):
    """What one call of a kernel covers. Kernels disagree on a causal piece that is not square."""

    queries: slice
    keys: slice
    is_causal: bool


def _list_pieces(queries: int, keys: int, is_causal: bool, distance: int) -> Iterator[_Piece]:
    first = max(-distance, 0) if is_causal else 0
    start = min(max(distance, 0), keys) if is_causal else keys
    if start > 0:
        yield _Piece(slice(0, queries), slice(0, start), False)
    if (side := min(queries - first, keys - start)) > 0:
        yield _Piece(slice(first, first + side), slice(start, start + side), True)
        if first + side < queries:
            yield _Piece(slice(first + side, queries), slice(start, keys), False)


def _plan(
    query: Tensor, key: Tensor, settings: Settings, at: Position
) -> tuple[list[_Piece], bool]:
    """Also returns whether the kernel's results for the one piece are all that is wanted."""
    lengths = query.shape[-2], key.shape[-2]
    pieces = list(_list_pieces(*lengths, settings.is_causal, at.distance)) if query.numel() else []
    whole = [(slice(0, lengths[0]), slice(0, lengths[1]))]
    return pieces, not at.is_step and [piece[:2] for piece in pieces] == whole


def _cut_mask(mask: Tensor | None, dims: str, at: Position, piece: _Piece) -> Tensor | None:
    """Returns four dimensions, of which some may have size one."""
    if mask is None:
        return None
    if "k" in dims:
        mask = mask[..., at.first_key :: at.stride][..., piece.keys]
    mask = mask[tuple(slice(None) if dim in dims else None for dim in "bhgqk")].flatten(1, 2)
    return mask[:, :, piece.queries] if "q" in dims else mask


def _align(mask: Tensor, shape: Sequence[int]) -> Tensor:
    """The kernels for GPUs need each row of a mask to start at a multiple of 16 elements."""
    mask = mask.expand(*mask.shape[:-1], shape[-1])
    return torch.nn.functional.pad(mask, (0, -shape[-1] % 16))[..., : shape[-1]].expand(shape)


def _call(settings: Settings, is_backward: bool, mask: Tensor | None, **named: Any) -> Any:
    """Passes a kernel those of the arguments that it has. Without dropout it reads no seed."""
    query, key = named["query"], named["key"]
    if mask is not None and not settings.kernel.endswith("cpu"):
        mask = _align(mask, (*query.shape[:-1], key.shape[-2]))
    named |= {"attn_mask": mask, "attn_bias": mask, "scale": settings.scale, "dropout_p": 0.0}
    named |= {"compute_log_sumexp": True, "grad_input_mask": [True, True, True, False]}
    named |= {
        "max_q": query.shape[-2],
        "max_k": key.shape[-2],
        "cum_seq_q": None,
        "cum_seq_k": None,
    }
    op = KERNELS[settings.kernel][is_backward]
    if "philox_seed" in (parameters := list_parameters(op)):
        named["philox_seed"] = named["philox_offset"] = query.new_zeros((), dtype=torch.int64)
    return op(**{name: named[name] for name in parameters if name in named})


def format_log_sums(kernel: str, maxima: Tensor, sums: Tensor) -> Tensor:
    """Each query's log-sum-exp, as the kernel keeps it."""
    log_sums = torch.where(sums > 0, maxima + sums.log(), 0).flatten(1, 2)
    if kernel == "efficient_attention" and not torch.version.hip:
        return torch.nn.functional.pad(log_sums, (0, -log_sums.shape[-1] % 32), value=torch.inf)
    return log_sums[..., None] if kernel == "cudnn_attention" else log_sums


def _attend_piece(
    tensors: Sequence[Tensor], mask: Tensor | None, settings: Settings, piece: _Piece
) -> tuple[Tensor, Tensor]:
    query, key, value = tensors
    query = query[..., piece.queries, :]
    output, log_sums, *_ = _call(
        settings,
        False,
        mask,
        query=query.flatten(1, 2),
        key=key[:, :, piece.keys],
        value=value[:, :, piece.keys],
        is_causal=piece.is_causal,
    )
    log_sums = log_sums.flatten(2)[..., : query.shape[-2]]
    return output.unflatten(1, query.shape[1:3]), log_sums.unflatten(1, query.shape[1:3])


def _recover_sums(log_sums: Tensor, mask: Tensor | None, piece: _Piece) -> Tensor:
    """A log-sum-exp does not tell that a mask hides a whole row, or how many keys such a row has.

    Returns the sums that go with it as the maxima: 0 or that number for those rows, and else 1.
    """
    if mask is None:
        return torch.ones_like(log_sums)
    lengths = [part.stop - part.start for part in piece[:2]]
    mask = mask.expand(*mask.shape[:2], lengths[0] if piece.is_causal else -1, lengths[1])
    if piece.is_causal:
        mask = mask.masked_fill(mask.new_ones(lengths, dtype=torch.bool).triu(1), -torch.inf)
    top, rows = mask.amax(-1), log_sums.flatten(1, 2)
    counts = (mask == top[..., None]).sum(-1).to(rows.dtype)
    sums = torch.where(rows + counts.log() == rows, counts, 1).masked_fill(top == -torch.inf, 0)
    return sums.reshape(log_sums.shape)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    given: Sequence[Any],
    position: Sequence[Any] = (),
    carried: Sequence[Tensor] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the output, the maxima and the sums of `mw.attention`.

    A graph holds the `Settings` and the `Position` as plain tuples.
    """
    settings, at = Settings(*given), Position(*position)
    pieces, is_plain = _plan(query, key, settings, at)
    wide = torch.promote_types(query.dtype, torch.float32)
    lowest = torch.finfo(wide).min
    if is_plain:
        part = _cut_mask(mask, settings.mask_dims, at, pieces[0])
        output, log_sums = _attend_piece((query, key, value), part, settings, pieces[0])
        return output, log_sums, torch.ones_like(log_sums)

    if carried:
        output, maxima, sums = (tensor.clone() for tensor in carried)
    else:
        output = query.new_zeros(*query.shape[:-1], value.shape[-1], dtype=wide)
        maxima = query.new_full(query.shape[:-1], lowest, dtype=wide)
        sums = torch.zeros_like(maxima)
    for piece in pieces:
        rows, part = piece.queries, _cut_mask(mask, settings.mask_dims, at, piece)
        new, tops = _attend_piece((query, key, value), part, settings, piece)
        added = _recover_sums(tops, part, piece)
        if mask is not None:
            new, tops = (
                new.masked_fill(added[..., None] == 0, 0),
                tops.masked_fill(added == 0, lowest),
            )
        largest = torch.maximum(maxima[..., rows], tops)
        added = added * (tops - largest).exp()
        total = sums[..., rows] * (maxima[..., rows] - largest).exp() + added
        share = torch.where(total > 0, added / total, 0)
        output[..., rows, :].lerp_(new.to(wide), share[..., None])
        maxima[..., rows], sums[..., rows] = largest, total
    return output.to(query.dtype) if at.is_final else output, maxima, sums


def attend_backward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    output: Tensor,
    maxima: Tensor,
    sums: Tensor,
    cotangent: Tensor,
    given: Sequence[Any],
    position: Sequence[Any] = (),
    carried: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    """Returns the gradients of the queries, the keys and the values."""
    settings, at = Settings(*given), Position(*position)

    def differentiate(piece: _Piece) -> tuple[Tensor, Tensor, Tensor]:
        rows = piece.queries
        own = [tensor[..., rows, :].flatten(1, 2) for tensor in (query, output, cotangent)]
        of_query, of_key, of_value, *_ = _call(
            settings,
            True,
            _cut_mask(mask, settings.mask_dims, at, piece),
            query=own[0],
            key=key[:, :, piece.keys],
            value=value[:, :, piece.keys],
            out=own[1],
            grad_out=own[2],
            grad_out_=own[2],
            logsumexp=format_log_sums(
                settings.kernel, maxima[..., rows], sums[..., rows]
            ).contiguous(),
            is_causal=piece.is_causal,
        )
        return of_query.unflatten(1, query.shape[1:3]), of_key, of_value

    pieces, is_plain = _plan(query, key, settings, at)
    if is_plain:
        return differentiate(pieces[0])
    totals = [tensor.clone() for tensor in carried] or [
        torch.zeros_like(tensor, dtype=sums.dtype) for tensor in (query, key, value)
    ]
    for piece in pieces:
        parts = piece.queries, piece.keys, piece.keys
        for total, part, term in zip(totals, parts, differentiate(piece), strict=True):
            total[..., part, :].add_(term)
    return tuple(total.to(query.dtype) if at.is_final else total for total in totals)
