// Zooming and the cursor. A chart is whole without this: its lines are read back from its SVG, and drawn again.
// Text from the page is only ever set as textContent.

const DRAG_PIXELS = 5, SNAP_PIXELS = 4, MOST_ZOOM = 1e4, MARGIN = 0.06;
const HINT = "Drag across a chart to zoom, or use Ctrl and the wheel. Shift-drag pans, and a double click shows all.";

const width = ([low, high]) => high - low;
const share = (value, range) => (value - range[0]) / width(range);
const within = (part, range) => range[0] + part * width(range);
const numbers = (text) => text.split(" ").map(Number);
const fixed = (value, step) => value.toFixed(Math.min(Math.max(-Math.floor(Math.log10(step)), 0), 12));
const brief = (value) => (value && Math.abs(value) < 1e-3 ? value.toExponential() : value);

function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function ticks(range, most) {
  const least = width(range) / most, decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((each) => each * decade >= least), found = [];
  for (let k = Math.ceil(range[0] / step); k * step <= range[1]; k++) found.push(Number(fixed(k * step, step)));
  return found;
}

// The first row of the increasing `values` that is not below `value`.
function rowAt(values, value) {
  let low = 0, high = values.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] < value) low = middle + 1; else high = middle;
  }
  return low;
}

class Line {
  constructor(path, chart) {
    Object.assign(this, { path, x: [], y: [], starts: [], legend: chart.readouts[path.dataset.legend] });
    let x = 0, y = 0;
    for (const [, move, dx, dy] of path.getAttribute("d").matchAll(/([ml])(-?\d+) (-?\d+)/g)) {
      this.x.push(within((x += Number(dx)) / chart.steps[0], chart.whole.x));
      this.y.push(within((y += Number(dy)) / chart.steps[1], chart.whole.y));
      this.starts.push(move === "m");
    }
    path.removeAttribute("transform");
  }

  // The rows within this range of time, and one more on each side.
  rows([low, high]) {
    return [Math.max(rowAt(this.x, low) - 1, 0), Math.min(rowAt(this.x, high) + 1, this.x.length)];
  }

  // The height of the line as it is drawn, or NaN where there is none.
  at(time) {
    const row = rowAt(this.x, time);
    if (this.x[row] === time) return this.y[row];
    if (row === this.x.length || this.starts[row]) return NaN;
    return within(share(time, this.x.slice(row - 1, row + 1)), this.y.slice(row - 1, row + 1));
  }
}

class Chart {
  constructor(figure) {
    this.svg = figure.querySelector("svg");
    const { x, y, box, steps } = this.svg.dataset;
    [this.left, this.top, this.width, this.height] = numbers(box);
    this.steps = numbers(steps);
    this.unit = figure.dataset.unit ?? "";
    this.whole = { x: numbers(x), y: numbers(y) };
    this.view = { ...this.whole };
    this.readouts = [...figure.querySelectorAll("figcaption span")].map((span) => add(span, "output"));
    this.place = add(figure.querySelector("figcaption b"), "output");
    this.scales = this.svg.querySelector(".scales");
    this.lines = [...this.svg.querySelectorAll(".line")].map((path) => new Line(path, this));
    this.shades = [...this.svg.querySelectorAll(".shade")].map((rect) => [rect, numbers(rect.dataset.x)]);
    // An inner picture cuts off what lies outside the axes.
    const inside = add(this.svg, "svg", { x: this.left, y: this.top, width: this.width, height: this.height });
    inside.append(...this.shades.map(([rect]) => rect), ...this.lines.map((line) => line.path));
    this.marks = add(inside, "g", { class: "cursor" });
    this.chosen = add(inside, "rect", { class: "chosen" });
    this.listen();
  }

  across(x) { return share(x, this.view.x) * this.width; }
  down(y) { return (1 - share(y, this.view.y)) * this.height; }

