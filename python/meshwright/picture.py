"""Drawings of the tiles that devices hold."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from ._checks import check_type
from ._files import write_text
from .sharding import NamedSharding

_COLOURS = ("#cfe0fb", "#fde0c2", "#cdeccf", "#f8d0d4", "#e0d4f5", "#f6edb5", "#c5ebec", "#e3e3e3")
_MAX_TILES = 1024
# In pixels.
_SIDE = 144
_CHARACTER = 7
_LEFT, _TOP, _GAP = 40, 64, 16
_ROW_WIDTH = 1024


@dataclass(frozen=True, repr=False)
class Picture:
    """An SVG image, which a notebook shows inline."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(path, self.svg)

    def _repr_svg_(self) -> str:
        return self.svg


def _spell_out(name: str) -> str:
    """XML has no way to hold most control characters, or a lone surrogate."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{" " * bool(attributes)}{attributes}>{escape(content)}</text>'


def _list_devices(devices: Sequence[int]) -> str:
    if len(devices) > 2 and devices[-1] - devices[0] == len(devices) - 1:
        return f"{devices[0]}-{devices[-1]}"
    return ", ".join(map(str, devices if len(devices) <= 4 else [*devices[:2], "...", devices[-1]]))


class _Panel:
    """One tensor. Rows and columns are two of its dimensions, among them those that are split."""

    def __init__(self, name: str, shape: Sequence[int], sharding: NamedSharding) -> None:
        tiles = sharding.tiles(shape)
        dims = range(len(shape))
        split = [dim for dim in dims if any(tile[dim] != tiles[0][dim] for tile in tiles)]
        if len(split) > 2:
            raise ValueError(f"cannot draw {sharding.spec}, which splits more than two dimensions")
        whole = [dim for dim in reversed(dims) if dim not in split]
        shown = sorted([*split, *whole][:2])
        # A vector is one row, and a scalar one cell.
        missing = 2 - len(shown)
        self.holders: dict[tuple[tuple[int, int], ...], list[int]] = {}
        for device, tile in enumerate(tiles):
            ranges = [(0, 1)] * missing + [(tile[dim].start, tile[dim].stop) for dim in shown]
            if all(start < stop for start, stop in ranges):
                self.holders.setdefault(tuple(ranges), []).append(device)
        if len(self.holders) > _MAX_TILES:
            raise ValueError(f"cannot draw {len(self.holders)} tiles; the most is {_MAX_TILES}")

        self.rank = len(shown)
        self.rows, self.columns = (sorted({key[side] for key in self.holders}) for side in (0, 1))
        extents = " \N{MULTIPLICATION SIGN} ".join(map(str, shape)) or "scalar"
        self.title = _spell_out(f"{name}  {extents}").strip()
        self.subtitle = _spell_out(repr(sharding.spec))
        if len(shape) > 2:
            self.subtitle += f", dims {shown[0]} and {shown[1]}"
        label = max((len(_list_devices(devices)) for devices in self.holders.values()), default=0)
        self.cell_width = max(_SIDE / max(len(self.columns), 1), (label + 2) * _CHARACTER, 32)
        self.cell_height = max(_SIDE / max(len(self.rows), 1), 22) if self.rank == 2 else 32
        heading = max(len(self.title), len(self.subtitle)) * _CHARACTER
        self.width = _LEFT + max(len(self.columns) * self.cell_width, heading) + _GAP
        self.height = _TOP + len(self.rows) * self.cell_height + _GAP

    def _draw_indices(self) -> Iterator[str]:
        if self.rank < 1 or not self.holders:
            return
        for index, edge in enumerate([0, *(stop for _, stop in self.columns)]):
            yield _text(
                _LEFT + index * self.cell_width, _TOP - 5, str(edge), 'text-anchor="middle"'
            )
        if self.rank == 2:
            for index, (_, edge) in enumerate(self.rows, 1):
                y = _TOP + index * self.cell_height + 3
                yield _text(_LEFT - 5, y, str(edge), 'text-anchor="end"')

    def draw(self) -> Iterator[str]:
        yield _text(_LEFT, 20, self.title, 'font-weight="bold" xml:space="preserve"')
        yield _text(_LEFT, 38, self.subtitle)
        yield '<g font-size="10" fill="#626b7e">'
        yield from self._draw_indices()
        yield "</g>"
        for number, ((row, column), devices) in enumerate(sorted(self.holders.items())):
            x = _LEFT + self.columns.index(column) * self.cell_width
            y = _TOP + self.rows.index(row) * self.cell_height
            yield (
                f'<rect x="{x:g}" y="{y:g}" width="{self.cell_width:g}" '
                f'height="{self.cell_height:g}" fill="{_COLOURS[number % len(_COLOURS)]}" '
                'stroke="#626b7e"/>'
            )
            centre = x + self.cell_width / 2, y + self.cell_height / 2 + 4
            yield _text(*centre, _list_devices(devices), 'text-anchor="middle"')


def draw(tensors: Mapping[str, tuple[Sequence[int], NamedSharding]]) -> Picture:
    """Draws tensors, given by name, shape and sharding. Each tile lists its devices."""
    check_type(tensors, Mapping, "what is drawn")
    elements = []
    x = y = width = height = 0.0
    for name, (shape, sharding) in tensors.items():
        check_type(sharding, NamedSharding, f"the sharding of '{name}'")
        panel = _Panel(name, shape, sharding)
        if x > 0 and x + panel.width > _ROW_WIDTH:
            x, y = 0, height
        elements += [f'<g transform="translate({x:g} {y:g})">', *panel.draw(), "</g>"]
        x += panel.width
        width, height = max(width, x), max(height, y + panel.height)
    size = f'width="{width:g}" height="{height:g}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width:g} {height:g}" '
        'font-family="sans-serif" font-size="12" fill="#1b2130">'
    )
    return Picture("\n".join([head, f'<rect {size} fill="white"/>', *elements, "</svg>\n"]))
