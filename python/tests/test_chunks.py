import numpy as np
import pytest
from programs import identity

import meshwright as mw
from meshwright import Mesh, P

FUSED = """
func.func @main(%x: tensor<7xf32> {mw.chunks = {dim = 0, sizes = [4, 3]}}) -> tensor<7xf32> {
  %0 = arith.negf %x : tensor<7xf32>
  return %0 : tensor<7xf32>
}"""


def test_each_chunk_is_split_on_its_own():
    program = mw.compile(FUSED, Mesh(x=2), in_shardings=P("x"))
    assert program.arguments[0].chunks == program.results[0].chunks == (0, (4, 3))
    result = program(-np.arange(7))
    np.testing.assert_array_equal(result.shard(0), [0, 1, 4, 5])
    np.testing.assert_array_equal(program(result), -np.arange(7))
    assert "arg0[1]  3" in program.draw("arg0").svg

    plain = mw.compile(identity("tensor<7xf32>"), Mesh(x=2), in_shardings=P("x"))
    with pytest.raises(mw.RunError, match="split by other chunks"):
        plain(result)