  draw() {
    const { left, top, height } = this;
    this.scales.replaceChildren();
    const times = ticks(this.view.x, 7);
    for (const value of times.some((each) => `${each}`.length > 6) ? ticks(this.view.x, 4) : times) {
      const x = left + this.across(value);
      add(this.scales, "path", { d: `M${x} ${top}v${height}`, class: "rule" });
      add(this.scales, "text", { x, y: top + height + 15, "text-anchor": "middle" }, value);
    }
    for (const value of ticks(this.view.y, Math.floor(height / 28))) {
      const y = top + this.down(value);
      add(this.scales, "path", { d: `M${left} ${y}h${this.width}`, class: "rule" });
      add(this.scales, "text", { x: left - 5, y: y + 4, "text-anchor": "end" }, brief(value));
    }
    for (const [rect, [from, to]] of this.shades) {
      const x = this.across(from);
      Object.entries({ x, y: 0, width: Math.max(this.across(to) - x, 0.5) }).forEach((each) => rect.setAttribute(...each));
    }
    for (const line of this.lines) {
      const [first, last] = this.rows(line), moves = [];
      for (let row = first; row < last; row++) {
        const move = row === first || line.starts[row] ? "M" : "L";
        moves.push(`${move}${this.across(line.x[row]).toFixed(2)} ${this.down(line.y[row]).toFixed(2)}`);
      }
      line.path.setAttribute("d", moves.join(""));
    }
  }

  // Where the pointer is, in the picture's own pixels from the axes' top left corner, and in the axes' units.
  pointer(event) {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    const across = Math.min(Math.max(at.x - this.left, 0), this.width);
    const down = Math.min(Math.max(at.y - this.top, 0), this.height);
    return { across, down, x: within(across / this.width, this.view.x), y: within(1 - down / this.height, this.view.y) };
  }

  listen() {
    let held = null;
    const on = (kind, act) => this.svg.addEventListener(kind, (event) => act(this.pointer(event), event), { passive: false });
    const letGo = () => { held = null; this.chosen.setAttribute("width", 0); };
    on("pointerdown", (at, event) => {
      if (event.button !== 0) return;
      held = { ...at, pans: event.shiftKey };
      this.svg.setPointerCapture(event.pointerId);
    });
    on("pointermove", (at) => {
      if (held?.pans) this.zoom(...["x", "y"].map((axis) => this.view[axis].map((end) => end + held[axis] - at[axis])));
      else if (held) Object.entries(this.box(held, at)).forEach((each) => this.chosen.setAttribute(...each));
      this.point(at);
    });
    on("pointerup", (at) => {
      if (held && !held.pans && Math.abs(at.across - held.across) > DRAG_PIXELS) {
        this.zoom(...["x", "y"].map((axis) => [held[axis], at[axis]].sort((a, b) => a - b)));
      }
      letGo();
    });
    on("pointercancel", letGo);
    on("pointerleave", () => this.point(null));
    on("dblclick", () => this.showAll());
    on("wheel", (at, event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const factor = 1.25 ** Math.sign(event.deltaY);
      this.zoom(...["x", "y"].map((axis) => this.view[axis].map((end) => at[axis] + factor * (end - at[axis]))));
    });
  }
}

// `range` with the given width about its middle, moved to lie within `whole`.
function fitted(range, wanted, whole) {
  const size = Math.min(Math.max(wanted, width(whole) / MOST_ZOOM), width(whole));
  const low = Math.min(Math.max(within(0.5, range) - size / 2, whole[0]), whole[1] - size);
  return [low, low + size];
}

class TimeChart extends Chart {
  rows(line) { return line.rows(this.view.x); }

  box(from, to) {
    return { x: Math.min(from.across, to.across), y: 0, width: Math.abs(to.across - from.across), height: this.height };
  }

  showAll() { this.zoom(this.axis.whole); }

  zoom(times) {
    times = fitted(times, width(times), this.axis.whole);
    for (const chart of this.axis.charts) chart.show(times);
  }

