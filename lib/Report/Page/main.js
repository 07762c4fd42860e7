
// The totals, the pipeline, and the inspector that shows whatever is chosen.

function showTotals() {
  const axes = report.mesh.map(({ name, size }) => `${name}=${size}`).join(" \u00d7 ");
  document.title = `@${report.function} \u2013 Meshwright report`;
  byId("title").textContent = `@${report.function} on ${plural(deviceCount, "device")}`;
  byId("subtitle").textContent =
    [sourceFile, axes, report.machine, "figures are for one device and one step"].filter(Boolean).join(" \u00b7 ");

  const kinds = Object.entries(report.peak_bytes_by_kind).filter(([, amount]) => amount > 0)
    .map(([kind, amount]) => `${bytes(amount)} ${kind}`);
  const fits = report.peak_bytes <= deviceMemory;
  byId("totals").append(
    card("Simulated step", seconds(report.simulated_step_s),
      `${seconds(report.compute_s)} computing; ${seconds(report.exposed_communication_s)} of ${seconds(report.communication_s)} sending exposed`),
    card("MFU", percent(report.mfu), `${formatAmount(report.matmul_flops, "flop")} in contractions` +
      ("tokens_per_s" in report ? `; ${formatCount(Math.round(report.tokens_per_s))} tokens a second on all devices` : "")),
    card("Sent", bytes(report.bytes_sent), `in ${formatCount(report.launches)} launch${report.launches === 1 ? "" : "es"}`),
    card("Peak memory", bytes(report.peak_bytes),
      `${kinds.join(", ")}; ${fits ? "fits in" : "exceeds"} ${bytes(deviceMemory)}`,
      fits ? "muted" : "warning"));
  if ("search_gap" in report)
    byId("totals").append(card("Search gap", `${(100 * report.search_gap).toFixed(2)}%`,
      `estimated ${seconds(report.search_estimate_s)}` + (report.search_ties_layers ? ", with repeated layers sharded alike" : "")));

  byId("assumptions").hidden = report.assumptions.length === 0;
  for (const { location, text } of report.assumptions)
    byId("assumptions").append(element("li", {}, `At ${shorten(location)}, ${text}.`));
}

function showPipeline() {
  const ranks = rankTimelines.map(({ actions }, rank) => {
    const own = report.stages.filter((stage) => stage.rank === rank);
    return {
      title: `Rank ${rank}, ${bytes(report.ranks[rank].peak_bytes)}`,
      before: totalOf(own, "before_s"),
      after: totalOf(own, "after_s"),
      passes: actions.map(([name, start, end]) => {
        const [, stage, kind, microbatch] = name.match(/(\d+)(\D)(\d+)/);
        return { kind, stage: Number(stage), microbatch: Number(microbatch), start, end };
      }),
    };
  });
  byId("pipeline").hidden = false;
  createScheduleView(byId("pipeline"), 104)(ranks, `${report.schedule}, ${plural(report.stages.length, "stage")}. ` +
    `The average rank waits ${percent(report.bubble)} of the step. ` +
    "Peak memory and bytes sent are the most of any rank, and the other figures are those of the busiest.");
}

const focus = {
  position: 0,
  figures: [],
  set(position) {
    if (position === focus.position) return;
    focus.position = position;
    for (const shown of focus.figures) shown.draw();
  },
};

function inspect(title, paragraphs, facts, figures) {
  focus.figures = figures;
  byId("inspector").replaceChildren(
    element("h2", {}, ...title),
    ...paragraphs.map((text) => element("p", {}, shorten(text))),
    listFacts(facts),
    ...figures.map((shown) => shown.node));
  for (const shown of figures) shown.draw();
}

function inspectCollective(collective) {
  const { kind, axes, shape, causes, count } = collective;
  const facts = [
    ["Source", shorten(collective.location)],
    ["Sends", `${formatAmount(collective.bytes, "B")} in ${formatAmount(collective.estimated_s, "s")}` +
      (count === 1 ? "" : `, over ${plural(count, "run")}`)],
    ["Buffer", `${formatAmount(collective.buffer_bytes, "B")}, in groups of ${plural(collective.devices, "device")}`],
  ];
  if (shape) facts.push(["Tensor", shape.map((extent) => extent ?? "?").join(" \u00d7 ") || "a scalar"]);
  const figures = shape
    ? [tilingFigure("Before", shape, collective.from, focus), tilingFigure("After", shape, collective.to, focus)]
    : [groupsFigure(axes, focus)];
  inspect([collectiveLabel(kind), ` over ${axes}`], causes.map((cause) => `It ${cause}.`), facts, figures);
}

function inspectValue(value) {
  const facts = [
    ["Source", shorten(value.location)],
    ["Type", code(value.type)],
    ...originsOf(value).map(({ axis, name, location, sharding }) =>
      [`"${axis}" from`, `${name} at ${shorten(location)}`, element("div", {}, code(sharding))]),
  ];
  inspect([value.name], [], facts, [tilingFigure("Sharding", shapeOf(value), value.sharding, focus)]);
}

showTotals();
if (rankTimelines.length > 0) showPipeline();
redrawOnChange(() => focus.figures.forEach((shown) => shown.draw()));
inspect(["The mesh"], [], [], [groupsFigure(null, focus)]);
const markInTimeline = createTimeline((collective) => {
  clearSelection();
  inspectCollective(collective);
  markInTimeline([collective]);
});
markInTimeline([]);
createLists([collectivesView, valuesView], (view, items) => {
  (view === valuesView ? inspectValue : inspectCollective)(items[0]);
  markInTimeline(items);
});
