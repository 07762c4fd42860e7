
// The mesh, and how a tensor is tiled over it.

const axisSizes = report.mesh.map((axis) => axis.size);
const axisStrides = axisSizes.map((_, axis) => product(axisSizes.slice(axis + 1)));
const deviceCount = product(axisSizes);
const maxCells = 32768;
const drawnDevices = Math.min(deviceCount, maxCells);

const groupSize = (refs) => product(refs.map((ref) => ref.size));
const strideOf = (ref) => (axisStrides[ref.axis] * axisSizes[ref.axis]) / (ref.preSize * ref.size);
const coordinate = (position, ref) => Math.floor(position / strideOf(ref)) % ref.size;
const indexAlong = (position, refs) => refs.reduce((index, ref) => index * ref.size + coordinate(position, ref), 0);
const firstInGroup = (position, refs) => position - sum(refs.map((ref) => coordinate(position, ref) * strideOf(ref)));
const deviceId = (position) => deviceIds[position] ?? position;

/** The inverse of `indexAlong`, for the group of device 0. */
function positionAlong(index, refs) {
  let position = 0;
  for (const ref of [...refs].reverse()) {
    position += (index % ref.size) * strideOf(ref);
    index = Math.floor(index / ref.size);
  }
  return position;
}

function describeDevice(position) {
  const place = report.mesh.map(({ name, size }, axis) => `${name}=${Math.floor(position / axisStrides[axis]) % size}`);
  return `Device ${deviceId(position)} (${place.join(", ")})`;
}

/** Rows that end where an axis does, or else where a part of one does, and are not far from square. */
const meshColumns = (() => {
  const ideal = Math.sqrt(drawnDevices);
  const distance = (columns) => Math.abs(Math.log2(columns / ideal) - 0.1);
  const wholeAxes = [deviceCount, ...axisStrides];
  const partAxes = axisSizes.flatMap((size, axis) =>
    Array.from({ length: Math.min(size, 512) }, (_, index) => index + 1)
      .filter((part) => size % part === 0)
      .map((part) => part * axisStrides[axis]));
  for (const candidates of [wholeAxes, partAxes]) {
    const [best] = candidates.sort((a, b) => distance(a) - distance(b));
    if (distance(best) < 1.2) return best;
  }
  return Math.ceil(ideal);
})();

function describeMeshGrid() {
  const names = (keep) => report.mesh.filter((axis, index) => axis.size > 1 && keep(axisStrides[index], axis.size))
    .map((axis) => axis.name).join(", ");
  const down = names((stride, size) => stride * size > meshColumns);
  const across = names((stride) => stride < meshColumns);
  const directions = [down && `\u2193 ${down}`, across && `\u2192 ${across}`].join(" ");
  return `${drawnDevices < deviceCount ? `First ${formatCount(drawnDevices)} devices` : "Mesh"} ${directions}`;
}

/**
 * The color of a cell among `count` in rows. A few get distant hues. Many would look like noise that way, so there the
 * hue follows the longer side of the grid and the lightness the shorter.
 */
function cellColor(index, count, columns = 1) {
  if (count <= 16) return `hsl(${(215 + index * 137.508) % 360} 60% 72%)`;
  const sides = [[Math.floor(index / columns), count / columns], [index % columns, columns]];
  const [hue, shade] = sides.sort((a, b) => b[1] - a[1]).map(([place, extent]) => (place + 0.5) / extent);
  return `hsl(${200 + 320 * hue} 62% ${86 - 30 * shade}%)`;
}

/**
 * A canvas of `count` cells in rows. `describe(index)` gives a cell's color, label and whether it is marked. Partial
 * results are drawn with a corner cut off.
 */
function cellGrid({ count, columns, width, height, caption, isPartial, describe, onPoint }) {
  const canvas = element("canvas", { role: "img", ariaLabel: caption });
  const cellWidth = width / columns;
  const cellHeight = height / Math.ceil(count / columns);
  const [w, h] = [cellWidth, cellHeight].map((side) => side - (side >= 16 ? 2 : side >= 4 ? 1 : 0));
  const cornerOf = (index) => [(index % columns) * cellWidth, Math.floor(index / columns) * cellHeight];
  canvas.onpointermove = ({ offsetX, offsetY }) => {
    const index = Math.floor(offsetY / cellHeight) * columns + Math.floor(offsetX / cellWidth);
    if (index >= 0 && index < count) onPoint(index);
  };

  function drawCell(context, index, { color, label }) {
    const [x, y] = cornerOf(index);
    const cut = Math.min(w, h, 26) * 0.6;
    context.fillStyle = color;
    if (isPartial && cut > 3) context.fill(new Path2D(`M${x} ${y}h${w}v${h - cut}l${-cut} ${cut}H${x}z`));
    else context.fillRect(x, y, w, h);
    if (h >= 12 && w >= 14 && context.measureText(label()).width < w - 3) {
      context.fillStyle = "#1b2130";
      context.fillText(label(), x + w / 2, y + h / 2 + 1);
    }
  }

  function draw() {
    const context = resetCanvas(canvas, width, height);
    context.textAlign = "center";
    const marked = [];
    for (let index = 0; index < count; ++index) {
      const cell = describe(index);
      drawCell(context, index, cell);
      if (cell.isMarked) marked.push(index);
    }
    // Marks that cover everything tell nothing. A tiny cell's mark reaches past it, so that it can be found.
    if (marked.length === count) return;
    const inset = Math.min(w, h) >= 6 ? 0.75 : marked.length * 16 < count ? -0.75 : 0.5;
    context.strokeStyle = Math.min(w, h) >= 6 ? themeColor("ink") : "#000";
    context.lineWidth = 1.5;
    for (const [x, y] of marked.map(cornerOf)) context.strokeRect(x + inset, y + inset, w - 2 * inset, h - 2 * inset);
  }
  const node = element("div", {}, canvas, element("p", {}, caption));
  node.style.width = `${Math.max(width, 130)}px`;
  return { node, draw };
}

