"""Usage: large.py KIND SIZE. Prints a program that is large in one way."""

import sys

MESH = 'mw.mesh @mesh = <["x"=2]>\n'


def regions(size):
    body = "scf.if %c {\n" * size + 'cf.assert %c, "holds"\n' + "}\n" * size
    return f"func.func @main(%c: i1) {{\n{body}return\n}}"


def loops(size):
    tensor = "tensor<4xf32>"
    text = f"func.func @main(%v0: {tensor}, %n: index) -> {tensor} {{\n"
    for i in range(size):
        text += f"%r{i} = affine.for %i{i} = 0 to %n iter_args(%v{i + 1} = %v{i}) -> {tensor} {{\n"
    text += f"%r{size} = math.exp %v{size} : {tensor}\n"
    text += "".join(f"affine.yield %r{i} : {tensor}\n}}\n" for i in range(size, 0, -1))
    return f"{text}return %r0 : {tensor}\n}}"


def dimensions(size):
    return f"func.func private @f(tensor<{'1x' * size}f32>)"


def brackets(size):
    return f"func.func private @f() attributes {{a.b = {'[' * size}{']' * size}}}"


def aliases(size, uses=1):
    lines = [f"#a{i + 1} = [{', '.join([f'#a{i}'] * uses)}]\n" for i in range(size)]
    return f"#a0 = []\n{''.join(lines)}func.func private @f() attributes {{a.b = #a{size}}}"


def doubling_aliases(size):
    return aliases(size, uses=2)


def negations(size):
    return f"#map = affine_map<(i) -> ({'- ' * size}i)>"


def calls(size, uses=1):
    functions = ["func.func private @f0(%v0: f32) -> f32 { return %v0 : f32 }"]
    for i in range(size):
        name = "@main" if i == size - 1 else f"private @f{i + 1}"
        body = "".join(f"%v{k + 1} = call @f{i}(%v{k}) : (f32) -> f32\n" for k in range(uses))
        functions.append(f"func.func {name}(%v0: f32) -> f32 {{\n{body}return %v{uses} : f32\n}}")
    return "\n".join(functions)


def doubling_calls(size):
    return calls(size, uses=2)


def elements(size):
    tensor = f"tensor<{2 ** (size // 2)}x{2 ** (size - size // 2)}xf64>"
    sharding = '{mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>}'
    return f"func.func @main(%a: {tensor} {sharding}) -> {tensor} {{ return %a : {tensor} }}"


print(MESH + globals()[sys.argv[1]](int(sys.argv[2])))
