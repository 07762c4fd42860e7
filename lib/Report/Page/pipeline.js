
// A pipeline's schedule as it was played: a row for each rank.

const passKinds = {
  F: { title: "forward", color: "#2f7ed8" },
  B: { title: "backward", color: "#1f9e74" },
  I: { title: "input gradient", color: "#1f9e74" },
  W: { title: "weight gradient", color: "#c99a06" },
};

/** A rank's actions, between what it does before and after them. */
function listRankSpans({ actions, end }, rank) {
  const own = report.stages.filter((stage) => stage.rank === rank);
  const [before, after] = ["before_s", "after_s"].map((key) => sum(own.map((stage) => stage[key])));
  const passes = actions.map(([name, start, stop]) => {
    const [, stage, letter, microbatch] = name.match(/(\d+)(\D)(\d+)/);
    const kind = passKinds[letter];
    return { start, end: stop, kind, label: microbatch, text: `stage ${stage}, ${kind.title} of micro-batch ${microbatch}` };
  });
  return [
    { start: 0, end: before, label: "", text: "before the micro-batches" },
    ...passes,
    { start: end - after, end, label: "", text: "after the micro-batches" },
  ];
}

function showPipeline() {
  const canvas = byId("ranks");
  const readout = byId("ranks-readout");
  const rows = rankTimelines.map(listRankSpans);
  const left = 104;
  const rowHeight = rows.length > 16 ? 12 : 22;
  const total = largest(rankTimelines.map(({ end }) => end));
  const summary = `${report.schedule}, ${plural(report.stages.length, "stage")}. The average rank waits ` +
    `${(100 * report.bubble).toFixed(1)}% of the step. The other figures are those of the busiest rank.`;
  let [from, to] = [0, total];
  let width = 0;
  const xOf = (time) => left + ((time - from) / (to - from)) * (width - left);
  const timeOf = (x) => from + ((x - left) / (width - left)) * (to - from);

  function draw() {
    width = Math.max(readout.clientWidth, left + 100);
    const context = resetCanvas(canvas, width, rows.length * rowHeight);
    const [mutedColor, light] = ["muted", "light-work"].map(themeColor);
    rows.forEach((spans, rank) => {
      const top = rank * rowHeight;
      context.fillStyle = mutedColor;
      context.fillText(`Rank ${rank}, ${formatAmount(report.ranks[rank].peak_bytes, "B")}`, 0, top + rowHeight / 2);
      for (const span of spans) {
        if (span.end <= from || span.start >= to) continue;
        const x = Math.max(xOf(span.start), left);
        const w = Math.min(xOf(span.end), width) - x;
        context.fillStyle = span.kind?.color ?? light;
        context.fillRect(x, top, w > 4 ? w - 1 : w, rowHeight - 2);
        context.fillStyle = "#fff";
        if (w > 7 * span.label.length + 6) context.fillText(span.label, x + 3, top + rowHeight / 2);
      }
    });
  }

  canvas.onpointermove = ({ offsetX, offsetY }) => {
    const time = timeOf(offsetX);
    const span = rows[Math.floor(offsetY / rowHeight)]?.find(({ start, end }) => start <= time && time < end);
    readout.textContent = span ? `${formatAmount(span.end - span.start, "s")}: ${span.text}` : summary;
  };
  canvas.onpointerleave = () => (readout.textContent = summary);
  canvas.onclick = ({ offsetX }) => {
    const length = to - from < total ? total : total * Math.min(1 / 3, 40 / rows[0].length);
    from = Math.min(Math.max(timeOf(offsetX) - length / 2, 0), total - length);
    to = from + length;
    draw();
  };
  addEventListener("resize", draw);

  const kinds = new Set(rows.flatMap((spans) => spans.map((span) => span.kind)).filter(Boolean));
  byId("pipeline-legend").append(...[...kinds].map(({ title, color }) => kindLabel(title, color)),
    kindLabel("once a step", "var(--light-work)"));
  byId("pipeline").hidden = false;
  readout.textContent = summary;
  draw();
}
