"""Prints the loss of transformer layers of Llama 3 8B's width, with no shardings."""

import argparse

SIZES = {"d": 4096, "f": 14336, "h": 32, "e": 128}
WEIGHTS = {"q": "dhe", "k": "dhe", "v": "dhe", "o": "hed", "up": "df", "down": "fd"}


class Writer:
    """A value is its name and a letter for each dimension."""

    def __init__(self, sizes):
        self.sizes = sizes
        self.lines = []

    def type(self, dims):
        return "tensor<" + "".join(f"{self.sizes[dim]}x" for dim in dims) + "bf16>"

    def add(self, text, dims):
        self.lines.append(f"%{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}", dims

    def apply(self, op, operands, dims):
        names, types = zip(*((name, self.type(dims)) for name, dims in operands), strict=True)
        result = self.type(dims)
        zeros, _ = self.add(f"arith.constant dense<0.0> : {result}", dims)
        ins = f"ins({', '.join(names)} : {', '.join(types)})"
        return self.add(f"{op} {ins} outs({zeros} : {result}) -> {result}", dims)

    def contract(self, lhs, rhs, dims):
        loops = ", ".join(sorted(set(lhs[1] + rhs[1])))
        maps = (f"affine_map<({loops}) -> ({', '.join(d)})>" for d in (lhs[1], rhs[1], dims))
        return self.apply(f"linalg.contract indexing_maps = [{', '.join(maps)}]", [lhs, rhs], dims)

    def layer(self, x, weights):
        q, k, v = (self.contract(x, weights[name], "bshe")[0] for name in "qkv")
        scores = self.contract((q, "bshe"), (k, "bthe"), "bhst")
        chances = self.apply("linalg.softmax dimension(3)", [scores], "bhst")
        mixed = self.contract(chances, (v, "bthe"), "bshe")
        x = self.apply("linalg.add", [x, self.contract(mixed, weights["o"], "bsd")], "bsd")
        hidden = self.apply("linalg.tanh", [self.contract(x, weights["up"], "bsf")], "bsf")
        return self.apply("linalg.add", [x, self.contract(hidden, weights["down"], "bsd")], "bsd")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mesh", nargs="+", default=[], help="for example node=2 gpu=8")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--data", help="the axis that splits the input's batch")
    parser.add_argument("--layers", type=int, default=4)
    args = parser.parse_args()

    writer = Writer(SIZES | {"b": args.batch, "s": 256, "t": 256})
    data = f', mw.sharding = #mw.sharding<@mesh, [{{"{args.data}"}}, {{}}, {{}}]>' * bool(args.data)
    arguments = [f'%x: {writer.type("bsd")} {{mw.name = "x"{data}}}']
    x = ("%x", "bsd")
    for layer in range(args.layers):
        weights = {name: (f"%{name}{layer}", dims) for name, dims in WEIGHTS.items()}
        for name, dims in weights.values():
            arguments.append(f'{name}: {writer.type(dims)} {{mw.name = "{name[1:]}", mw.param}}')
        x = writer.layer(x, weights)
    loss, _ = writer.contract(x, x, "")

    if args.mesh:
        axes = ('"{}"={}'.format(*axis.split("=")) for axis in args.mesh)
        print(f"mw.mesh @mesh = <[{', '.join(axes)}]>")
    print(f"func.func @main({', '.join(arguments)}) -> tensor<bf16> {{")
    print(*writer.lines, f"return {loss} : tensor<bf16>", "}", sep="\n")


if __name__ == "__main__":
    main()
