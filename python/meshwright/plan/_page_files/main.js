
// The plans side by side, and below them the one that is chosen.

const { job, file, plans } = data;
const fits = (plan) => plan.peak_bytes <= job.memory_limit;
const keysOf = (field) => [...new Set(plans.flatMap((plan) => Object.keys(plan[field] ?? {})))];
const lookUp = (object, key) => (Object.hasOwn(object ?? {}, key) ? object[key] : undefined);
const formatPairs = (object, separator) => Object.entries(object ?? {}).map((pair) => pair.join("=")).join(separator);
const formatStep = (time) => formatAmount(time, "s", 4, true);
const formatMemory = (amount) => formatAmount(amount, "B", 3, true);
const formatTokens = (plan) => (plan.tokens_per_s == null ? "\u2013" : formatCount(Math.round(plan.tokens_per_s)));
const palette = ["#2f7ed8", "#d9622b", "#8b95a9", "#1f9e74", "#9a5cd0", "#c99a06", "#d1569b", "#5f8f99"];

/** How much longer than the first plan's a step takes. */
function formatLag(plan) {
  const lag = plan.simulated_step_s / plans[0].simulated_step_s - 1;
  return plan === plans[0] ? "" : `${lag < 0 ? "\u2212" : "+"}${percent(Math.abs(lag))}`;
}

let chosen = 0;
/** For each view of the plans, the element that stands for each. */
const views = new Map();

function addView(name, nodes) {
  views.set(name, nodes);
  nodes.forEach((node, index) => {
    node.classList.toggle("selected", index === chosen);
    node.onclick = () => choose(index);
  });
  return nodes;
}

function showHeader() {
  document.title = `${job.model} \u2013 Meshwright plans`;
  byId("title").textContent = `${job.model} on ${plural(job.devices, "device")}`;
  const batch = [job.batch && `${plural(job.batch, job.sequence ? "sequence" : "example")} a step`, job.sequence && `${plural(job.sequence, "token")} a sequence`];
  byId("subtitle").textContent = [job.machine, `${bytes(job.memory_limit)} a device`, ...batch].filter(Boolean).join(" \u00b7 ");
}

function showTable() {
  const radio = (index) => element("input", { type: "radio", name: "plan", ariaLabel: `Plan ${index + 1}` });
  const memory = (plan) => element("span", { className: fits(plan) ? "" : "warning" }, formatMemory(plan.peak_bytes));
  const columns = [
    ["Plan", "", (_, index) => element("label", {}, radio(index), index + 1)],
    ...keysOf("recipe").map((key) => [key, "recipe", (plan) => lookUp(plan.recipe, key) ?? "\u2013"]),
    ["Step", "number first-figure", (plan) => formatStep(plan.simulated_step_s)],
    ["", "number muted", formatLag],
    ["MFU", "number", (plan) => percent(plan.mfu)],
    ...(plans.some((plan) => plan.tokens_per_s != null) ? [["Tokens/s", "number", formatTokens]] : []),
    ["Memory", "number", memory],
    ["Limited by", "limit", (plan) => plan.limit ?? ""],
  ];
  byId("columns").append(...columns.map(([title, className]) => element("th", { className, scope: "col" }, title)));
  byId("rows").append(...addView("table", plans.map((plan, index) =>
    element("tr", {}, ...columns.map(([, className, cell]) => element("td", { className }, cell(plan, index)))))));
}

/** A bar for each plan, of the parts in its `field`. Returns a function that puts a plan's figures in the legend. */
function showStacks(id, field, totalField, format, limit = 0) {
  const kinds = keysOf(field).map((kind, index) => ({ kind, color: palette[index % palette.length] }));
  const partsOf = (plan) => kinds.map((each) => ({ ...each, amount: lookUp(plan[field], each.kind) ?? 0 }));
  const longest = largest(plans.map((plan) => plan[totalField]));
  // On the scale of a limit that is far off, the parts would be too thin to see.
  const showsLimit = limit > 0 && limit < 3 * longest;
  const scale = Math.max(longest, showsLimit ? limit : 0) || 1;
  const styled = (node, style) => (Object.assign(node.style, style), node);
  const bars = plans.map((plan, index) => {
    const parts = partsOf(plan).filter(({ amount }) => amount > 0).map(({ kind, color, amount }) =>
      styled(element("i", { title: `${kind}: ${format(amount)}` }), { width: `${(100 * amount) / scale}%`, background: color }));
    const track = element("div", { className: "track", role: "img", ariaLabel: parts.map((part) => part.title).join(", ") }, ...parts);
    if (showsLimit) track.append(styled(element("b", { title: `limit: ${format(limit)}` }), { left: `${(100 * limit) / scale}%` }));
    return element("div", { className: "stack" }, element("span", { className: "number" }, index + 1), track,
      element("span", { className: "number" }, format(plan[totalField])));
  });
  const legend = element("div", { className: "legend" });
  byId(id).append(...addView(id, bars), legend);
  return (plan) =>
    legend.replaceChildren(...partsOf(plan).map(({ kind, color, amount }) => kindLabel(`${kind} ${format(amount)}`, color)));
}

