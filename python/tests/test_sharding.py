from xml.etree import ElementTree

import pytest
from programs import identity, matmul, named_vectors

import meshwright as mw
from meshwright import Mesh, NamedSharding, P


def test_meshes_compare_by_value():
    assert mw.make_mesh((2, 4), ("dp", "tp")) == Mesh(dp=2, tp=4) == Mesh({"dp": 2, "tp": 4})
    assert Mesh(dp=2, tp=4) != Mesh(tp=4, dp=2)
    assert Mesh(x=2, device_ids=[0, 1]) == Mesh(x=2) != Mesh(x=2, device_ids=[1, 0])
    assert Mesh(dp=2, tp=4).size == 8


def test_specs_compare_by_meaning():
    assert P("x", None) == P(("x",), ()) == P("x")
    assert P("x") != P(None, "x")
    assert P(("x", "y")) != P(("y", "x"))
    assert P(P.UNCONSTRAINED) != P()
    assert P(unreduced={"x"}) != P()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Mesh(x=0), ValueError, "size of 'x'"),
        (lambda: Mesh(x=2**64 + 2), ValueError, "size of 'x'"),
        (lambda: Mesh(x=2.5), TypeError, "integer"),
        (lambda: Mesh(x=2, device_ids=[0, 0]), ValueError, "permutation"),
        (lambda: mw.make_mesh((2, 2), ("x", "x")), ValueError, "name of its own"),
        (lambda: P(0), TypeError, "a mesh axis is a name"),
        (lambda: mw.SubAxis("x", 1, 0), ValueError, "size"),
        (lambda: NamedSharding(Mesh(x=2), P("y")).tiles([4]), mw.CompileError, 'unknown axis "y"'),
        (lambda: NamedSharding(Mesh(x=2), P("x", "x")).tiles([4, 4]), mw.CompileError, "twice"),
        (lambda: NamedSharding(Mesh(x=2), P("x")).tiles([]), mw.CompileError, "rank 0"),
        (lambda: NamedSharding(Mesh(x=2**30), P("x")).tiles([4]), ValueError, "too many"),
    ],
)
def test_bad_values_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_tiles_are_uneven_and_follow_device_ids():
    sharding = NamedSharding(Mesh(x=4, device_ids=[3, 0, 1, 2]), P("x"))
    rows = [slice(3, 6), slice(6, 9), slice(9, 10), slice(0, 3)]
    assert sharding.tiles((10, 2)) == [(row, slice(0, 2)) for row in rows]


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        (P("x"), '[{"x"}, {}]>'),
        (P(None, ("y", "x")), '[{}, {"y", "x"}]>'),
        (P(mw.SubAxis("y", 2, 2), "x"), '[{"y":(2)2}, {"x"}]>'),
        (P("x", unreduced={"y"}, combiner="max"), '[{"x"}, {}], unreduced=max{"y"}>'),
    ],
)
def test_a_spec_reaches_the_ir_and_comes_back(spec, text):
    program = mw.compile(identity("tensor<8x8xf32>"), Mesh(x=2, y=4), in_shardings=spec)
    assert f"#mw.sharding<@mesh, {text}" in program.ir("input")
    assert program.arguments[0].sharding == NamedSharding(Mesh(x=2, y=4), spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [(P(None, P.UNCONSTRAINED), P(None, "x")), (None, P(None, "x")), (P(), P())],
)
def test_only_open_dimensions_are_propagated_to(spec, expected):
    program = mw.compile(matmul(), Mesh(x=2), in_shardings=[P(), spec], out_shardings=P(None, "x"))
    assert program.arguments[1].sharding.spec == expected


NAMES = ("layers.0.q_proj.weight", "layers.1.q_proj.weight", "layers[0].bias", "head")


def get_specs(patterns):
    program = mw.compile(named_vectors(*NAMES), Mesh(x=2, y=2), in_shardings=patterns)
    return [port.sharding.spec for port in program.arguments]


def test_the_first_pattern_that_matches_wins():
    patterns = {"*.1.*": P("y"), "*.q_proj.weight": P("x"), "layers[0].*": P(("x", "y")), "*": P()}
    assert get_specs(patterns) == [P("x"), P("y"), P(("x", "y")), P()]


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ({"*.k_proj.weight": P("x")}, r"'\*.k_proj.weight' matches no argument; did you mean 'lay"),
        ({"zzz": P("x")}, "the names are 'layers.0"),
        ({"*": P(), "head": P("x")}, r"'head' has no effect.*'\*' comes before"),
        ({"head": P("x", "y")}, "more entries than 'head' has dimensions"),
        ([P("x")], r"4 argument\(s\), but 1 spec"),
    ],
)
def test_a_spec_without_a_place_is_an_error(patterns, message):
    with pytest.raises(ValueError, match=message):
        get_specs(patterns)


def test_names_are_not_pasted_into_the_ir():
    axis = 'a"}]> \\ \N{GREEK SMALL LETTER ALPHA}\n'
    program = mw.compile(identity("tensor<4xf32>"), Mesh({axis: 2}), in_shardings=P(axis))
    assert program.results[0].sharding == NamedSharding(Mesh({axis: 2}), P(axis))


def test_a_picture_labels_each_tile_with_its_devices():
    picture = mw.draw({"<w>": ((5, 8), NamedSharding(Mesh(x=2, y=2, z=2), P("x", "z")))})
    texts = [
        node.text for node in ElementTree.fromstring(picture._repr_svg_()).findall(".//{*}text")
    ]
    assert texts[0].startswith("<w>")
    assert texts[2:] == ["0", "4", "8", "3", "5", "0, 2", "1, 3", "4, 6", "5, 7"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mesh((2, 4)), "the shape of a mesh must be a Mapping"),
        (lambda: Mesh(x=2.0), "the size of 'x' must be an integer, not 2.0"),
        (lambda: Mesh(x=2, groups=["x"]), "groups must be a Mapping"),
        (lambda: Mesh(x=2, groups={1: "x"}), "the name of an axis or a group must be a str"),
        (lambda: Mesh(x=2, y=2, groups={"all": {"x", "y"}}), "the order of axes matters"),
        (lambda: P({"x", "y"}), "the order of axes matters"),
        (lambda: P(unreduced={"x"}, combiner=max), "combiner must be a str"),
        (lambda: mw.SubAxis(0, 1, 2), "the name of an axis must be a str"),
        (lambda: NamedSharding(P("x"), Mesh(x=2)), "the mesh of a NamedSharding must be a Mesh"),
        (lambda: NamedSharding(Mesh(x=2), "x"), "must be a PartitionSpec"),
        (lambda: mw.draw({"w": ([4], P("x"))}), "the sharding of 'w' must be a NamedSharding"),
    ],
)
def test_a_wrong_type_is_refused_at_once(make, message):
    with pytest.raises(TypeError, match=message):
        make()


def test_a_picture_spells_out_control_characters(tmp_path):
    name = 'a"\0\x1b\n\udcff\uffff\N{MICRO SIGN}'
    mw.draw({name: ((4,), NamedSharding(Mesh({"\x01'": 2}), P("\x01'")))}).save(tmp_path / "svg")
    texts = [node.text for node in ElementTree.parse(tmp_path / "svg").findall(".//{*}text")]
    assert texts[:2] == ['a"\\x00\\x1b\\n\\udcff\\uffff\N{MICRO SIGN}  4', 'P("\\x01\'")']
