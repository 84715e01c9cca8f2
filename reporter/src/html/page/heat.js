// Draws time from left to right, with a row for everything and one for each of the hottest
// functions, so that a program's phases show even when it is always busy. Dragging selects a range.

import { attachTooltip, byId, fillFitted, freshContext, placeOf, themed } from "./dom.js";
import { amountInFull, duration, timeUnit } from "./format.js";

const HEAT_ROW = 15;
const AXIS_HEIGHT = 20;
const HOTTEST = 7;
/** Bins are joined into columns until each has about this many samples, and is no longer noise. */
const SAMPLES_IN_COLUMN = 12;
const FEWEST_COLUMNS = 20;

function hottestFunctions({ tree, functions }, lanes) {
  const self = new Map();
  for (const { nodes, weights } of lanes) {
    nodes.forEach((node, cell) => self.set(tree.callee[node], (self.get(tree.callee[node]) ?? 0) + weights[cell]));
  }
  const ranked = [...self].sort((a, b) => b[1] - a[1]);
  return { hottest: ranked.slice(0, HOTTEST).map(([id]) => ({ id, name: functions[id].name })), count: self.size };
}

/** Each row has a name, a weight for each column, and the weight that gets the full colour. */
function heatRows(profile, lanes, binsInColumn) {
  const columns = Math.ceil(profile.binCount / binsInColumn);
  const row = (name) => ({ name, weights: new Float64Array(columns) });
  const { hottest, count } = hottestFunctions(profile, lanes);
  const [all, others] = [row("all"), row("other functions")];
  const own = new Map(hottest.map(({ id, name }) => [id, row(name)]));
  for (const { nodes, bins, weights } of lanes) {
    nodes.forEach((node, cell) => {
      const column = Math.floor(bins[cell] / binsInColumn);
      all.weights[column] += weights[cell];
      (own.get(profile.tree.callee[node]) ?? others).weights[column] += weights[cell];
    });
  }
  const peakOf = (rows) => Math.max(...rows.map(({ weights }) => Math.max(...weights)));
  const scaled = (rows) => rows.map((each) => ({ ...each, peak: peakOf(rows) }));
  return [...scaled([all]), ...scaled([...own.values()]), ...scaled(count > HOTTEST ? [others] : [])];
}

/** The smallest round length of time that is at least `ns`. */
function roundStep(ns) {
  const [unit] = timeUnit(ns);
  const decade = unit * 10 ** Math.floor(Math.log10(ns / unit));
  return [1, 2, 5, 10].map((factor) => factor * decade).find((step) => step >= ns);
}

export class HeatMap {
  #canvas = byId("heat");
  #profile;
  #onSelect;
  #measure = null;
  #rows = [];
  #binsInColumn = 1;
  /** The column where a drag began, while it lasts. */
  #anchor = null;
  /** The selected bins, from `from` up to `to`. */
  range;

