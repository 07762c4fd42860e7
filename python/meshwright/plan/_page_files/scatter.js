
// Each plan's time against its memory.

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** The range of `numbers`, with a margin on both sides. */
function padRange(numbers) {
  const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
  const margin = Math.max(0.14 * (high - low), 0.01 * high) || 1;
  return [Math.max(low - margin, 0), high + margin];
}

/** Good plans are close together, so each point's tag goes to the nearest place in `box` that is free. */
function placeTags(points, radius, box) {
  const tags = [];
  const isClear = (place, others, room) => others.every(({ x, y }) => Math.hypot(x - place.x, y - place.y) >= room);
  const isInside = ({ x, y }) => Math.min(x - box.left, box.right - x, y - box.top, box.bottom - y) >= radius;
  for (const { x, y } of points) {
    const spiral = Array.from({ length: 96 }, (_, turn) => {
      const [distance, angle] = [radius * (1.8 + Math.floor(turn / 12)), (Math.PI * (turn + 8)) / 6];
      return { x: x + distance * Math.cos(angle), y: y + distance * Math.sin(angle) };
    });
    tags.push(spiral.find((place) => isInside(place) && isClear(place, tags, 2 * radius + 2) &&
      isClear(place, points, radius + 5)) ?? spiral[0]);
  }
  return tags;
}

/** Draws the plans in `svg`, and returns the element of each. */
function drawScatter(svg, plans, memoryLimit) {
  const box = { left: 56, right: svg.clientWidth - 4, top: 22, bottom: svg.clientHeight - 38 };
  const [leastBytes, mostBytes] = padRange([...plans.map((plan) => plan.peak_bytes), memoryLimit]);
  const [leastTime, mostTime] = padRange(plans.map((plan) => plan.simulated_step_s));
  const xOf = (amount) => box.left + ((amount - leastBytes) / (mostBytes - leastBytes)) * (box.right - box.left);
  const yOf = (time) => box.bottom - ((time - leastTime) / (mostTime - leastTime)) * (box.bottom - box.top);
  const line = (x1, y1, x2, y2) => svgElement("line", { x1, y1, x2, y2 });
  const text = (x, y, anchor, words) => svgElement("text", { x, y, "text-anchor": anchor }, words);

  const radius = 9;
  const points = plans.map((plan) => ({ x: xOf(plan.peak_bytes), y: yOf(plan.simulated_step_s) }));
  const tags = placeTags(points, radius, box);
  const marks = tags.map((tag, index) => svgElement("g", { class: "plan" },
    svgElement("title", {}, `Plan ${index + 1}: ${seconds(plans[index].simulated_step_s)}, ${bytes(plans[index].peak_bytes)}`),
    svgElement("circle", { class: "dot", cx: points[index].x, cy: points[index].y, r: 3 }),
    svgElement("circle", { class: "tag", cx: tag.x, cy: tag.y, r: radius }),
    text(tag.x, tag.y, "middle", index + 1)));
  const wall = xOf(memoryLimit);
  svg.replaceChildren(
    ...listTicks(leastTime, mostTime, 6).flatMap((time) =>
      [line(box.left, yOf(time), box.right, yOf(time)), text(box.left - 6, yOf(time), "end", formatAmount(time, "s", 5))]),
    ...listTicks(leastBytes, mostBytes, (box.right - box.left) / 55).filter((amount) => xOf(amount) < box.right - 16)
      .flatMap((amount) => [line(xOf(amount), box.top, xOf(amount), box.bottom),
        text(xOf(amount), box.bottom + 11, "middle", formatAmount(amount, "B", 5))]),
    text(0, 8, "start", "Step"),
    text((box.left + box.right) / 2, box.bottom + 30, "middle", "Peak memory of a device"),
    svgElement("g", { class: "limit" },
      svgElement("rect", { x: wall, y: box.top, width: Math.max(box.right - wall, 0), height: box.bottom - box.top }),
      line(wall, box.top - 6, wall, box.bottom),
      text(Math.min(wall, box.right - 40), 8, "middle", `limit, ${bytes(memoryLimit)}`)),
    svgElement("g", { class: "leaders" }, ...points.map(({ x, y }, index) => line(x, y, tags[index].x, tags[index].y))),
    ...marks);
  return marks;
}
