
// A pipeline's schedule as it was played: a row for each rank.

const passKinds = {
  F: { title: "forward", color: "#2f7ed8" },
  B: { title: "backward", color: "#1f9e74" },
  I: { title: "input gradient", color: "#1f9e74" },
  W: { title: "weight gradient", color: "#b8860b" },
  once: { title: "once a step", color: "#8b95a9" },
};

/** A rank's passes, between what it does before and after them. */
function listRankSpans({ passes, before, after }) {
  const last = passes.at(-1).end;
  return [
    { kind: "once", start: 0, end: before, text: "before the micro-batches" },
    ...passes,
    { kind: "once", start: last, end: last + after, text: "after the micro-batches" },
  ].filter(({ start, end }) => end > start);
}

/**
 * Returns a function that shows a list of ranks in `panel`, with a summary. A rank has a `title`, its `passes`, and the
 * seconds that it works `before` and `after` them. A pass has a `kind`, `stage`, `microbatch`, `start` and `end`.
 */
function createScheduleView(panel, left) {
  let [rows, summary, rowHeight, isDense] = [[], "", 0, false];

  function paintSpans(context, { width, xOf }, spans, top, stages) {
    for (const { kind, stage, microbatch, start, end } of spans) {
      const x = Math.max(xOf(start), left);
      const w = Math.min(xOf(end), width) - x;
      const box = [x, top, w > 4 ? w - 1 : w, rowHeight - 2];
      context.fillStyle = passKinds[kind].color;
      context.fillRect(...box);
      context.fillStyle = "#0005";
      if (stages.indexOf(stage) % 2 === 1) context.fillRect(...box);
      context.fillStyle = "#fff";
      if (kind !== "once" && w > 7 * String(microbatch).length + 5) context.fillText(microbatch, x + 3, top + rowHeight / 2);
    }
  }

  /** Passes thinner than a pixel would blur. Each column shows instead what share of its time each kind takes. */
  function paintShares(context, { width, xOf }, spans, top) {
    const columnWidth = 3;
    const count = Math.ceil((width - left) / columnWidth);
    const columnOf = (time) => Math.min(Math.max((xOf(time) - left) / columnWidth, 0), count);
    const shares = Object.fromEntries(Object.keys(passKinds).map((kind) => [kind, new Float64Array(count)]));
    for (const span of spans) {
      const [begin, end] = [columnOf(span.start), columnOf(span.end)];
      for (let column = Math.floor(begin); column < end; ++column)
        shares[span.kind][column] += Math.min(end, column + 1) - Math.max(begin, column);
    }
    const levels = new Float64Array(count).fill(top + rowHeight - 2);
    for (const [kind, own] of Object.entries(shares)) {
      context.fillStyle = passKinds[kind].color;
      own.forEach((share, column) => {
        const height = share * (rowHeight - 2);
        levels[column] -= height;
        if (height > 0) context.fillRect(left + column * columnWidth, levels[column], columnWidth, height);
      });
    }
  }

  function paint(context, view) {
    const shown = rows.map(({ spans }) => spans.filter(({ start, end }) => end > view.from && start < view.to));
    isDense = largest(shown.map((spans) => spans.length)) > (view.width - left) / 1.5;
    const titleColor = themeColor("muted");
    rows.forEach(({ title, stages }, rank) => {
      context.fillStyle = titleColor;
      context.fillText(title, 0, (rank + 0.5) * rowHeight, left - 4);
      (isDense ? paintShares : paintSpans)(context, view, shown[rank], rank * rowHeight, stages);
    });
  }

  function describeWhole() {
    if (isDense) return `${summary} Until you zoom in, a row shows the share of the time that each kind of pass takes.`;
    return summary + (rows.some(({ stages }) => stages.length > 1) ? " Every other stage of a rank is darker." : "");
  }

  function describe(point, view) {
    if (!point || point.offsetX < left) return describeWhole();
    const time = view.timeOf(point.offsetX);
    const span = rows[Math.floor(point.offsetY / rowHeight)]?.spans.find(({ start, end }) => start <= time && time < end);
    if (!span) return describeWhole();
    const text = span.text ?? `stage ${span.stage}, ${passKinds[span.kind].title} of micro-batch ${span.microbatch}`;
    return `${seconds(span.end - span.start)}: ${text}`;
  }

  const chart = createTimeChart(panel, { left, paint, describe });
  return (ranks, text) => {
    const distinct = (items, key) => [...new Set(items.map((item) => item[key]))];
    rows = ranks.map((rank) => ({ title: rank.title, spans: listRankSpans(rank), stages: distinct(rank.passes, "stage") }));
    summary = text;
    rowHeight = rows.length > 16 ? 14 : 22;
    const kinds = new Set(rows.flatMap(({ spans }) => distinct(spans, "kind")));
    chart.legend.replaceChildren(...Object.entries(passKinds).filter(([kind]) => kinds.has(kind))
      .map(([, { title, color }]) => kindLabel(title, color)));
    chart.reset(largest(rows.map(({ spans }) => spans.at(-1)?.end ?? 0)), rows.length * rowHeight);
  };
}
