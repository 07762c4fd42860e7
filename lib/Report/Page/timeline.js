
// One step over time: a lane for compute, one for communication, and the live memory.

/** Draws the timeline, and calls `onPick` with a collective that is clicked. Returns a function to mark some. */
function createTimeline(onPick) {
  const left = 104;
  const lanes = {
    compute: { title: "Compute", top: 0, height: 28 },
    network: { title: "Communication", top: 34, height: 28 },
    memory: { title: "Memory", top: 72, height: 52 },
  };
  const total = largest(timeline.map((span) => span.end));
  const collectiveOf = (span) => report.collectives[span.collective];
  const laneOf = (span) => (collectiveOf(span) ? lanes.network : lanes.compute);
  let marked = new Set();

  function paint(context, { from, to, width, xOf }) {
    context.fillStyle = themeColor("muted");
    for (const lane of Object.values(lanes)) context.fillText(lane.title, 0, lane.top + 14);
    context.fillText(`up to ${bytes(report.peak_bytes)}`, 0, lanes.memory.top + 30);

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
        context.fillStyle = collective || span.flops ? "#fff" : "#1b2130";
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
  }

  /** The span under the pointer, or within a few pixels of it. */
  function spanAt({ offsetX, offsetY }, { xOf }) {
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

  const chart = createTimeChart(byId("step"), {
    left,
    paint,
    describe: (point, view) => describe(point && spanAt(point, view)),
    onClick(point, view) {
      const span = spanAt(point, view);
      if (span && collectiveOf(span)) onPick(collectiveOf(span));
    },
  });
  const kinds = new Set(report.collectives.map((collective) => collective.kind));
  chart.legend.append(kindLabel("contraction", "var(--compute)"), kindLabel("other work", "var(--light-work)"),
    ...[...kinds].map(collectiveLabel));
  chart.reset(total, lanes.memory.top + lanes.memory.height);
  return (collectives) => {
    marked = new Set(collectives);
    chart.draw();
  };
}
