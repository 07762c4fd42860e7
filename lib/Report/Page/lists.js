
// The searchable lists. A view says how to filter, group, order and show one kind of item.

const totalOf = (items, key) => sum(items.map((item) => item[key]));
const originsOf = (value) => value.origins.map((index) => report.origins[index]);
const shapeOf = (value) => value.type.match(/<((?:[\d?]+x)*)/)[1].split("x").slice(0, -1)
  .map((extent) => (extent === "?" ? null : Number(extent)));
const axesOf = (value) => [...notation[value.sharding].dims.flat(), ...notation[value.sharding].unreduced];

/** The annotations behind a value, each with the axes that it gave. */
function describeOrigins(value) {
  const sources = new Map();
  for (const axis of new Set(axesOf(value).map((ref) => report.mesh[ref.axis].name))) {
    const origin = originsOf(value).find((candidate) => candidate.axis === axis);
    const source = !origin ? "chosen by cost"
      : origin.location === value.location && origin.name === value.name ? "as annotated"
      : `from ${origin.name} at ${shorten(origin.location)}`;
    sources.set(source, [...(sources.get(source) ?? []), axis]);
  }
  return sources.size ? [...sources].map(([source, axes]) => `${axes.join(", ")} ${source}`) : ["replicated"];
}

const collectivesView = {
  title: "Collectives",
  items: report.collectives,
  kindOf: (collective) => collective.kind,
  axesOf: (collective) => notation[collective.axes],
  groupOf: (collective) => collective.group,
  textOf: ({ kind, axes, location, causes, from, to }) => [kind, axes, location, ...causes, from, to].join(" "),
  orders: {
    "Most bytes first": (items) => totalOf(items, "bytes"),
    "Most time first": (items) => totalOf(items, "estimated_s"),
    "Program order": () => 0,
  },
  summarize: (items) => `${plural(items.length, "collective")}, ${formatAmount(totalOf(items, "bytes"), "B")}`,
  columns: [
    { title: "Collective", cell: ([first]) => [collectiveLabel(first.kind), code(first.axes)] },
    { title: "Sent", className: "number", cell: (items) => [formatAmount(totalOf(items, "bytes"), "B")] },
    { title: "Time", className: "number", cell: (items) => [formatAmount(totalOf(items, "estimated_s"), "s")] },
    {
      title: "Cause",
      cell: ([{ causes }]) => [shorten(causes[0]), causes.length > 1 ? muted(`and ${causes.length - 1} more`) : ""],
    },
  ],
};

const valuesView = {
  title: "Values",
  items: report.values,
  kindOf: (value) => value.name.split(" ")[0],
  axesOf,
  groupOf: (value) => [value.name, ...describeOrigins(value)].join().replace(/\d/g, "") + value.type + value.sharding,
  textOf: (value) => [value.name, value.location, value.type, value.sharding, ...describeOrigins(value)].join(" "),
  orders: {
    "Program order": () => 0,
    "Largest shard first": ([first]) =>
      product(shapeOf(first).map((extent) => extent ?? 1)) / groupSize(notation[first.sharding].dims.flat()),
  },
  summarize: (items) => plural(items.length, "value"),
  columns: [
    { title: "Value", cell: ([first]) => [first.name, muted(shorten(first.location))] },
    { title: "Type and sharding", cell: ([first]) => [code(first.type), code(first.sharding)] },
    { title: "Origin", cell: ([first]) => describeOrigins(first).map((text) => element("div", {}, text)) },
  ],
};

/** Shows the first view with items. Calls `onPick` with a view and the items of a row that is chosen. */
function createLists(views, onPick) {
  const pageSize = 100;
  const [search, kind, axis, order, grouped] = ["search", "kind", "axis", "order", "grouped"].map(byId);
  const texts = new Map();
  const expanded = new Set();
  let view, limit;

  function findMatches() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    return view.items.filter((item) => {
      if (kind.value && view.kindOf(item) !== kind.value) return false;
      if (axis.value && !view.axesOf(item).some((ref) => report.mesh[ref.axis].name === axis.value)) return false;
      if (words.length && !texts.has(item)) texts.set(item, `${view.textOf(item)} ${shorten(view.textOf(item))}`.toLowerCase());
      return words.every((word) => texts.get(item).includes(word));
    });
  }

  function groupAndOrder(items) {
    const groups = new Map();
    for (const item of items) {
      const key = grouped.checked ? view.groupOf(item) : item;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(item);
    }
    const weigh = view.orders[order.value];
    return [...groups.values()].map((group) => [weigh(group), group]).sort(([a], [b]) => b - a).map(([, group]) => group);
  }

  function expander(items) {
    const isOpen = expanded.has(items[0]);
    const button = element("button", { ariaExpanded: isOpen }, `${isOpen ? "\u25be" : "\u25b8"} ${items.length}\u00d7`);
    button.onclick = (event) => {
      event.stopPropagation();
      if (!expanded.delete(items[0])) expanded.add(items[0]);
      // The rows are made anew, and the keyboard must not lose its place.
      const place = button.closest("tr").sectionRowIndex;
      render();
      byId("rows").children[place].querySelector("button").focus();
    };
    return button;
  }

  function createRow({ items, className }) {
    const cells = view.columns.map((column) => element("td", { className: column.className ?? "" }, ...column.cell(items)));
    const row = element("tr", { className, tabIndex: 0 }, element("td", {}, items.length > 1 ? expander(items) : ""), ...cells);
    row.onclick = () => {
      clearSelection();
      row.classList.add("selected");
      onPick(view, items);
    };
    row.onkeydown = (event) => {
      const target = { Enter: row, ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
      if (!target || event.target !== row) return;
      event.preventDefault();
      target.focus();
      target.click();
    };
    return row;
  }

  function render() {
    const matches = findMatches();
    const rows = groupAndOrder(matches).flatMap((items) => {
      const members = items.length > 1 && expanded.has(items[0]) ? items : [];
      return [{ items, className: "" }, ...members.map((item) => ({ items: [item], className: "member" }))];
    });
    byId("rows").replaceChildren(...rows.slice(0, limit).map(createRow));
    byId("matches").textContent = view.summarize(matches);
    byId("more").hidden = rows.length <= limit;
  }

  function restart() {
    limit = pageSize;
    render();
  }

  function open(next) {
    view = next;
    const options = (names) => [...names].map((name) => new Option(name, name));
    kind.replaceChildren(new Option("All kinds", ""), ...options(new Set(view.items.map(view.kindOf))));
    order.replaceChildren(...options(Object.keys(view.orders)));
    axis.replaceChildren(new Option("All axes", ""), ...options(report.mesh.map(({ name }) => name)));
    grouped.checked = view.items.length > 50;
    byId("columns").replaceChildren(element("th"),
      ...view.columns.map(({ title, className = "" }) => element("th", { className }, title)));
    views.forEach((other, index) => (byId("tabs").children[index].ariaSelected = other === view));
    restart();
    byId("rows").firstChild?.click();
  }

  for (const each of views) {
    const title = `${each.title} (${formatCount(each.items.length)})`;
    byId("tabs").append(element("button", { role: "tab", onclick: () => open(each) }, title));
  }
  for (const control of [search, kind, axis, order, grouped]) control.oninput = restart;
  byId("more").onclick = () => {
    limit += pageSize;
    render();
  };
  open(views.find((each) => each.items.length) ?? views[0]);
}

function clearSelection() {
  document.querySelector("tr.selected")?.classList.remove("selected");
}
