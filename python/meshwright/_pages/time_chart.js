
// A chart of one step over time, which the pointer, buttons and keys zoom and move.

/**
 * Makes a chart of the canvas in `panel`, whose first `left` pixels are for titles. The callbacks get the current view:
 * `paint(context, view)` draws, and `describe(point, view)` gives the text for a point, or with null for the whole.
 */
function createTimeChart(panel, { left, paint, describe, onClick = () => {} }) {
  const canvas = panel.querySelector("canvas");
  const readout = element("p", { className: "readout" });
  const legend = element("div", { className: "legend" });
  const axisHeight = 22;
  let [total, height] = [0, 0];
  let drag = null;
  const view = {
    from: 0,
    to: 0,
    width: 0,
    xOf: (time) => left + ((time - view.from) / (view.to - view.from)) * (view.width - left),
    timeOf: (x) => view.from + ((x - left) / (view.width - left)) * (view.to - view.from),
  };

  function drawAxis(context) {
    const [line, text] = ["line", "muted"].map(themeColor);
    for (const time of listTicks(view.from, view.to, (view.width - left) / 100)) {
      const [x, label] = [view.xOf(time), formatAmount(time, "s", 9)];
      context.fillStyle = line;
      context.fillRect(x, 0, 1, height + axisHeight - 4);
      context.fillStyle = text;
      if (x + 4 + context.measureText(label).width <= view.width) context.fillText(label, x + 4, height + axisHeight - 9);
    }
  }

  function draw() {
    view.width = Math.max(readout.clientWidth, left + 100);
    const context = resetCanvas(canvas, view.width, height + axisHeight);
    drawAxis(context);
    paint(context, view);
    if (!drag) return;
    context.globalAlpha = 0.25;
    context.fillStyle = themeColor("accent");
    context.fillRect(drag.start, 0, drag.end - drag.start, height);
  }

  function show(begin, end) {
    const length = Math.min(Math.max(end - begin, total * 1e-7), total);
    view.from = Math.min(Math.max(begin, 0), total - length);
    view.to = view.from + length;
    draw();
    describeWhole();
  }

  function zoom(factor) {
    const [middle, half] = [(view.from + view.to) / 2, (view.to - view.from) / 2 / factor];
    show(middle - half, middle + half);
  }

  const move = (pixels) => show(view.timeOf(left + pixels), view.timeOf(view.width + pixels));
  const describeWhole = () => (readout.textContent = describe(null, view));
  const commands = {
    "+": () => zoom(3),
    "=": () => zoom(3),
    "-": () => zoom(1 / 3),
    0: () => show(0, total),
    ArrowLeft: () => move((left - view.width) / 4),
    ArrowRight: () => move((view.width - left) / 4),
  };

  canvas.onkeydown = (event) => {
    if (!Object.hasOwn(commands, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    commands[event.key]();
  };
  canvas.onpointerdown = (event) => {
    readout.textContent = describe(event, view);
    if (event.button !== 0) return;
    drag = { start: event.offsetX, end: event.offsetX };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    readout.textContent = describe(event, view);
    if (!drag) return;
    drag.end = event.offsetX;
    draw();
  };
  canvas.onpointerup = (event) => {
    if (!drag) return;
    const [start, end] = [Math.min(drag.start, drag.end), Math.max(drag.start, drag.end)];
    drag = null;
    if (end - start > 4) return show(view.timeOf(start), view.timeOf(end));
    onClick(event, view);
    draw();
  };
  canvas.onpointerleave = ({ pointerType }) => {
    // A finger leaves as it is lifted, before what it has touched can be read.
    if (pointerType !== "touch") describeWhole();
    if (!drag) return;
    drag = null;
    draw();
  };
  canvas.addEventListener("wheel", (event) => {
    if (Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    move(event.deltaX);
  }, { passive: false });
  redrawOnChange(() => show(view.from, view.to));

  Object.assign(canvas, { className: "time-chart", tabIndex: 0, ariaKeyShortcuts: "Plus - 0 ArrowLeft ArrowRight" });
  canvas.after(readout);
  panel.querySelector(".bar").append(
    legend,
    element("span", { className: "muted grow hint" }, "Drag across a range to zoom in; arrow keys move"),
    element("button", { ariaLabel: "Zoom in", onclick: commands["+"] }, "+"),
    element("button", { ariaLabel: "Zoom out", onclick: commands["-"] }, "\u2212"),
    element("button", { onclick: commands[0] }, "Whole step"));

  /** Shows all of a step of `duration` seconds, which `paint` draws `pixels` high. */
  function reset(duration, pixels) {
    [total, height] = [duration, pixels];
    show(0, total);
  }
  return { legend, draw, reset };
}
