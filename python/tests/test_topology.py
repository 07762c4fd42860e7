import pytest
from programs import identity

import meshwright as mw
from meshwright import Mesh, NamedSharding, P, SubAxis, Topology


def test_a_group_stands_for_its_axes():
    mesh = Mesh(x=2, y=4, groups={"g": ["x", SubAxis("y", 2, 2)]})
    program = mw.compile(identity("tensor<4xi32>"), mesh, in_shardings=P("g"))
    assert program.mesh == mesh != Mesh(x=2, y=4)
    y = program([0, 1, 2, 3])
    assert [y.shard(device).item() for device in range(8)] == [0, 1, 0, 1, 2, 3, 2, 3]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"g": "z"}, 'unknown axis "z"'),
        ({"x": []}, "name of an axis"),
        ({"g": ["x", "x"]}, "overlap"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(mw.CompileError, match=message):
        NamedSharding(Mesh(x=2, groups=groups), P()).tiles([])


def test_a_topology_is_the_mesh_of_that_spelling():
    code = identity("tensor<4xi32>")
    program = mw.compile(code, Topology(dp=2, tp=2, ep=4), in_shardings=P("ep"))
    assert program.mesh == mw.compile(f"mw.mesh @m = <topology dp=2, tp=2, ep=4>\n{code}").mesh
    assert program([5, 6, 7, 8]).shard(2).tolist() == [7]


def test_the_ranks_of_a_topology():
    topology = Topology(world=8, tp=2, ep=4)
    assert (topology.kind, topology.is_cross_dp_ep) == ("partial_ep", True)
    assert topology.ranks["expert_dp"] == [[0, 4], [1, 5], [2, 6], [3, 7]]
    place = topology.locate(5, per_node=4)
    assert (place.node, place.local_rank, place.coordinates["dp"]) == (1, 1, 2)
    assert (place.ranks["tp"], place.indices["tp"]) == ([4, 5], 1)
    with pytest.raises(ValueError, match="rank"):
        topology.locate(8)


def test_sizes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="ep"):
        Topology(dp=2, tp=2, ep=3)
