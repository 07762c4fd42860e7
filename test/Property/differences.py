"""Central finite differences: an oracle for gradients that shares no code with mw-grad."""

import random

from generator.values import join, types

# A long step may cross a kink and a short one drowns in rounding; one must agree.
STEPS = [1e-4, 1e-5, 1e-6, 1e-7]
TOLERANCE = 1e-6


class Probe:
    """A program that moves one parameter at a time along a random direction, by each
    step both ways, and returns all the losses. It is compiled only once."""

    def __init__(self, program, seed):
        rng = random.Random(f"directions {seed}")
        self.program = program
        parameters = [program.arguments[index] for index in program.parameters]
        self.directions = [[rng.uniform(-1, 1) for _ in p.elements] for p in parameters]
        count = len(parameters)
        moves = [[0.0] * count] + [
            [sign * step * (other == moved) for other in range(count)]
            for moved in range(count)
            for step in STEPS
            for sign in (1, -1)
        ]
        # The inputs that follow the program's own.
        self.tensors = [
            *(("f64", p.value.shape, d) for p, d in zip(parameters, self.directions, strict=True)),
            ("f64", (len(moves), count), [step for move in moves for step in move]),
        ]
        loss = program.text.replace("func.func @main", "func.func private @loss")
        self.text = loss.replace(" {mw.param}", "") + self._build_main(len(moves))

    def _build_main(self, trips):
        values = [argument.value for argument in self.program.arguments]
        moves, losses = f"tensor<{trips}x{len(self.directions)}xf64>", f"tensor<{trips}xf64>"
        signature = [f"{value}: {value.type}" for value in values]
        operands, body = list(values), ""
        for n, index in enumerate(self.program.parameters):
            value = values[index]
            signature.append(f"%direction{n}: {value.type}")
            operands[index] = f"%moved{n}"
            body += f"""
    %column{n} = arith.constant {n} : index
    %step{n} = tensor.extract %moves[%trip, %column{n}] : {moves}
    %steps{n} = linalg.fill ins(%step{n} : f64) outs({value} : {value.type}) -> {value.type}
    %move{n} = arith.mulf %steps{n}, %direction{n} : {value.type}
    %moved{n} = arith.addf {value}, %move{n} : {value.type}"""
        return f"""
func.func @main({join(signature)}, %moves: {moves}) -> {losses} {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %trips = arith.constant {trips} : index
  %none = arith.constant dense<0.0> : {losses}
  %all = scf.for %trip = %zero to %trips step %one iter_args(%known = %none) -> ({losses}) {{{body}
    %loss = func.call @loss({join(operands)}) : ({types(values)}) -> tensor<f64>
    %scalar = tensor.extract %loss[] : tensor<f64>
    %next = tensor.insert %scalar into %known[%trip] : {losses}
    scf.yield %next : {losses}
  }}
  return %all : {losses}
}}
"""

    def compare(self, loss, gradients, losses):
        """Describes the first disagreement with the probe's `losses`, or returns None."""
        expected, *moved = losses
        if not abs(loss - expected) <= 1e-9 * (1 + abs(expected)):
            return f"the loss is {loss}, but unsharded it is {expected}"
        pairs = iter(zip(moved[::2], moved[1::2], strict=True))
        for index, gradient, direction in zip(
            self.program.parameters, gradients, self.directions, strict=True
        ):
            terms = [g * d for g, d in zip(gradient, direction, strict=True)]
            slopes = [
                (up - down) / (2 * step) for step, (up, down) in zip(STEPS, pairs, strict=False)
            ]
            scale = 1 + 1e-3 * abs(expected) + min(map(abs, slopes))
            if not any(abs(sum(terms) - slope) <= TOLERANCE * scale for slope in slopes):
                return f"along argument {index} the gradient gives {sum(terms)}, not {slopes}"
        return None