  constructor(profile, onSelect) {
    this.#profile = profile;
    this.#onSelect = onSelect;
    this.range = { from: 0, to: profile.binCount };
    this.#canvas.addEventListener("pointerdown", (event) => this.#beginDrag(event));
    this.#canvas.addEventListener("pointermove", (event) => this.#drag(event));
    this.#canvas.addEventListener("pointerup", () => this.#endDrag());
    this.#canvas.addEventListener("pointercancel", () => this.#endDrag());
    byId("whole").addEventListener("click", () => this.selectAll());
    attachTooltip(this.#canvas, (place) => this.#describe(place));
  }

  show(measure, lanes) {
    const samples = lanes.reduce((total, lane) => total + lane.total, 0) / measure.meanPeriod;
    const columns = Math.max(samples / SAMPLES_IN_COLUMN, FEWEST_COLUMNS);
    this.#measure = measure;
    this.#binsInColumn = Math.max(1, Math.ceil(this.#profile.binCount / columns));
    this.#rows = heatRows(this.#profile, lanes, this.#binsInColumn);
    this.redraw();
  }

  selectAll() {
    this.range = { from: 0, to: this.#profile.binCount };
    this.redraw();
    this.#onSelect();
  }

  redraw() {
    const isWhole = this.range.to - this.range.from === this.#profile.binCount;
    byId("whole").disabled = isWhole;
    byId("range").textContent = this.#inWords(this.range) + (isWhole ? ". Drag to select a range." : "");
    const height = this.#rows.length * HEAT_ROW;
    const context = freshContext(this.#canvas, height + AXIS_HEIGHT);
    const scale = this.#scale();
    this.#rows.forEach((row, at) => this.#drawRow(context, scale, row, at * HEAT_ROW));
    this.#drawAxis(context, scale, height);
    if (!isWhole) this.#drawRange(context, scale, height);
  }

  /** Where the bins lie on the canvas. */
  #scale() {
    const right = this.#canvas.clientWidth;
    const left = Math.round(Math.min(220, right / 4));
    const binWidth = (right - left) / Math.max(this.#profile.binCount, 1);
    return { left, right, binWidth, xOf: (bin) => Math.round(left + bin * binWidth) };
  }

  #drawRow(context, { left, right, xOf }, { name, weights, peak }, y) {
    context.fillStyle = themed("--text");
    fillFitted(context, name, 0, y + HEAT_ROW / 2, left - 8);
    context.fillStyle = themed("--panel");
    context.fillRect(left, y, right - left, HEAT_ROW - 1);
    context.fillStyle = themed("--heat");
    weights.forEach((weight, column) => {
      const { from, to } = this.#binsOf(column);
      // The last column may be a short one, and is not colder for that.
      const heat = Math.min(1, (weight / peak) * (this.#binsInColumn / (to - from)));
      context.globalAlpha = weight > 0 ? 0.08 + 0.92 * heat : 0;
      context.fillRect(xOf(from), y, xOf(to) - xOf(from), HEAT_ROW - 1);
    });
    context.globalAlpha = 1;
  }

  #drawAxis(context, { right, binWidth, xOf }, y) {
    const { binNs, binCount } = this.#profile;
    const step = roundStep((100 * binNs) / binWidth);
    const start = this.#timeOf(0);
    context.fillStyle = themed("--muted");
    for (let tick = Math.ceil(start / step) * step; tick < start + binCount * binNs; tick += step) {
      const x = xOf((tick - start) / binNs);
      const label = duration(tick, 6);
      context.fillRect(x, y, 1, AXIS_HEIGHT - 6);
      if (x + 4 + label.length * context.letterWidth < right) context.fillText(label, x + 4, y + AXIS_HEIGHT / 2);
    }
  }

  #drawRange(context, { left, right, xOf }, height) {
    const [from, to] = [xOf(this.range.from), xOf(this.range.to)];
    context.fillStyle = themed("--page");
    context.globalAlpha = 0.65;
    context.fillRect(left, 0, from - left, height);
    context.fillRect(to, 0, right - to, height);
    context.globalAlpha = 1;
    context.strokeStyle = themed("--accent");
    context.lineWidth = 2;
    context.strokeRect(from + 1, 1, to - from - 2, height - 2);
  }

  #beginDrag(event) {
    const { x } = placeOf(event);
    if (event.button !== 0 || x < this.#scale().left || this.#profile.binCount === 0) return;
    this.#anchor = this.#columnAt(x);
    this.#drag(event);
    this.#canvas.setPointerCapture(event.pointerId);
  }

  #drag(event) {
    if (this.#anchor === null) return;
    const ends = [this.#anchor, this.#columnAt(placeOf(event).x)];
    this.range = { from: this.#binsOf(Math.min(...ends)).from, to: this.#binsOf(Math.max(...ends)).to };
    this.redraw();
  }

  #endDrag() {
    if (this.#anchor === null) return;
    this.#anchor = null;
    this.#onSelect();
  }

  #columnAt(x) {
    const { left, binWidth } = this.#scale();
    const bin = Math.max(0, Math.min((x - left) / binWidth, this.#profile.binCount - 1));
    return Math.floor(bin / this.#binsInColumn);
  }

  #binsOf(column) {
    const from = column * this.#binsInColumn;
    return { from, to: Math.min(from + this.#binsInColumn, this.#profile.binCount) };
  }

  /** Time since the first recording began, or since an earlier one that came later in the input. */
  #timeOf(bin) {
    return (Math.max(this.#profile.firstBin, 0) + bin) * this.#profile.binNs;
  }

  #inWords({ from, to }) {
    return `${duration(this.#timeOf(from), 4)} to ${duration(this.#timeOf(to), 4)}`;
  }

  #describe({ x, y }) {
    const row = this.#rows[Math.floor(y / HEAT_ROW)];
    if (!row || x < this.#scale().left) return row && [row.name];
    const column = this.#columnAt(x);
    return [row.name, this.#inWords(this.#binsOf(column)), amountInFull(row.weights[column] ?? 0, this.#measure)];
  }
}