  show(times) {
    let low = Infinity, high = -Infinity;
    for (const line of this.lines) {
      const inside = line.y.slice(rowAt(line.x, times[0]), rowAt(line.x, times[1]));
      for (const y of [...inside, ...times.map((end) => line.at(end))].filter(Number.isFinite)) {
        [low, high] = [Math.min(low, y), Math.max(high, y)];
      }
    }
    const size = Math.max((1 + 2 * MARGIN) * (high - low), width(this.whole.y) / 100);
    const isWhole = low >= high || width(times) >= width(this.whole.x);
    this.view = { x: times, y: isWhole ? this.whole.y : [(low + high - size) / 2, (low + high + size) / 2] };
    this.draw();
    this.read(null);
  }

  // The cursor goes to the nearest sample if one is close, so that a spike can be read at its tip.
  point(at) {
    let time = at?.x ?? null, nearest = Infinity;
    const reach = (SNAP_PIXELS * width(this.view.x)) / this.width;
    for (const line of at ? this.lines : []) {
      for (let row = rowAt(line.x, at.x - reach); line.x[row] <= at.x + reach; row++) {
        const away = Math.hypot(this.across(line.x[row]) - at.across, this.down(line.y[row]) - at.down);
        if (away < nearest) [nearest, time] = [away, line.x[row]];
      }
    }
    for (const chart of this.axis.charts) chart.read(time);
  }

  read(time) {
    this.marks.replaceChildren();
    for (const readout of [this.place, ...this.readouts]) readout.textContent = "";
    if (time === null) return;
    const x = this.across(time);
    this.place.textContent = `${fixed(time, Math.max(width(this.view.x) / 1000, width(this.whole.x) / this.steps[0]))} ${this.unit}`;
    add(this.marks, "path", { d: `M${x} 0v${this.height}` });
    for (const line of this.lines) {
      const y = line.at(time);
      if (!Number.isFinite(y)) continue;
      add(this.marks, "circle", { cx: x, cy: this.down(y), r: 3, class: line.path.classList[1] });
      line.legend.textContent += `${line.legend.textContent && ","} ${fixed(y, (10 * width(this.whole.y)) / this.steps[1])}`;
    }
  }
}

class PathChart extends Chart {
  rows(line) { return [0, line.x.length]; }

  box(from, to) {
    const [x, y] = [Math.min(from.across, to.across), Math.min(from.down, to.down)];
    return { x, y, width: Math.abs(to.across - from.across), height: Math.abs(to.down - from.down) };
  }

  showAll() { this.zoom(this.whole.x, this.whole.y); }

  // Both axes keep one scale.
  zoom(x, y) {
    const part = Math.max(width(x) / width(this.whole.x), width(y) / width(this.whole.y));
    this.view = { x: fitted(x, part * width(this.whole.x), this.whole.x), y: fitted(y, part * width(this.whole.y), this.whole.y) };
    this.draw();
  }

  point(at) {
    this.marks.replaceChildren();
    this.place.textContent = at ? [at.x, at.y].map((value) => fixed(value, width(this.view.x) / 1000)).join(", ") : "";
    if (at) add(this.marks, "path", { d: `M${at.across} 0v${this.height}M0 ${at.down}h${this.width}` });
  }
}

const axes = new Map(), charts = [];
for (const figure of document.querySelectorAll("figure.chart")) {
  const name = figure.dataset.axis, chart = name === undefined ? new PathChart(figure) : new TimeChart(figure);
  if (name === undefined) charts.push(chart);
  else {
    if (!axes.has(name)) {
      axes.set(name, { charts: [], whole: [Infinity, -Infinity] });
      charts.push(chart);
    }
    const axis = (chart.axis = axes.get(name));
    axis.charts.push(chart);
    // A chart with no line has a made-up range, which must not stretch the others'.
    if (chart.lines.some((line) => line.x.length)) {
      axis.whole = [Math.min(axis.whole[0], chart.whole.x[0]), Math.max(axis.whole[1], chart.whole.x[1])];
    }
  }
}
for (const axis of axes.values()) if (width(axis.whole) < 0) axis.whole = axis.charts[0].whole.x;
for (const chart of charts) chart.showAll();
if (charts.length) add(document.querySelector("header"), "p", { class: "hint" }, HINT);
