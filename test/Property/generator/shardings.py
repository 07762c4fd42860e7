"""Random meshes and shardings.

These draw from a generator of their own, so a seed gives the same computation
with and without annotations.
"""

import math

from .values import join

MAX_DEVICES = 24
AXIS_SIZES = [1, 2, 2, 2, 2, 3, 3, 4, 4, 6, 6, 8, 12]
FLOAT_COMBINERS = ["product", "max", "min", "maxnum", "minnum"]
INTEGER_COMBINERS = ["product", "max", "min", "umax", "umin", "and", "or", "xor"]


class NoSharder:
    """Leaves the program whole, on one device."""

    def declarations(self):
        return ['mw.mesh @mesh = <["x"=1]>']

    def maybe(self, value, place):
        return None

    def choose(self, value, place):
        return None


class Sharder:
    def __init__(self, rng, differentiable):
        self.rng = rng
        self.differentiable = differentiable
        count = rng.choice([1, 2, 2, 2, 3, 3, 4])
        sizes = [MAX_DEVICES + 1]
        while math.prod(sizes) > MAX_DEVICES:
            sizes = rng.choices(AXIS_SIZES, k=count)
        self.sub_axis_chance = rng.choice([0, 0.3, 0.8])
        if rng.random() < 0.15:
            # Sub-axes that are cut from one axis in different ways will meet often.
            sizes, self.sub_axis_chance = [rng.choice([6, 6, 12])], 0.9
        self.axes = dict(zip("xyzw", sizes, strict=False))
        self.devices = math.prod(sizes)
        self.order = ""
        if rng.random() < 0.15:
            self.order = f", device_ids={rng.sample(range(self.devices), self.devices)}"
        self.has_flat_mesh = rng.random() < 0.05
        # Few annotations leave the choices to propagation; many force odd ones.
        self.density = {
            "argument": rng.choice([0.4, 0.8, 1]),
            "result": rng.choice([0, 0.5, 1]),
            "op": rng.choice([0, 0.05, 0.2, 0.5]),
        }

    def declarations(self):
        axes = join(f'"{name}"={size}' for name, size in self.axes.items())
        lines = [f"mw.mesh @mesh = <[{axes}]{self.order}>"]
        if self.has_flat_mesh:
            lines.append(f'mw.mesh @flat = <["all"={self.devices}]{self.order}>')
        return lines

    def maybe(self, value, place):
        """A sharding for an "argument", a "result" or an "op", or None."""
        if value.shape is None or self.rng.random() >= self.density[place]:
            return None
        return self.choose(value, place)

    def choose(self, value, place):
        rng = self.rng
        mesh, parts = "@mesh", self._cut_axes()
        if self.has_flat_mesh and rng.random() < 0.3:
            mesh, parts = "@flat", ['"all"']
        dims = [[] for _ in value.shape]
        static = [axes for axes, extent in zip(dims, value.shape, strict=True) if extent != "?"]
        replicated, unreduced = [], []
        unreduced_chance = 0.5 if rng.random() < 0.15 else 0
        for part in parts:
            if rng.random() < unreduced_chance:
                unreduced.append(part)
            elif static and rng.random() < 0.7:
                rng.choice(static).append(part)
            elif rng.random() < 0.15:
                replicated.append(part)

        text = f"{mesh}, [{join(map(self._format_dim, dims))}]"
        if replicated:
            text += f", replicated={{{join(replicated)}}}"
        if unreduced:
            text += f", unreduced={self._combiner(value, place)}{{{join(unreduced)}}}"
        return f"<{text}>"

    def _cut_axes(self):
        """All axes in random order. Each call may cut one anew: 6 as 2 x 3 or 3 x 2."""
        parts = []
        for name, size in self.axes.items():
            sizes = [size]
            while self.rng.random() < self.sub_axis_chance:
                divisors = [d for d in range(2, sizes[-1]) if sizes[-1] % d == 0]
                if not divisors:
                    break
                major = self.rng.choice(divisors)
                sizes[-1:] = [major, sizes[-1] // major]
            for index, part in enumerate(sizes):
                suffix = f":({math.prod(sizes[:index])}){part}" if part < size else ""
                parts.append(f'"{name}"{suffix}')
        self.rng.shuffle(parts)
        return parts

    def _format_dim(self, axes):
        is_open = self.rng.random() < 0.2
        has_priority = (axes or is_open) and self.rng.random() < 0.1
        priority = f"p{self.rng.randrange(3)}" if has_priority else ""
        return f"{{{join([*axes, '?'] if is_open else axes)}}}{priority}"

    def _combiner(self, value, place):
        # mw-grad refuses a parameter or a loss that is pending under anything but a sum.
        if (self.differentiable and place != "op") or self.rng.random() < 0.6:
            return ""
        return self.rng.choice(FLOAT_COMBINERS if value.is_float else INTEGER_COMBINERS)
