"""Small programs that several tests use."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
BLOCK = ROOT / "examples/transformer_block.mlir"
# On this machine, balancing a causal ring pays at any size.
SLOW_MACHINE = str(ROOT / "test/Transforms/Import/Attention/Inputs/slow.json")


def matmul(m=4, k=6, n=8, names=("x", "w")):
    x, w, y = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""
func.func @main(%x: {x} {{mw.name = "{names[0]}"}}, %w: {w} {{mw.name = "{names[1]}"}}) -> {y} {{
  %zeros = arith.constant dense<0.0> : {y}
  %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zeros : {y}) -> {y}
  return %y : {y}
}}"""


def identity(type_):
    return f"func.func @main(%x: {type_}) -> {type_} {{ return %x : {type_} }}"


def named_vectors(*names):
    arguments = ", ".join(f'%a{i}: tensor<8xf32> {{mw.name = "{n}"}}' for i, n in enumerate(names))
    return f"func.func @main({arguments}) {{ return }}"


# The sum of the squares of x @ w.
LOSS = """
func.func @main(%x: tensor<4x6xf32> {mw.name = "x"}, %w: tensor<6x8xf32> {mw.name = "w"})
    -> tensor<f32> {
  %zeros = arith.constant dense<0.0> : tensor<4x8xf32>
  %y = linalg.matmul ins(%x, %w : tensor<4x6xf32>, tensor<6x8xf32>)
                     outs(%zeros : tensor<4x8xf32>) -> tensor<4x8xf32>
  %squares = arith.mulf %y, %y : tensor<4x8xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%squares : tensor<4x8xf32>)
      outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}"""
