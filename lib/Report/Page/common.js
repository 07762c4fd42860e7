// The report's data, and helpers for text and canvases.

const byId = (id) => document.getElementById(id);
const { report, notation, timeline, rankTimelines, deviceIds, deviceMemory } = JSON.parse(byId("data").textContent);

const kindColors = {
  all_reduce: "#d9622b",
  all_gather: "#2f7ed8",
  reduce_scatter: "#1f9e74",
  all_to_all: "#9a5cd0",
  permute: "#c99a06",
  broadcast: "#d1569b",
  send: "#5f8f99",
};

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const formatCount = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const themeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Strings among `children` become text, so no name from the IR is ever read as markup. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const code = (text) => element("code", {}, text);

function kindLabel(kind, color = kindColors[kind]) {
  const swatch = element("i");
  swatch.style.background = color;
  return element("span", { className: "kind" }, swatch, kind);
}

function formatAmount(amount, unit, digits = 3) {
  if (amount === 0) return `0 ${unit}`;
  const rounded = Number(amount.toPrecision(digits));
  const power = Math.min(Math.max(Math.floor(Math.log10(rounded) / 3), -3), unit === "s" ? 0 : 6);
  const prefix = ["n", "\u00b5", "m", "", "k", "M", "G", "T", "P", "E"][power + 3];
  return `${Number((rounded / 1000 ** power).toPrecision(digits))}\u00a0${prefix}${unit}`;
}

/** The page names the program's main file once, and gives only the line of each place in it. */
const sourceFile = report.peak_location.match(/^(.+):\d+:\d+$/)?.[1];
const shorten = (text) => (sourceFile ? ` ${text}`.replaceAll(` ${sourceFile}:`, " line\u00a0").slice(1) : text);

/** Sizes and clears `canvas`. The context that it returns draws in CSS pixels. */
function resetCanvas(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}
