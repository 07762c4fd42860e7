"""Ops that StableHLO's lowering to Linalg gives other values than XLA, or leaves behind."""

from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from ._mlir import ForeignModule, find_location, is_ordered, refuse


def _fill(tensor_type: Any, element: Any) -> Any:
    return stablehlo.constant(ir.DenseElementsAttr.get_splat(tensor_type, element))


def _saturate(op: Any) -> Any:
    """XLA converts a float to the nearest integer in range, and NaN to zero."""
    source, target = op.operands[0], op.result.type
    real, integer = source.type.element_type, target.element_type
    if not (isinstance(real, ir.FloatType) and isinstance(integer, ir.IntegerType)):
        return None
    lowest = 0 if integer.is_unsigned else -(2 ** (integer.width - 1))
    end = lowest + 2**integer.width
    result = stablehlo.convert(target, source)
    for direction, bound, value in (("NE", None, 0), ("LE", lowest, lowest), ("GE", end, end - 1)):
        other = source if bound is None else _fill(source.type, ir.FloatAttr.get(real, bound))
        applies = stablehlo.compare(source, other, stablehlo.ComparisonDirectionAttr.get(direction))
        limit = _fill(target, ir.Attribute.parse(f"{value} : {integer}"))
        result = stablehlo.select(applies, limit, result)
    return result


def _extend_operands(op: Any) -> None:
    """The lowering would extend unsigned factors by their top bit."""
    for index, operand in enumerate(op.operands):
        own = operand.type.element_type
        if isinstance(own, ir.IntegerType) and (own.is_unsigned or own.width == 1):
            wide = ir.RankedTensorType.get(operand.type.shape, op.result.type.element_type)
            op.operands[index] = stablehlo.convert(wide, operand)


def _reduce_along_something(op: Any) -> None:
    """The lowering leaves a reduction over no dimension, as in `jnp.unique`."""
    if len(op.attributes["dimensions"]) > 0:
        return
    op.attributes["dimensions"] = ir.DenseI64ArrayAttr.get([0])
    for index in range(len(op.results)):
        own = op.operands[index].type
        longer = ir.RankedTensorType.get([1, *own.shape], own.element_type)
        op.operands[index] = stablehlo.reshape(longer, op.operands[index])


_RULES = {
    "stablehlo.convert": _saturate,
    "stablehlo.convolution": _extend_operands,
    "stablehlo.dot_general": _extend_operands,
    "stablehlo.reduce": _reduce_along_something,
}


def correct(module: ForeignModule) -> None:
    for op in module.find(is_ordered):
        raise refuse(
            f"cannot import '{op.name}': it calls {op.attributes['call_target_name']}, which only "
            "the framework has",
            find_location(op.location),
        )
    for op in module.find(lambda op: op.name in _RULES):
        with op.context, op.location, ir.InsertionPoint(op):
            replacement = _RULES[op.name](op)
        if replacement is not None:
            op.result.replace_all_uses_with(replacement)
            op.erase()
