
// One step over time: a lane for compute, one for communication, and the live memory.

/** Draws the timeline, and calls `onPick` with a collective that is clicked. Returns a function to mark some. */
function createTimeline(onPick) {
  const canvas = byId("timeline");
  const readout = byId("timeline-readout");
  const left = 104;
  const height = 146;
  const lanes = {
    compute: { title: "Compute", top: 0, height: 28 },
    network: { title: "Communication", top: 34, height: 28 },
    memory: { title: "Memory", top: 72, height: 52 },
  };
  const total = largest(timeline.map((span) => span.end));
  const collectiveOf = (span) => report.collectives[span.collective];
  const laneOf = (span) => (collectiveOf(span) ? lanes.network : lanes.compute);
  let [from, to] = [0, total];
  let width = 0;
  let marked = new Set();
  let drag = null;

  const xOf = (time) => left + ((time - from) / (to - from)) * (width - left);
  const timeOf = (x) => from + ((x - left) / (width - left)) * (to - from);

  function drawTicks(context) {
    const rough = ((to - from) * 110) / (width - left);
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * [1, 2, 5, 10].find((factor) => decade * factor >= rough);
    for (let tick = Math.ceil(from / step); tick * step <= to; ++tick) {
      context.fillStyle = themeColor("line");
      context.fillRect(xOf(tick * step), lanes.memory.top, 1, height - lanes.memory.top - 4);
      context.fillStyle = themeColor("muted");
      context.fillText(formatAmount(tick * step, "s", 9), xOf(tick * step) + 4, height - 9);
    }
  }

  function drawSpans(context) {
    const [compute, light, ink, accent] = ["compute", "light-work", "ink", "accent"].map(themeColor);
    const { memory } = lanes;
    const area = new Path2D();
    // Brief spans stay visible, unless there are so many that they would fill their lane.
    const leastWidth = Math.min(2, 0.1 + 200 / timeline.length);
    for (const span of timeline) {
      if (span.end < from || span.start > to || span.start === span.end) continue;
      const x = Math.max(xOf(span.start), left);
      const w = Math.min(xOf(span.end), width) - x;
      const lane = laneOf(span);
      const collective = collectiveOf(span);
      const label = collective ? `${collective.kind} ${collective.axes}` : span.name;
      context.fillStyle = collective ? kindColors[collective.kind] : span.flops ? compute : light;
      context.fillRect(x, lane.top, w > 4 ? w - 1 : Math.max(w, leastWidth), lane.height);
      if (w > 40 && context.measureText(label).width < w - 10) {
        context.fillStyle = "#fff";
        context.fillText(label, x + 5, lane.top + lane.height / 2);
      }
      if (marked.has(collective)) {
        context.fillStyle = ink;
        context.fillRect(x, lane.top + lane.height + 2, Math.max(w - 1, 2), 4);
      }
      const level = (memory.height * span.liveBytes) / (report.peak_bytes || 1);
      area.rect(x, memory.top + memory.height - level, Math.max(w, 1), level);
    }
    context.globalAlpha = 0.25;
    context.fillStyle = accent;
    context.fill(area);
    if (drag) context.fillRect(drag.start, 0, drag.end - drag.start, height);
  }

  function draw() {
    width = Math.max(readout.clientWidth, left + 100);
    const context = resetCanvas(canvas, width, height);
    context.fillStyle = themeColor("muted");
    for (const lane of Object.values(lanes)) context.fillText(lane.title, 0, lane.top + 14);
    context.fillText(`up to ${formatAmount(report.peak_bytes, "B")}`, 0, lanes.memory.top + 30);
    if (total === 0) return;
    drawTicks(context);
    drawSpans(context);
  }

  function show(begin, end) {
    const length = Math.min(Math.max(end - begin, total * 1e-7), total);
    from = Math.min(Math.max(begin, 0), total - length);
    to = from + length;
    draw();
  }

  function zoom(factor) {
    const [middle, half] = [(from + to) / 2, (to - from) / 2 / factor];
    show(middle - half, middle + half);
  }

  /** The span under the pointer, or within a few pixels of it. */
  function spanAt({ offsetX, offsetY }) {
    const lane = Object.values(lanes).findLast(({ top }) => offsetY >= top);
    let [nearest, least] = [null, 3];
    for (const span of timeline) {
      const distance = Math.max(xOf(span.start) - offsetX, offsetX - xOf(span.end));
      if (offsetX >= left && distance < least && (lane === lanes.memory || lane === laneOf(span)))
        [nearest, least] = [span, distance];
    }
    return nearest;
  }

  function describe(span) {
    if (!span) {
      return `Simulated, ${formatAmount(total, "s")} in all. Only the first trip of a loop is drawn op by op.`;
    }
    const collective = collectiveOf(span);
    const what = collective
      ? `${collective.kind}, ${formatAmount(collective.bytes / collective.count, "B")}: ${collective.causes[0]}`
      : span.name + (span.location ? ` at ${span.location}` : "") + (span.flops ? `, ${formatAmount(span.flops, "flop")}` : "");
    return shorten(`${formatAmount(span.end - span.start, "s")}, with ${formatAmount(span.liveBytes, "B")} live. ${what}`);
  }

  canvas.onpointerdown = (event) => {
    drag = { start: event.offsetX, end: event.offsetX };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    readout.textContent = describe(spanAt(event));
    if (!drag) return;
    drag.end = event.offsetX;
    draw();
  };
  canvas.onpointerup = (event) => {
    if (!drag) return;
    const { start, end } = drag;
    drag = null;
    if (Math.abs(end - start) > 4) return show(timeOf(Math.min(start, end)), timeOf(Math.max(start, end)));
    const span = spanAt(event);
    if (span && collectiveOf(span)) onPick(collectiveOf(span));
    draw();
  };
  canvas.onpointerleave = () => {
    drag = null;
    readout.textContent = describe(null);
  };
  canvas.addEventListener("wheel", (event) => {
    if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    show(timeOf(left + event.deltaX), timeOf(width + event.deltaX));
  }, { passive: false });
  byId("zoom-in").onclick = () => zoom(3);
  byId("zoom-out").onclick = () => zoom(1 / 3);
  byId("zoom-reset").onclick = () => show(0, total);
  addEventListener("resize", draw);

  const kinds = new Set(report.collectives.map((collective) => collective.kind));
  byId("legend").append(kindLabel("contraction", "var(--compute)"), kindLabel("other work", "var(--light-work)"),
    ...[...kinds].map((kind) => kindLabel(kind)));
  readout.textContent = describe(null);
  return (collectives) => {
    marked = new Set(collectives);
    draw();
  };
}