/** The length of `count` cells of at most `most` pixels, in whole pixels if they fit in `room` that way. */
const fitCells = (count, room, most) => Math.min(Math.floor(room / count), most) * count || room;

function meshGrid({ colorOf, isMarked, isPartial, onPoint }) {
  return cellGrid({
    count: drawnDevices,
    columns: meshColumns,
    width: fitCells(meshColumns, 256, 48),
    height: fitCells(Math.ceil(drawnDevices / meshColumns), drawnDevices > 1024 ? 256 : 208, 48),
    caption: describeMeshGrid(),
    isPartial,
    describe: (position) => ({
      color: colorOf(position),
      label: () => String(deviceId(position)),
      isMarked: isMarked(position),
    }),
    onPoint,
  });
}

/** The range of each dimension on the device at `position`; null for one that is not split. */
function tileRanges(shape, layout, position) {
  return layout.dims.map((refs, dim) => {
    if (groupSize(refs) === 1) return null;
    const block = Math.ceil(shape[dim] / groupSize(refs));
    const begin = Math.min(indexAlong(position, refs) * block, shape[dim]);
    return `${begin}:${Math.min(begin + block, shape[dim])}`;
  });
}

/** The tiles of a tensor. Its first split dimensions run down, and the others across. */
function tensorGrid(shape, layout, isMarked, onPoint) {
  const refs = layout.dims.flat();
  const split = [...layout.dims.keys()].filter((dim) => groupSize(layout.dims[dim]) > 1);
  const isOnlyLastSplit = split.length === 1 && split[0] === shape.length - 1;
  const across = isOnlyLastSplit ? split : split.slice(Math.ceil(split.length / 2));
  const down = split.filter((dim) => !across.includes(dim));
  const direction = (arrow, dims) => (dims.length ? ` ${arrow} dim ${dims.join(", ")}` : "");
  const count = Math.min(groupSize(refs), maxCells);
  const columns = Math.min(groupSize(across.flatMap((dim) => layout.dims[dim])), count);
  const colors = Array.from({ length: count }, (_, tile) => cellColor(tile, groupSize(refs), columns));
  const grid = cellGrid({
    count,
    columns,
    width: fitCells(columns, 192, 192),
    height: fitCells(Math.ceil(count / columns), count > 256 ? 256 : count / columns > 4 ? 208 : 96, 96),
    caption: `Tensor${direction("\u2193", down)}${direction("\u2192", across)}`,
    describe: (tile) => ({
      color: colors[tile],
      label: () => tileRanges(shape, layout, positionAlong(tile, refs)).filter(Boolean).join(", ") || "whole",
      isMarked: isMarked(tile),
    }),
    onPoint: (tile) => onPoint(positionAlong(tile, refs)),
  });
  return { ...grid, colorOf: (tile) => colors[tile % count] };
}

// A figure follows `focus.position`, a device, and calls `focus.set` when the pointer picks another.

function figure(title, grids, describeFocus) {
  const readout = element("p", { className: "readout" });
  const drawings = element("div", { className: "drawings" }, ...grids.map((grid) => grid.node));
  return {
    node: element("figure", {}, element("h3", {}, ...title), drawings, readout),
    draw() {
      for (const grid of grids) grid.draw();
      readout.textContent = describeFocus();
    },
  };
}

/** A tensor's tiles beside the devices that hold them, in the same colors. */
function tilingFigure(title, shape, sharding, focus) {
  const layout = notation[sharding];
  const refs = layout.dims.flat();
  const isFocused = (tile) => tile === indexAlong(focus.position, refs);
  const parts = groupSize(layout.unreduced);
  const tiles = tensorGrid(shape, layout, isFocused, focus.set);
  const devices = meshGrid({
    colorOf: (device) => tiles.colorOf(indexAlong(device, refs)),
    isMarked: (device) => isFocused(indexAlong(device, refs)),
    isPartial: parts > 1,
    onPoint: focus.set,
  });
  return figure([`${title} `, code(sharding)], [tiles, devices], () => {
    const ranges = tileRanges(shape, layout, focus.position).map((range) => range ?? ":");
    const copies = deviceCount / groupSize(refs) / parts;
    return `${describeDevice(focus.position)} holds ` +
      (parts > 1 ? `one of ${formatCount(parts)} partial results for ` : "") +
      (groupSize(refs) > 1 ? `[${ranges.join(", ")}]` : "the whole tensor") +
      (copies > 1 ? `, of which there are ${formatCount(copies)} copies.` : ".");
  });
}

/** The groups of devices along `axes`; with none, the plain mesh. */
function groupsFigure(axes, focus) {
  const refs = axes ? notation[axes] : [];
  const firsts = [...new Set(Array.from({ length: drawnDevices }, (_, device) => firstInGroup(device, refs)))];
  const colors = new Map(firsts.map((first, group) => [first, axes ? cellColor(group, firsts.length) : cellColor(0, 1)]));
  const grid = meshGrid({
    colorOf: (device) => colors.get(firstInGroup(device, refs)),
    isMarked: (device) => firstInGroup(device, refs) === firstInGroup(focus.position, refs),
    onPoint: focus.set,
  });
  return figure(axes ? ["Groups along ", code(axes)] : ["Devices"], [grid], () =>
    describeDevice(focus.position) + (axes ? ` is in a group of ${formatCount(groupSize(refs))}.` : ""));
}