function showTotals(plan) {
  byId("chosen").textContent = `Plan ${chosen + 1}` + (plan.limit ? `, limited by: ${plan.limit}` : "");
  const room = Math.abs(job.memory_limit - plan.peak_bytes);
  byId("totals").replaceChildren(
    card("Simulated step", formatStep(plan.simulated_step_s), chosen === 0 ? "the best that was found" : `${formatLag(plan)} against plan 1`),
    card("MFU", percent(plan.mfu), plan.bubble > 0 ? `with a pipeline bubble of ${percent(plan.bubble)}` : "of the devices' peak rate"),
    ...(plan.tokens_per_s == null ? [] : [card("Tokens a second", formatTokens(plan),
      `${formatCount(Math.round(plan.tokens_per_s / job.devices))} on each device`)]),
    card("Peak memory", formatMemory(plan.peak_bytes), `${bytes(room)} ${fits(plan) ? "under" : "over"} the limit`,
      fits(plan) ? "muted" : "warning"));
}

/** The inverse of `_pack` in _page.py. */
async function unpackPasses(packed, tick) {
  const deflated = new Blob([Uint8Array.from(atob(packed), (character) => character.charCodeAt(0))]);
  const numbers = new Int32Array(await new Response(deflated.stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer());
  const passes = [];
  for (let [row, microbatch, end] = [0, 0, 0]; row < numbers.length; row += 5) {
    const start = end + numbers[row + 3] * tick;
    end = start + numbers[row + 4] * tick;
    microbatch += numbers[row + 2];
    passes.push({ kind: String.fromCharCode(numbers[row]), stage: numbers[row + 1], microbatch, start, end });
  }
  return passes;
}

const showRanks = createScheduleView(byId("pipeline"), 56);

async function showSchedule(plan) {
  const { pipeline, pipeline_fault: fault } = plan;
  const ranks = pipeline && await Promise.all(pipeline.ranks.map(async (rank, index) =>
    ({ ...rank, title: `Rank ${index}`, passes: await unpackPasses(rank.passes, pipeline.tick_s) })));
  if (plan !== plans[chosen]) return;
  byId("pipeline").hidden = !pipeline;
  byId("no-pipeline").hidden = Boolean(pipeline);
  byId("no-pipeline").textContent =
    fault ? `The schedule cannot be drawn: ${fault}` : "This plan has no pipeline, so all devices run the same passes at once.";
  if (!pipeline) return;
  showRanks(ranks, `${pipeline.schedule}: ${formatCount(pipeline.microbatches)} micro-batch${pipeline.microbatches === 1 ? "" : "es"} ` +
    `through ${plural(pipeline.stages, "stage")} on ${plural(ranks.length, "rank")}. Gaps are where a rank waits.`);
}

function showRunLines(plan) {
  // A string in JSON is one in Python too.
  const path = JSON.stringify(file ?? "plans.json");
  const load = `meshwright.plan.load(${path})[${chosen}]`;
  // PyTorch makes its own backward pass, so only a plan for an MLIR program asks for one.
  const isForMlir = plan.options?.grad;
  const lines = isForMlir
    ? ["import meshwright", "", ...(chosen === 0 ? [] : [`${load}.save("chosen.json")`]),
      `program = meshwright.compile(code, plan=${chosen === 0 ? path : '"chosen.json"'})`]
    : ["from meshwright.torch import parallelize", "", ...(chosen === 0 ? [] : [`plan = ${load}`]),
      `model = parallelize(model, plan=${chosen === 0 ? path : "plan"})`];
  byId("run").textContent = [...(chosen === 0 ? [] : ["import meshwright.plan"]), ...lines].join("\n");
  byId("run-note").textContent = (file ? "" : "mw-plan writes that file with --json plans.json. ") +
    "This applies the plan without searching again. " +
    (isForMlir ? "mw-opt and mw-run take the same option." : `Run it in each of the job's ${formatCount(job.devices)} processes.`);
}

function showSettings(plan) {
  const formatAxis = (axis) => (typeof axis === "string" ? axis : `${axis.axis}:(${axis.pre_size})${axis.size}`);
  const formatAxes = (axes) => `{${axes?.map(formatAxis).join(", ") ?? "?"}}`;
  // A last entry such as `{"sum": axes}` is a pending reduction.
  const formatEntry = (entry) => (!entry || Array.isArray(entry) ? formatAxes(entry)
    : Object.entries(entry).map(([combiner, axes]) => `pending ${combiner} over ${formatAxes(axes)}`).join());
  const specs = Object.entries(plan.shardings ?? {});
  byId("mesh").textContent = formatPairs(plan.mesh, " \u00d7 ");
  byId("options").textContent = formatPairs(plan.options, " ");
  byId("shardings").replaceChildren(
    listFacts(specs.map(([pattern, dims]) => [code(pattern), code(`[${dims.map(formatEntry).join(", ")}]`)])));
}

const detailViews = [showTotals, showSchedule, showRunLines, showSettings];

function choose(index) {
  chosen = index;
  for (const nodes of views.values()) nodes.forEach((node, other) => node.classList.toggle("selected", other === index));
  // The arrow keys then go on from here, whatever was clicked.
  const radio = byId("rows").children[index].querySelector("input");
  radio.checked = true;
  radio.focus({ preventScroll: true });
  for (const show of detailViews) show(plans[index]);
}

showHeader();
if (plans.length === 0) {
  byId("no-plans").hidden = false;
  document.querySelector("main").hidden = true;
} else {
  const showScatter = () => addView("scatter", drawScatter(byId("scatter"), plans, job.memory_limit));
  showTable();
  detailViews.push(showStacks("time", "time_s", "simulated_step_s", formatStep),
    showStacks("memory", "peak_bytes_by_kind", "peak_bytes", formatMemory, job.memory_limit));
  choose(0);
  showScatter();
  addEventListener("resize", showScatter);
}
