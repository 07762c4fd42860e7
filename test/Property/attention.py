"""Checks random written-out attention, raised and split, against the same as it was written.

See docs/testing.md.
"""

import argparse
import random
import shlex
import subprocess
import sys
from pathlib import Path

LOOPS = "bhgqkde"
SLOW_MACHINE = Path(__file__).parent.parent / "Transforms/Import/Attention/Inputs/slow.json"
MINUS_INFINITY = "0xFFF0000000000000"


class Writer:
    """A term such as "bqhd" gives the loop of each dimension of a tensor."""

    def __init__(self, rng):
        self.rng, self.lines, self.arguments, self.terms = rng, [], [], {}
        length = rng.choice([5, 8, 13, 16, 18, 36, 48, 144, 300])
        self.extents = {loop: rng.choice([1, 2, 3 if length < 100 else 1]) for loop in "bhgde"}
        self.extents |= {"q": length, "k": length if rng.random() < 0.8 else rng.randint(4, 40)}
        # Without another sign of attention, keys of another length pass for classes.
        if self.extents["k"] != length:
            self.extents["b"] = 2

    def get_type(self, term):
        return f"tensor<{''.join(f'{self.extents[loop]}x' for loop in term)}f64>"

    def shuffle(self, term):
        return "".join(self.rng.sample(term, len(term)))

    def add_argument(self, name, term, is_trained=True):
        self.terms[name] = term
        self.arguments.append(f"{name}: {self.get_type(term)}" + " {mw.param}" * is_trained)
        return name

    def add_op(self, name, term, inputs, body):
        """In `body`, the inputs' elements are %x0 and so on, and the old result is %old."""
        self.terms[name] = term
        terms = [*map(self.terms.get, inputs), term]
        loops = [loop for loop in LOOPS if any(loop in each for each in terms)]
        maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in terms)
        kinds = ('"parallel"' if loop in term else '"reduction"' for loop in loops)
        result = self.get_type(term)
        self.lines += [
            f"{name}_zeros = arith.constant dense<0.0> : {result}",
            f"{name} = linalg.generic {{indexing_maps = [{', '.join(maps)}],",
            f"    iterator_types = [{', '.join(kinds)}]}}",
            f"    ins({', '.join(inputs)} : {', '.join(map(self.get_type, terms[:-1]))})",
            f"    outs({name}_zeros : {result}) {{",
            f"^bb0({''.join(f'%x{n}: f64, ' for n in range(len(inputs)))}%old: f64):",
            *(f"%at_{loop} = linalg.index {n} : index" for n, loop in enumerate(loops)),
            *body,
            "linalg.yield %new : f64",
            f"}} -> {result}",
        ]
        return name

    def contract(self, name, term, lhs, rhs):
        body = ["%term = arith.mulf %x0, %x1 : f64", "%new = arith.addf %old, %term : f64"]
        return self.add_op(name, term, [lhs, rhs], body)

    def change(self, name, scores, body, *others):
        return self.add_op(name, self.terms[scores], [scores, *others], body)

    def hide_unless(self, name, scores, condition, *others):
        """No condition hides the key at `%own`, nearest to the query, so no row is empty."""
        hidden = self.rng.choice([MINUS_INFINITY, "-1.0e30"])
        own = "%own" if self.extents["k"] < self.extents["q"] else "%at_q"
        body = [
            f"%last = arith.constant {self.extents['k'] - 1} : index",
            "%own = arith.minui %at_q, %last : index",
            *(line.replace("%own", own) for line in condition),
            f"%hidden = arith.constant {hidden} : f64",
            "%new = arith.select %sees, %x0, %hidden : f64",
        ]
        return self.change(name, scores, body, *others)

    def modify(self, scores):
        rng = self.rng
        scale = ["%scale = arith.constant 1.5 : f64", "%new = arith.mulf %x0, %scale : f64"]
        scores = self.change("%scaled", scores, scale)
        if rng.random() < 0.3:
            scores = self.change("%capped", scores, ["%new = math.tanh %x0 : f64"])
        if rng.random() < 0.4:
            term = self.shuffle(rng.choice(["bk", "hgqk", "qk", "bq", "hg"]))
            bias = self.add_argument("%bias", term, is_trained=rng.random() < 0.5)
            kind = "addf" if "k" in term else "mulf"
            scores = self.change("%biased", scores, [f"%new = arith.{kind} %x0, %x1 : f64"], bias)
        for name, chance, (first, second), reach in (
            ("%causal", 0.7, ("%at_k", "%own"), rng.choice([0, 0, 0, 2])),
            ("%window", 0.35, ("%own", "%at_k"), rng.choice([0, 3, 7, 130])),
        ):
            condition = [
                f"%distance = arith.subi {first}, {second} : index",
                f"%reach = arith.constant {reach} : index",
                "%sees = arith.cmpi sle, %distance, %reach : index",
            ]
            if rng.random() < chance:
                scores = self.hide_unless(name, scores, condition)
        if rng.random() < 0.25:
            # Packed documents: the sign of a token's number says which it is in.
            documents = [self.add_argument(f"%of_{loop}", f"b{loop}", False) for loop in "qk"]
            condition = [
                "%product = arith.mulf %x1, %x2 : f64",
                "%zero = arith.constant 0.0 : f64",
                "%same = arith.cmpf ogt, %product, %zero : f64",
                "%itself = arith.cmpi eq, %own, %at_k : index",
                "%sees = arith.ori %same, %itself : i1",
            ]
            scores = self.hide_unless("%packed", scores, condition, *documents)
        return scores

    def write(self):
        rng = self.rng
        query = self.add_argument("%query", rng.choice(["bqhgd", "bhgqd"]))
        key, value = (
            self.add_argument(name, rng.choice([f"bkh{feature}", f"bhk{feature}"]))
            for name, feature in (("%key", "d"), ("%value", "e"))
        )
        logits = self.modify(self.contract("%scores", self.shuffle("bhgqk"), query, key))
        term = self.terms["%weights"] = self.terms[logits]
        scores = self.get_type(term)
        self.lines.append(
            f"%weights = linalg.softmax dimension({term.index('k')}) ins({logits} : {scores}) "
            f"outs({logits} : {scores}) -> {scores}"
        )
        weights = "%weights"
        if rng.random() < 0.25:
            kept = self.add_argument("%kept", rng.choice(["bhgqk", "qk"]), rng.random() < 0.3)
            weights = self.change("%dropped", weights, ["%new = arith.mulf %x0, %x1 : f64"], kept)
        output = self.contract("%output", rng.choice(["bqhge", "bhgqe"]), weights, value)
        self.contract("%loss", "", output, self.add_argument("%target", "bqhge", False))

        sizes = rng.choice(
            [(2, 1, 1), (3, 1, 1), (4, 1, 1), (6, 1, 1), (1, 4, 1), (2, 2, 1), (2, 3, 1), (2, 2, 2)]
        )
        return "\n".join(
            [
                "mw.mesh @mesh = <topology cp={}, ulysses={}, tp={}>".format(*sizes),
                f"func.func @main({', '.join(self.arguments)}) -> tensor<f64> {{",
                *self.lines,
                "return %loss : tensor<f64>",
                "}",
            ]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("keep", type=Path, help="where failing programs stay")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds to run")
    options = parser.parse_args()
    options.keep.mkdir(parents=True, exist_ok=True)

    failures = []
    for seed in range(options.seed, options.seed + options.count):
        source = options.keep / f"attention-{seed}.mlir"
        source.write_text(Writer(rng := random.Random(seed)).write())
        # On the slow machine, balancing a causal ring pays even at these sizes.
        flags = ["--sequence-parallel", "--grad", "--check", "--atol=1e-9"]
        flags += rng.sample(
            ["--recompute=full", "--regather", f"--zero={rng.randrange(4)}"], seed % 3
        )
        command = ["mw-run", str(source), *flags, *[f"--machine={SLOW_MACHINE}"] * (seed % 3 > 0)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if done.returncode == 0:
            source.unlink()
            continue
        failures.append(seed)
        print(f"FAILED: {shlex.join(command)}\n{(done.stderr + done.stdout)[-1500:]}", flush=True)
    print(f"{options.count - len(failures)} of {options.count} programs passed")
    if failures:
        sys.exit(f"failing seeds: {' '.join(map(str, failures))}")


if __name__ == "__main__":
    main()
