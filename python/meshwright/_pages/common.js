// A page's data, and helpers for text and canvases.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const formatCount = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const themeColor = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Strings among `children` become text, so no name of a user's is ever read as markup. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const code = (text) => element("code", {}, text);
const muted = (text) => element("div", { className: "muted" }, text);
const card = (title, figure, detail, className = "muted") =>
  element("div", { className: "panel" }, muted(title), element("strong", {}, figure), element("p", { className }, detail));
const listFacts = (facts) =>
  element("dl", {}, ...facts.flatMap(([term, ...value]) => [element("dt", {}, term), element("dd", {}, ...value)]));

function kindLabel(kind, color) {
  const swatch = element("i");
  swatch.style.background = color;
  return element("span", { className: "kind" }, swatch, kind);
}

/** With `keepsZeros`, all `digits` are shown, so that the figures of a column line up. */
function formatAmount(amount, unit, digits = 3, keepsZeros = false) {
  if (amount === 0) return `0 ${unit}`;
  const rounded = Number(amount.toPrecision(digits));
  const power = Math.min(Math.max(Math.floor(Math.log10(rounded) / 3), -3), unit === "s" ? 0 : 6);
  const prefix = ["n", "\u00b5", "m", "", "k", "M", "G", "T", "P", "E"][power + 3];
  const figure = (rounded / 1000 ** power).toPrecision(digits);
  return `${keepsZeros && !figure.includes("e") ? figure : Number(figure)}\u00a0${prefix}${unit}`;
}

const seconds = (amount) => formatAmount(amount, "s");
const bytes = (amount) => formatAmount(amount, "B");
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** Round numbers from `low` to `high`, about `count` of them. */
function listTicks(low, high, count) {
  const rough = (high - low) / count;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => decade * factor >= rough);
  const ticks = [];
  for (let tick = Math.ceil(low / step); tick * step <= high; ++tick) ticks.push(tick * step);
  return ticks;
}

/** A drawing depends on the window's width, and on whether the theme is light or dark. */
function redrawOnChange(draw) {
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}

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
