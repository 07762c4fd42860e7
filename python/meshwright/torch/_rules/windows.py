"""Pooling, resizing and other ops on images. What a window spans stays whole."""

from typing import Any

from .base import OpRule, Slot, aten, rule_for

# By the number of dimensions at the end that they work on.
_WINDOWS = {
    **dict.fromkeys(["reflection_pad1d", "replication_pad1d"], 1),
    **dict.fromkeys(["reflection_pad2d", "replication_pad2d"], 2),
    **dict.fromkeys(["reflection_pad3d", "replication_pad3d"], 3),
    **dict.fromkeys(["_adaptive_avg_pool2d", "adaptive_max_pool2d", "avg_pool2d"], 2),
    **dict.fromkeys(["_adaptive_avg_pool3d", "adaptive_max_pool3d", "avg_pool3d"], 3),
    **dict.fromkeys(["fractional_max_pool2d", "max_pool2d_with_indices"], 2),
    **dict.fromkeys(["fractional_max_pool3d", "max_pool3d_with_indices"], 3),
}
_RANKS = {
    getattr(aten, name + suffix).default: rank
    for name, rank in _WINDOWS.items()
    for suffix in ("", "_backward")
} | {aten.max_unpool2d.default: 2, aten.max_unpool3d.default: 3}

_RESIZES = (
    "_upsample_bicubic2d_aa",
    "_upsample_bilinear2d_aa",
    "_upsample_nearest_exact1d",
    "_upsample_nearest_exact2d",
    "_upsample_nearest_exact3d",
    "upsample_bicubic2d",
    "upsample_bilinear2d",
    "upsample_linear1d",
    "upsample_nearest1d",
    "upsample_nearest2d",
    "upsample_nearest3d",
    "upsample_trilinear3d",
)


@rule_for(*_RANKS)
def _window(rule: OpRule, x: Slot, *_: Any) -> None:
    count = x.rank - _RANKS[rule.target]
    # A fractional pool's random numbers have a batch even if the image has none.
    if len({slot.shape[:count] for slot in rule.slots}) == 1:
        rule.add_leading(count, *rule.slots)


@rule_for(*(getattr(aten, name).default for name in _RESIZES))
def _resize(rule: OpRule, *_: Any) -> None:
    rule.add_leading(2, *rule.slots)


@rule_for(*(getattr(aten, f"{name}_backward").default for name in _RESIZES))
def _resize_backward(rule: OpRule, *_: Any) -> None:
    _resize(rule)
    rule.pass_shape(2)


@rule_for(aten.im2col.default, aten.col2im.default)
def _columns(rule: OpRule, *_: Any) -> None:
    columns, image = sorted(rule.slots, key=lambda slot: slot.rank)
    rule.add_leading(image.rank - 3, image, columns)
    rule.add_major(image[-3], columns[-2], size=image.shape[-3])


@rule_for(aten.pixel_shuffle.default, aten.pixel_unshuffle.default)
def _shuffle_pixels(rule: OpRule, x: Slot, _: int) -> None:
    for dim, extents in enumerate(zip(x.shape, rule.result.shape, strict=True)):
        rule.add_major(x[dim], rule.result[dim], size=min(extents))


@rule_for(aten.channel_shuffle.default)
def _shuffle_channels(rule: OpRule, *_: Any) -> None:
    rule.add_broadcast(*rule.slots, but=[1])
